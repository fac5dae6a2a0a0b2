"""The schemas that this version knows, and the revision that each has in a database."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path

import asyncpg

from roboco_common.errors import SetupError
from roboco_common.home import SERVICES

PACKAGES = {service: f"roboco_{service}" for service in SERVICES} | {"bus": "roboco_common.bus"}

type Connection = asyncpg.Connection[asyncpg.Record]


def migrations_of(schema: str) -> Path:
    spec = find_spec(PACKAGES[schema])
    assert spec and spec.origin
    return Path(spec.origin).with_name("migrations")


def revisions_of(schema: str) -> list[str]:
    """Revisions are numbered files, so that being up to date can be seen without importing Alembic."""
    return sorted(path.name.partition("_")[0] for path in migrations_of(schema).glob("[0-9]*.py"))


async def revisions_in(admin: Connection) -> dict[str, str]:
    """Leaves out the schemas that have no tables yet."""
    made = await admin.fetch(
        "SELECT schemaname FROM pg_tables WHERE tablename = 'alembic_version' AND schemaname = ANY($1)",
        list(PACKAGES),
    )
    return {schema: await admin.fetchval(f"SELECT version_num FROM {schema}.alembic_version") for [schema] in made}


def refuse_newer(revisions: Mapping[str, str], source: str) -> None:
    unknown = [
        f"{schema} is at revision {revision}"
        for schema, revision in revisions.items()
        if schema not in PACKAGES or revision not in revisions_of(schema)
    ]
    if unknown:
        raise SetupError(
            f"{source} was written by a newer RoboCo: {', '.join(unknown)}, which this version does not have. "
            "Nothing was changed. Upgrade RoboCo, or restore an older backup into an empty home."
        )


@asynccontextmanager
async def connected(admin_url: str) -> AsyncIterator[Connection]:
    try:
        admin = await asyncpg.connect(admin_url, timeout=15)
    except (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise SetupError(
            f"Cannot connect to Postgres: {str(error) or 'it does not answer'}. "
            "Check that it runs, and check database_url if you have set it."
        ) from None
    try:
        yield admin
    except asyncpg.InsufficientPrivilegeError as error:
        raise SetupError(
            f"Postgres refused: {error}. The user in database_url must own its database and have CREATEROLE."
        ) from None
    finally:
        await admin.close()
