import asyncio

import pytest

from roboco_bootstrap.programs import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


async def test_two_installs_at_once_download_once():
    downloads = []

    async def fill(folder, lock):
        downloads.append(folder)
        await asyncio.sleep(0)

    folders = await asyncio.gather(cached("tool", fill), cached("tool", fill))

    assert folders == downloads * 2


async def test_nothing_of_an_interrupted_install_is_used():
    async def interrupted(folder, lock):
        (folder / "half").touch()
        raise ConnectionError

    async def whole(folder, lock):
        (folder / "tool").touch()

    with pytest.raises(ConnectionError):
        await cached("tool", interrupted)
    folder = await cached("tool", whole)

    assert sorted(file.name for file in folder.iterdir()) == ["complete", "tool"]
