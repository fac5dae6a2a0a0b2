import gzip
import io
import json
import stat
import tarfile

import pytest

from roboco_bootstrap.migrate import migrate
from roboco_bootstrap.restore import restore
from roboco_common.errors import SetupError
from roboco_common.home import Home
from tests.support.backups import backed_up_company
from tests.support.running import Roboco
from tests.support.team import Team, git


@pytest.fixture(scope="module")
async def original(tmp_path_factory):
    return await backed_up_company(tmp_path_factory.mktemp("original"))


async def test_a_restored_company_finishes_its_open_tasks(original, tmp_path):
    roboco = Roboco(tmp_path)
    await roboco.run("restore", original.backup)

    async with roboco.up("--no-agents"):
        team = await Team.joining(roboco, tmp_path)
        workspace = await team.workspace(original.begun, roboco.holder_of(original.dev_token))
        assert workspace.is_relative_to(roboco.home.path)
        assert (workspace / "uncommitted.py").read_text() == "STILL = 'typing'\n"
        for task in (original.reviewed, original.begun):
            await team.walk(task, "completed")
        assert await team.file("Carry on") == "TASK-3"

    assert {"reviewed.py", "committed.py"} <= set(
        (await git(original.repo, "ls-tree", "--name-only", "main")).split()
    )
    assert stat.S_IMODE(original.backup.stat().st_mode) == 0o600
    assert stat.S_IMODE(roboco.home.signing_key_file.stat().st_mode) == 0o600


async def test_a_stopped_company_can_be_backed_up(original, tmp_path):
    await original.run("backup", tmp_path / "stopped.tar.gz")

    with tarfile.open(tmp_path / "stopped.tar.gz") as archive:
        names = archive.getnames()
    assert {"restored.dump", "secrets/signing.key", "projects/sample/mirror.git/packed-refs"} <= set(names)
    assert not [name for name in names if name.endswith(".database")]


async def test_neither_command_replaces_anything(original, storage, tmp_path):
    assert "exists already" in await original.refusal("backup", original.backup)
    assert "holds a company already" in await original.refusal("restore", original.backup)

    await restore(home := Home(tmp_path), original.backup)
    with pytest.raises(SetupError, match="holds a company already"):
        await migrate(storage.admin_url, home)
    assert not home.database_url_file("task").exists()


def archive_of(manifest, *names):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz") as archive:
        for name, content in {"backup.json": json.dumps(manifest).encode(), **dict.fromkeys(names, b"")}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return output.getvalue()


def with_wrong_checksum(whole):
    return whole[:-8] + bytes([whole[-8] ^ 1]) + whole[-7:]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[: len(whole) // 2], "damaged"),
        (with_wrong_checksum, "damaged"),
        (lambda _: b"", "no RoboCo backup"),
        (lambda _: gzip.compress(b"some notes" * 100), "no RoboCo backup"),
        (lambda _: archive_of({"format": 1, "revisions": {}}), "no RoboCo backup"),
        (lambda _: archive_of(["format"]), "no RoboCo backup"),
        (lambda _: archive_of({"format": 1, "revisions": {}}, "../outside"), "no RoboCo backup"),
        (lambda _: archive_of({"format": 2}), "newer RoboCo"),
        (lambda _: archive_of({"format": 1, "revisions": {"task": "9000"}}), "newer RoboCo"),
    ],
)
async def test_a_file_that_cannot_be_restored_whole_leaves_the_home_empty(original, tmp_path, spoil, cause):
    (file := tmp_path / "backup").write_bytes(spoil(original.backup.read_bytes()))

    with pytest.raises(SetupError, match=cause):
        await restore(home := Home(tmp_path / "home"), file)

    assert list(home.path.iterdir()) == [home.lock_file]
