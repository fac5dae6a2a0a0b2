import shutil
from urllib.parse import urlsplit
from uuid import uuid4

import asyncpg
import pytest
from alembic import command

from roboco_bootstrap import revise, schemas
from roboco_bootstrap.migrate import migrate
from roboco_bootstrap.restore import restore
from roboco_bootstrap.schemas import PACKAGES, connected, revisions_in, revisions_of
from roboco_common.errors import SetupError
from roboco_common.home import Home
from tests.support.backups import KEPT
from tests.support.team import git


@pytest.fixture
def new_database(postgres_url):
    """A database of a user who is no superuser, as a hosted Postgres gives one."""

    async def create():
        name = f"test_{uuid4().hex[:8]}"
        async with connected(postgres_url) as admin:
            await admin.execute(f"CREATE ROLE {name} LOGIN CREATEROLE PASSWORD 'p@ss word'")
            await admin.execute(f"CREATE DATABASE {name} OWNER {name}")
        return f"postgresql://{name}:p%40ss%20word@127.0.0.1:{urlsplit(postgres_url).port}/{name}"

    return create


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Makes the code a later version, whose journal schema has one more migration."""
    original = schemas.migrations_of
    folder = shutil.copytree(original("journal"), tmp_path / "migrations")
    head = revisions_of("journal")[-1]
    for module in (schemas, revise):
        monkeypatch.setattr(
            module, "migrations_of", lambda schema: folder if schema == "journal" else original(schema)
        )

    def with_migration(statement):
        script = f"from alembic import op\nrevision, down_revision = '9000', {head!r}\n"
        (file := folder / "9000_later.py").write_text(f"{script}def upgrade():\n    op.execute({statement!r})\n")
        return file

    return with_migration


async def ask(url, statement):
    async with connected(url) as connection:
        return await connection.fetchval(statement)


@pytest.mark.parametrize("schema", PACKAGES)
async def test_the_migrations_build_the_declared_schema(storage, schema):
    await revise.with_alembic(schema, storage.home.database_url(schema), command.check, declared=True)


async def test_a_service_cannot_read_the_schema_of_another(storage):
    connection = await asyncpg.connect(storage.home.database_url("journal"))
    for schema in PACKAGES.keys() - {"journal"}:
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await connection.execute(f"TABLE {schema}.alembic_version")
    await connection.close()


async def test_a_migration_is_preceded_by_a_backup_and_cannot_be_opened_by_the_older_version(
    tmp_path, new_database, release
):
    home, url = Home(tmp_path / "home"), await new_database()
    await migrate(url, home)
    await ask(home.database_url("journal"), "CREATE TABLE precious AS SELECT 42")
    assert not (home.path / "backups").exists()

    later = release("DROP TABLE precious")
    await migrate(url, home)
    [backup] = (home.path / "backups").iterdir()
    later.unlink()

    with pytest.raises(SetupError, match="newer RoboCo: journal is at revision 9000"):
        await migrate(url, home)
    rescued = Home(tmp_path / "rescued")
    await restore(rescued, backup)
    await migrate(await new_database(), rescued)
    assert await ask(rescued.database_url("journal"), "TABLE precious") == 42


async def test_a_failed_migration_changes_nothing_and_names_the_backup(tmp_path, new_database, release):
    home, url = Home(tmp_path / "home"), await new_database()
    await migrate(url, home)
    async with connected(url) as admin:
        before = await revisions_in(admin)
    release("DO $$ BEGIN DROP TABLE outbox; PERFORM 1 / 0; END $$")

    for _ in range(2):
        with pytest.raises(SetupError, match=r"(?s)journal.*division by zero.*before-migration"):
            await migrate(url, home)

    assert len(list((home.path / "backups").iterdir())) == 1
    assert await ask(url, "SELECT count(*) FROM journal.outbox") == 0
    async with connected(url) as admin:
        assert await revisions_in(admin) == before


@pytest.mark.parametrize("kept", sorted(KEPT.iterdir()), ids=lambda path: path.name)
async def test_a_backup_that_an_earlier_version_wrote_can_be_opened(tmp_path, new_database, kept):
    await restore(home := Home(tmp_path), kept)
    await migrate(url := await new_database(), home)

    assert await ask(url, "SELECT count(*) FROM task.tasks") == 2
    mirror = home.path / "projects" / "sample" / "mirror.git"
    assert await git(mirror, "show", "roboco/task-1:reviewed.py") == "DONE = True"


async def test_a_home_and_a_database_that_do_not_belong_together_are_refused(tmp_path, new_database):
    home, url = Home(tmp_path / "home"), await new_database()
    await migrate(url, home)
    home.ceo_token_file.write_text("The company has been started.")

    with pytest.raises(SetupError, match="lacks its keys"):
        await migrate(url, Home(tmp_path / "another"))
    with pytest.raises(SetupError, match="the database is empty"):
        await migrate(await new_database(), home)

    assert await ask(home.database_url("task"), "SELECT count(*) FROM tasks") == 0
