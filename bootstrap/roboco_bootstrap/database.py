"""Finds a home's database, and starts it if it is RoboCo's own and nothing else has."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from roboco_bootstrap.children import locked, reserved_port, try_lock
from roboco_bootstrap.postgres import Postgres
from roboco_common.errors import SetupError
from roboco_common.home import Home, write_private
from roboco_common.settings import Settings
lazy from roboco_bootstrap.certificates import ensure_certificates

# The name under which the home keeps the admin URL of RoboCo's own Postgres, as the host reaches it.
ADMIN = "admin"


def owning(home: Home, patience: float = 2) -> AbstractAsyncContextManager[int]:
    """One company for each home. The patience covers the processes of one that has just been killed."""
    return locked(
        home.lock_file,
        patience=patience,
        busy=f"A company is already running in {home.path}. See it with `roboco status`, "
        "or give a second one its own ROBOCO_HOME and ports.",
    )


def is_running(home: Home) -> bool:
    if not home.lock_file.exists():
        return False
    with home.lock_file.open("rb") as file:
        return not try_lock(file.fileno())


def tls_files(home: Home, settings: Settings) -> tuple[Path, Path] | None:
    """The servers' key and certificate, and their authority. They are made if the home has none."""
    if not settings.tls:
        return None
    ensure_certificates(home)
    return home.tls_server_file, home.tls_authority_file


def own_postgres(home: Home, settings: Settings, port: int, volume: Path | None = None) -> Postgres:
    """RoboCo's own server, for a caller that owns the home. In the full stack, its data is on a volume."""
    folder = volume or home.path / "postgres"
    if not (folder / "data").exists() and home.database_url_file("task").exists():
        raise SetupError(
            f"The company in {home.path} has no database in {folder}. Start it as you did before: with "
            "`roboco up`, with database_url set, or with the full stack. To move it, or to start afresh, "
            "use an empty home."
        )
    postgres = Postgres.at(folder, port, settings.host if volume else "127.0.0.1", tls_files(home, settings))
    write_private(home.database_url_file(ADMIN), postgres.url)
    return postgres


def running_url(home: Home, settings: Settings) -> str:
    """The admin URL of a database that somebody else runs."""
    if settings.database_url:
        return settings.database_url
    if not home.database_url_file(ADMIN).exists():
        raise SetupError(
            f"The company in {home.path} is still starting, or was started with database_url. "
            "Wait, or set database_url here too."
        )
    url = urlsplit(home.database_url(ADMIN))
    login, _, address = url.netloc.rpartition("@")
    return url._replace(netloc=f"{login}@{settings.addresses.get('postgres', address)}").geturl()


@asynccontextmanager
async def reachable(home: Home, settings: Settings) -> AsyncIterator[tuple[str, bool]]:
    """The admin URL, and whether the company is running."""
    if is_running(home):
        yield running_url(home, settings), True
        return
    async with owning(home):
        if settings.database_url:
            yield settings.database_url, False
            return
        with reserved_port() as port:
            postgres = own_postgres(home, settings, port)
            async with postgres.running():
                yield postgres.url, False
