"""Gives each service its role and schema, and brings the schema to its newest Alembic revision."""

import secrets
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote, urlsplit

import asyncpg

from roboco_common.home import SERVICES, Home, write_private

PACKAGES = {service: f"roboco_{service}" for service in SERVICES} | {"bus": "roboco_common.bus"}


def migrations_of(schema: str) -> Path:
    spec = find_spec(PACKAGES[schema])
    assert spec and spec.origin
    return Path(spec.origin).with_name("migrations")


def revisions_of(schema: str) -> list[str]:
    """Revisions are numbered files, so that being up to date can be seen without importing Alembic."""
    return sorted(path.name.partition("_")[0] for path in migrations_of(schema).glob("[0-9]*.py"))


def write_credentials(admin_url: str, home: Home) -> None:
    """Writes the signing key and each role's URL. What exists is kept, but follows the server's address."""
    if not home.signing_key_file.exists():
        write_private(home.signing_key_file, secrets.token_hex(32))
    admin = urlsplit(admin_url)
    for schema in PACKAGES:
        earlier = home.database_url(schema) if home.database_url_file(schema).exists() else ""
        password = urlsplit(earlier).password or secrets.token_hex(24)
        # Roles belong to the whole server, so the database's name keeps two companies apart.
        login = f"{quote(admin.path.strip('/'), safe='%')}_{schema}:{password}"
        url = admin._replace(netloc=f"{login}@{admin.netloc.rpartition('@')[2]}").geturl()
        if url != earlier:
            write_private(home.database_url_file(schema), url)


async def migrate(admin_url: str, home: Home) -> None:
    """Safe to repeat, and quick when nothing is behind."""
    write_credentials(admin_url, home)
    admin = await asyncpg.connect(admin_url)
    try:
        for schema in PACKAGES:
            url = home.database_url(schema)
            await provide(admin, schema, url)
            if await _revision(admin, schema) != revisions_of(schema)[-1]:
                from roboco_bootstrap.revise import upgrade

                await upgrade(schema, url)
    finally:
        await admin.close()


async def provide(admin: "asyncpg.Connection[asyncpg.Record]", schema: str, url: str) -> None:
    statements = await admin.fetchval(
        """
        SELECT concat_ws('; ',
            CASE WHEN NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role)
                THEN format('CREATE ROLE %I LOGIN; GRANT %1$I TO CURRENT_USER', role) END,
            format('ALTER ROLE %I PASSWORD %L', role, $2::text),
            format('ALTER ROLE %I SET search_path = %I', role, $1::text),
            format('CREATE SCHEMA IF NOT EXISTS %I AUTHORIZATION %I', $1::text, role))
        FROM concat(current_database(), '_', $1::text) AS role
        """,
        schema,
        urlsplit(url).password,
    )
    await admin.execute(statements)


async def _revision(admin: "asyncpg.Connection[asyncpg.Record]", schema: str) -> str | None:
    try:
        revision: str | None = await admin.fetchval(f"SELECT version_num FROM {schema}.alembic_version")
    except asyncpg.UndefinedTableError:
        return None
    return revision
