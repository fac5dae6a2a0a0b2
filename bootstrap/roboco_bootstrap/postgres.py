"""A Postgres server of RoboCo's own, in one folder."""

import os
import secrets
import shutil
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from roboco_bootstrap.children import Process, child, last_words, locked, reserved_port, run, stop, until_ready
from roboco_bootstrap.programs import program
from roboco_common.errors import SetupError
from roboco_common.home import write_private

ADMIN = DATABASE = "roboco"
TUNING = {
    "unix_socket_directories": "",
    "max_connections": "200",
    "shared_buffers": "64MB",
    "max_wal_size": "256MB",
    "min_wal_size": "32MB",
    # No replica follows this server, so it needs none of the workers that would serve one.
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_logical_replication_workers": "0",
    "io_method": "sync",
    # Shared memory is set aside for each of these, and we use no asynchronous reads and no serializable transactions.
    "io_max_concurrency": "1",
    "max_pred_locks_per_transaction": "10",
    "autovacuum_worker_slots": "3",
    "jit": "off",
    "timezone": "UTC",
    "log_checkpoints": "off",
    # A failed statement and its details can quote what users wrote.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
# Stretching protects passwords that can be guessed. Ours are random, so it would only slow each connection.
QUICK_LOGIN = "--set=scram_iterations=1"
LOG_LIMIT = 5_000_000


@dataclass(frozen=True)
class Postgres:
    """Its address is known before it starts, and stays the same when it is started again."""

    folder: Path
    port: int
    password: str
    bind: str
    # A PEM file with a private key and its certificate, and the authority that signed it.
    tls: tuple[Path, Path] | None

    @classmethod
    def at(
        cls, folder: Path, port: int, bind: str = "127.0.0.1", tls: tuple[Path, Path] | None = None
    ) -> Postgres:
        return cls(folder.absolute(), port, password_of(folder), bind, tls)

    @property
    def url(self) -> str:
        security = f"verify-full&sslrootcert={quote(str(self.tls[1]))}" if self.tls else "disable"
        return f"postgresql://{ADMIN}:{self.password}@127.0.0.1:{self.port}/{DATABASE}?sslmode={security}"

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Process]:
        """Yields once the server accepts connections."""
        data, log = self.folder / "data", self.folder / "postgres.log"
        busy = f"Another Postgres is using {data}. Stop the RoboCo that started it."
        # Every Postgres process inherits this lock. Whoever gets it knows that a pid file is stale.
        async with locked(self.folder / "lock", patience=30, busy=busy) as lock:
            if not data.exists():
                await self._create(data, lock)
            pid_file = data / "postmaster.pid"
            pid_file.unlink(missing_ok=True)
            if log.exists() and log.stat().st_size > LOG_LIMIT:
                log.replace(log.with_suffix(".old"))
            settings = {**TUNING, "port": self.port, "listen_addresses": self.bind}
            if self.tls:
                settings |= {"ssl": "on", "ssl_key_file": self.tls[0], "ssl_cert_file": self.tls[0]}
            write_private(data / "pg_hba.conf", f"{'hostssl' if self.tls else 'host'} all all all scram-sha-256\n")
            options = [f"--{key}={value}" for key, value in settings.items()]
            command = [*await _unprivileged("postgres"), "-D", data, *options]
            async with child(command, log=log, env={}, holding=[lock], farewell="INT") as process:
                if not await until_ready(process, lambda: _status(pid_file)[7:8] == ["ready"]):
                    raise SetupError(f"Postgres did not start. The end of {log}:\n{last_words(log)}")
                server = int(_status(pid_file)[0])
                try:
                    yield process
                finally:
                    await stop(process, server, signal.SIGINT, grace=30)

    async def _create(self, data: Path, lock: int) -> None:
        draft = self.folder / "draft"
        if draft.exists():
            shutil.rmtree(draft)
        initdb = [
            *await _unprivileged("initdb"),
            *("--pgdata", draft, "--username", ADMIN, "--pwfile", self.folder / "password", QUICK_LOGIN),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"),
            *("--locale-provider=builtin", "--builtin-locale=C.UTF-8", "--no-sync"),
        ]
        createdb = [
            *("/bin/sh", "-c", f'echo "CREATE DATABASE {DATABASE}" | "$@"', "sh"),
            *(*await _unprivileged("postgres"), "--single", "-D", draft, "--exit_on_error=on", "postgres"),
        ]
        flush = [*await _unprivileged("initdb"), "--sync-only", "--pgdata", draft]
        failure = f"Could not create a database in {self.folder}."
        if os.geteuid() == 0:
            failure += (
                " As root this needs user namespaces; without them, run as another user or set database_url."
            )
        for command in (initdb, createdb, flush):
            await run(command, log=self.folder / "initdb.log", failure=failure, env={}, holding=[lock])
        draft.rename(data)


def password_of(folder: Path) -> str:
    """A server's password is made once, and lies beside its data."""
    kept = folder / "password"
    if not kept.exists():
        if (folder / "data").exists():
            raise SetupError(f"The password is missing from {kept}. Put it back, or restore a backup.")
        write_private(kept, secrets.token_hex(24))
    return kept.read_text().strip()


@asynccontextmanager
async def embedded_postgres(folder: Path) -> AsyncIterator[str]:
    """Runs Postgres on a free loopback port, and yields its admin URL."""
    with reserved_port() as port:
        postgres = Postgres.at(folder, port)
        async with postgres.running():
            yield postgres.url


async def as_nobody() -> list[str | Path]:
    """Goes before a program that refuses root. In a user namespace root has another number, and keeps its files."""
    if os.geteuid() != 0:
        return []
    return [await program("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--uid", "65534", "--gid", "65534"]


async def _unprivileged(name: str) -> list[str | Path]:
    return [*await as_nobody(), await program(name)]


def _status(pid_file: Path) -> list[str]:
    """The lines of postmaster.pid: the first is the process id, and the eighth the server's state."""
    try:
        return [line.strip() for line in pid_file.read_text(errors="replace").splitlines()]
    except FileNotFoundError:
        return []
