import asyncio
import stat
import sys
from contextlib import suppress
from subprocess import PIPE
from urllib.parse import urlsplit

import asyncpg
import psutil
import pytest

from roboco_bootstrap.postgres import embedded_postgres
from roboco_common.errors import SetupError
from tests.support.company import eventually
from tests.support.running import alive, family

OWNER = """
import asyncio, pathlib, sys
from roboco_bootstrap.postgres import embedded_postgres

async def main():
    async with embedded_postgres(pathlib.Path(sys.argv[1])) as url:
        print(url, flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("postgres")


async def ask(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()


async def test_a_creation_that_was_cut_short_is_done_again(folder):
    (folder / "draft").mkdir()
    (folder / "draft" / "PG_VERSION").write_text("18")

    async with embedded_postgres(folder) as url:
        assert await ask(url, "SHOW fsync") == "on"


async def test_nobody_gets_in_without_the_password(folder):
    async with embedded_postgres(folder) as url:
        with pytest.raises(asyncpg.InvalidPasswordError):
            await ask(url.replace(urlsplit(url).password, "guess"), "SELECT 1")
        assert await ask(url, "SELECT array_agg(DISTINCT auth_method) FROM pg_hba_file_rules") == ["scram-sha-256"]
        assert await ask(url, "SHOW listen_addresses") == "127.0.0.1"
    assert stat.S_IMODE((folder / "password").stat().st_mode) == 0o600


@pytest.mark.parametrize("victims", ["its parent", "every process"])
async def test_a_kill_leaves_no_process_and_loses_no_commit(folder, victims):
    owner = await asyncio.create_subprocess_exec(sys.executable, "-c", OWNER, folder, stdout=PIPE)
    url = (await owner.stdout.readline()).decode().strip()
    await ask(url, f'CREATE TABLE "{victims}" AS SELECT 42')
    processes = family(owner.pid)

    for process in alive(processes):
        if victims == "every process" or process.pid == owner.pid:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    await owner.communicate()
    await eventually(lambda: not alive(processes))

    async with embedded_postgres(folder) as url:
        assert await ask(url, f'TABLE "{victims}"') == 42


async def test_a_lost_password_is_named_and_not_replaced(tmp_path):
    (tmp_path / "data").mkdir()

    with pytest.raises(SetupError, match="password is missing"):
        async with embedded_postgres(tmp_path):
            pass
    assert not (tmp_path / "password").exists()
