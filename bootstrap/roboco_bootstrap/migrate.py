"""Gives each service its role and schema, and brings the schema to its newest Alembic revision."""

import secrets
from urllib.parse import quote, urlsplit

from roboco_bootstrap import restore
from roboco_bootstrap.schemas import PACKAGES, Connection, connected, refuse_newer, revisions_in, revisions_of
from roboco_common.errors import SetupError
from roboco_common.home import Home, write_private
lazy from roboco_bootstrap.backup import before_migration
lazy from roboco_bootstrap.revise import upgrade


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


async def migrate(admin_url: str, home: Home, *, may_change: bool = True) -> None:
    """Safe to repeat, and quick when nothing is behind. Loads a restored backup first, if one waits in the home."""
    async with connected(admin_url) as admin:
        await admin.execute("SELECT pg_advisory_lock(hashtext('roboco migrations'))")
        found = await revisions_in(admin)
        refuse_newer(found, "The database")
        restoring = may_change and restore.begin_loading(home, database_is_empty=not found)
        if not restore.is_waiting(home):
            _refuse_mismatch(home, database_is_empty=not found)
        write_credentials(admin_url, home)
        for schema in PACKAGES:
            await provide(admin, schema, home.database_url(schema))
        if restoring:
            await restore.load(home, [schema for schema in PACKAGES if schema not in found])
            found = await revisions_in(admin)
        behind = [schema for schema in PACKAGES if found.get(schema) != revisions_of(schema)[-1]]
        if behind and not may_change:
            raise SetupError(
                f"The schemas of {', '.join(behind)} are not ready. Run `roboco-bootstrap --db-only`."
            )
        way_back = ""
        if found.keys() & behind:
            way_back = f"\nThe data from before this start is in {await before_migration(home, admin_url, found)}."
        for schema in behind:
            try:
                await upgrade(schema, home.database_url(schema))
            except SetupError as error:
                raise SetupError(f"{error}{way_back}") from None


def _refuse_mismatch(home: Home, database_is_empty: bool) -> None:
    """A home's keys and branches belong to one database. With another, two tasks could share a branch."""
    if database_is_empty and home.ceo_token_file.exists():
        raise SetupError(
            f"{home.path} holds a company, but the database is empty. Nothing was changed. Use the database "
            "that the company had, or move it by restoring a backup into an empty home."
        )
    if not database_is_empty and not home.signing_key_file.exists():
        raise SetupError(
            f"The database holds a company, but {home.path} lacks its keys. Nothing was changed. Set ROBOCO_HOME "
            "to that company's home, or use an empty database (in the full stack: `docker compose down --volumes`)."
        )


async def provide(admin: Connection, schema: str, url: str) -> None:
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
