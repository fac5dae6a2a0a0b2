"""Unpacks a backup into an empty home. The next start loads the database, wherever that start keeps it."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from roboco_bootstrap.archive import DUMP, MANIFEST, postgres_tool, unpack
from roboco_bootstrap.database import owning
from roboco_bootstrap.supervisor import say
from roboco_common.errors import SetupError
from roboco_common.home import Home

# The dump gets this name once the database is known to be empty, so that a load that is cut short can go on.
LOADING = "loading.dump"


async def restore(home: Home, file: Path) -> None:
    if not file.is_file():
        raise SetupError(f"There is no file {file}. Name one that `roboco backup` wrote.")
    async with owning(home):
        if any((home.path / name).exists() for name in ("secrets", "postgres", "projects", DUMP)):
            raise SetupError(
                f"{home.path} holds a company already, and restoring replaces nothing. "
                "Move that folder away, or set ROBOCO_HOME to an empty one."
            )
        with TemporaryDirectory(dir=home.path) as scratch:
            unpacked = Home(Path(scratch))
            unpack(file, unpacked.path)
            unpacked.secrets.chmod(0o700)
            (unpacked.path / DUMP).chmod(0o600)
            os.sync()
            for entry in sorted(unpacked.path.iterdir(), key=lambda entry: entry.name == DUMP):
                # Settings that were written for this home win over those of the old one.
                if entry.name != MANIFEST and not (home.path / entry.name).exists():
                    entry.rename(home.path / entry.name)


def begin_loading(home: Home, database_is_empty: bool) -> bool:
    """Tells whether a restored database waits to be loaded."""
    if (home.path / DUMP).exists():
        if not database_is_empty:
            raise SetupError(
                f"A restored backup waits in {home.path}, but its database holds a company already. "
                "Nothing was changed. Point database_url at an empty database, or unset it."
            )
        (home.path / DUMP).rename(home.path / LOADING)
    return is_waiting(home)


async def load(home: Home, schemas: Sequence[str]) -> None:
    """Each schema is loaded whole or not at all, by the role that is to own it."""
    say("Loading the restored database.")
    with TemporaryDirectory(dir=home.path) as scratch:
        for schema in schemas:
            options = ["--single-transaction", "--no-owner", "--no-privileges", f"--schema={schema}"]
            await postgres_tool(
                "pg_restore", home.database_url(schema), Path(scratch), *options, str(home.path / LOADING)
            )
    (home.path / LOADING).unlink()


def is_waiting(home: Home) -> bool:
    return (home.path / DUMP).exists() or (home.path / LOADING).exists()
