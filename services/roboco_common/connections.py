"""A service's connections to Postgres, and what their failures mean for a caller."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import asyncpg

from roboco_common.errors import Unavailable

# SQLSTATE classes: connection lost, deadlock, out of disk or memory, shutting down.
PASSING_FAULTS = ("08", "40", "53", "57")
# asyncpg raises its own when it has read that the server is closing the connection, and not yet the socket's end.
CUT_OFF = (OSError, asyncpg.InternalClientError)
# The pool takes a connection back as soon as it is lost.
LOST = ("is closed", "released back to the pool")
CONNECT_SECONDS, STATEMENT_SECONDS, CLOSE_SECONDS, POOL_WAIT_SECONDS = 10, 120, 2, 30
# Each connection is a process of Postgres, so all but one are closed when they have been idle this long.
POOL_IDLE_SECONDS = 15

type Lent = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]


class Conflict(Exception):
    """A unique constraint settled a race, and this transaction lost it."""

    def __init__(self, constraint: str) -> None:
        super().__init__(f"The constraint {constraint} refused the change.")
        self.constraint = constraint


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except asyncpg.UniqueViolationError as error:
        raise Conflict(error.constraint_name or "") from None
    except (asyncpg.PostgresError, asyncpg.InterfaceError, *CUT_OFF) as error:
        lost = isinstance(error, asyncpg.InterfaceError) and any(sign in str(error) for sign in LOST)
        if lost or isinstance(error, CUT_OFF) or getattr(error, "sqlstate", "")[:2] in PASSING_FAULTS:
            guidance = (
                f"Postgres could not serve the call ({str(error) or type(error).__name__}). Wait, then try again."
            )
            raise Unavailable("DATABASE_UNAVAILABLE", guidance) from None
        raise


class Connections:
    def __init__(self, url: str, pool_size: int) -> None:
        self._url = url
        self._pool_size = pool_size
        self._pool: asyncpg.Pool[asyncpg.Record] | None = None
        self._opening = asyncio.Lock()

    async def dedicated(self) -> asyncpg.Connection[asyncpg.Record]:
        """A connection outside the pool, for LISTEN and advisory locks, which a pool would lose."""
        return await asyncpg.connect(self._url, timeout=CONNECT_SECONDS, command_timeout=STATEMENT_SECONDS)

    async def _open_pool(self) -> asyncpg.Pool[asyncpg.Record]:
        async with asyncio.timeout(POOL_WAIT_SECONDS), self._opening:
            self._pool = self._pool or await asyncpg.create_pool(
                self._url,
                min_size=1,
                max_size=self._pool_size,
                max_inactive_connection_lifetime=POOL_IDLE_SECONDS,
                # Nothing outlasts a transaction here, and a reset would cost each use a round trip.
                reset=_leave_as_it_is,
                timeout=CONNECT_SECONDS,
                command_timeout=STATEMENT_SECONDS,
            )
            return self._pool

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[Lent]:
        with translated_errors():
            pool = self._pool or await self._open_pool()
            connection = await pool.acquire(timeout=POOL_WAIT_SECONDS)
        try:
            yield connection
        except asyncio.CancelledError, Unavailable:
            # This cancels what still runs there. To take it back whole, the pool would wait for a frozen server.
            with suppress(asyncpg.InterfaceError, *CUT_OFF):
                await connection.close(timeout=CLOSE_SECONDS)
            raise
        finally:
            with translated_errors():
                await pool.release(connection)

    def close(self) -> None:
        if self._pool:
            self._pool.terminate()


async def _leave_as_it_is(_connection: object) -> None:
    pass


@asynccontextmanager
async def atomic(connection: Lent) -> AsyncIterator[None]:
    with translated_errors():
        await connection.execute("BEGIN")
    try:
        yield
    except asyncio.CancelledError, Unavailable:
        # The connection is about to be closed, which rolls back too.
        raise
    except BaseException:
        with translated_errors():
            await connection.execute("ROLLBACK")
        raise
    with translated_errors():
        await connection.execute("COMMIT")
