"""Runs Alembic on one schema. As a program, it writes the migration for a change to a service's `tables.py`."""

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import asyncpg
from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, NullPool
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine

from roboco_bootstrap.migrate import provide, write_credentials
from roboco_bootstrap.postgres import embedded_postgres
from roboco_bootstrap.schemas import PACKAGES, migrations_of, revisions_of
from roboco_common.errors import SetupError
from roboco_common.home import Home


async def with_alembic[T](schema: str, url: str, action: Callable[[Config], T], *, declared: bool = False) -> T:
    """Runs an Alembic command as the schema's own role, in one transaction. `declared` loads its `tables.py`."""

    def run(connection: Connection) -> T:
        config = Config(attributes={"connection": connection})
        if declared:
            config.attributes["target_metadata"] = import_module(f"{PACKAGES[schema]}.tables").metadata
        paths = {
            "script_location": Path(__file__).with_name("alembic_env"),
            "version_locations": migrations_of(schema),
        }
        for option, path in paths.items():
            config.set_main_option(option, str(path).replace("%", "%%"))
        config.set_main_option("path_separator", "newline")
        return action(config)

    engine = create_async_engine(
        "postgresql+asyncpg://", async_creator=lambda: asyncpg.connect(url), poolclass=NullPool
    )
    async with engine.begin() as connection:
        return await connection.run_sync(run)


async def upgrade(schema: str, url: str) -> None:
    try:
        await with_alembic(schema, url, lambda config: command.upgrade(config, "head"))
    except DBAPIError as error:
        raise SetupError(f"The {schema} schema could not be migrated, and is as it was: {error.orig}") from None


async def revise(schema: str, message: str) -> None:
    migrations_of(schema).mkdir(exist_ok=True)
    number = f"{len(revisions_of(schema)) + 1:04}"
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        async with embedded_postgres(home.path / "postgres") as admin_url:
            write_credentials(admin_url, home)
            url = home.database_url(schema)
            admin = await asyncpg.connect(admin_url)
            await provide(admin, schema, url)
            await admin.close()
            await upgrade(schema, url)
            await with_alembic(
                schema, url, lambda config: command.revision(config, message, True, rev_id=number), declared=True
            )
    for step in (["format"], ["check", "--fix"]):
        subprocess.run([sys.executable, "-m", "ruff", *step, "-q", migrations_of(schema)], check=True)


if __name__ == "__main__":
    asyncio.run(revise(*sys.argv[1:]))
