"""A service's own Postgres schema. A transaction commits its changes, its events and its answer together."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from functools import cache
from typing import Any
from uuid import uuid4

import asyncpg
from google.protobuf.message import Message
from sqlalchemy import (
    CursorResult,
    Executable,
    Insert,
    LargeBinary,
    Row,
    Text,
    Update,
    bindparam,
    exc,
    func,
    insert,
    select,
)
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from roboco.events.v1.event_pb2 import Event
from roboco_common.calls import current_call
from roboco_common.clock import Clock
from roboco_common.errors import Invalid, Unavailable
from roboco_common.schema import answers, outbox
from roboco_common.tracing import annotate, inner_span, traceparent

# Kafka takes 1 MiB. A larger event would commit and then block the outbox for good.
LARGEST_EVENT = 900_000
# SQLSTATE classes: connection lost, deadlock, out of disk or memory, shutting down.
PASSING_FAULTS = ("08", "40", "53", "57")
# asyncpg raises its own when it has read that the server is closing the connection, and not yet the socket's end.
CUT_OFF = (OSError, asyncpg.InternalClientError)
TRACED_SQL = 600

type AnyRow = Row[*tuple[Any, ...]]

_EMIT = insert(outbox).from_select(
    ["key", "event"],
    select(
        func.unnest(bindparam("keys", type_=ARRAY(Text))),
        func.unnest(bindparam("events", type_=ARRAY(LargeBinary))),
    ),
)
_ANSWER = insert(answers).values(
    request_key=bindparam("request"), response=bindparam("answer"), answered_at=bindparam("now")
)


@cache
def _as_one(main: Insert | Update, *others: Insert | Update) -> Executable:
    return main.add_cte(*(other.cte() for other in others))


class Conflict(Exception):
    """A unique constraint settled a race, and this transaction lost it."""

    def __init__(self, constraint: str) -> None:
        super().__init__(f"The constraint {constraint} refused the change.")
        self.constraint = constraint


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError, asyncpg.PostgresError, asyncpg.InterfaceError, *CUT_OFF) as error:
        cause = error.orig.__cause__ or error.orig if isinstance(error, exc.DBAPIError) and error.orig else error
        if isinstance(cause, asyncpg.UniqueViolationError):
            raise Conflict(cause.constraint_name or "") from None
        lost = isinstance(error, exc.DBAPIError) and error.connection_invalidated
        passing = getattr(cause, "sqlstate", "")[:2] in PASSING_FAULTS
        if lost or passing or isinstance(cause, (*CUT_OFF, exc.TimeoutError)) or "is closed" in str(cause):
            guidance = (
                f"Postgres could not serve the call ({str(cause) or type(cause).__name__}). Wait, then try again."
            )
            raise Unavailable("DATABASE_UNAVAILABLE", guidance) from None
        raise


async def _execute(
    connection: AsyncConnection, statement: Executable, parameters: dict[str, Any]
) -> CursorResult[*tuple[Any, ...]]:
    if not traceparent():
        return await connection.execute(statement, parameters)
    table = getattr(getattr(statement, "table", None), "name", "")
    with inner_span(f"SQL {statement.__visit_name__} {table}".rstrip()):
        result = await connection.execute(statement, parameters)
        # The text has placeholders. Values are never recorded.
        annotate(statement=result.context.statement[:TRACED_SQL])
        return result


class Queries:
    """Runs SQLAlchemy Core statements. Keywords fill their `bindparam`s, or an insert's or update's columns."""

    async def _run(self, statement: Executable, parameters: dict[str, Any]) -> CursorResult[*tuple[Any, ...]]:
        raise TypeError("Run statements on a Database or a Transaction.")

    async def rows(self, statement: Executable, /, **parameters: Any) -> Sequence[AnyRow]:
        return (await self._run(statement, parameters)).all()

    async def row(self, statement: Executable, /, **parameters: Any) -> AnyRow | None:
        return (await self._run(statement, parameters)).first()

    async def values(self, statement: Executable, /, **parameters: Any) -> list[Any]:
        return [row[0] for row in await self.rows(statement, **parameters)]

    async def value(self, statement: Executable, /, **parameters: Any) -> Any:
        return (await self._run(statement, parameters)).scalar()

    async def execute(self, statement: Executable, /, **parameters: Any) -> int:
        """Returns how many rows changed."""
        return (await self._run(statement, parameters)).rowcount


class Transaction(Queries):
    def __init__(self, connection: AsyncConnection, now: datetime, optimistic: bool) -> None:
        self._connection = connection
        self.optimistic = optimistic
        self._last_write: dict[Insert | Update, dict[str, Any]] = {}
        self.now = now
        self._keys: list[str] = []
        self._events: list[bytes] = []
        self._answer: bytes | None = None
        self.callbacks: list[Callable[[], object]] = []

    async def _run(self, statement: Executable, parameters: dict[str, Any]) -> CursorResult[*tuple[Any, ...]]:
        with translated_errors():
            return await _execute(self._connection, statement, parameters)

    def emit(self, payload: Message, *, task_id: str = "", key: str = "", actor: str = "") -> None:
        """Publishes an event if the transaction commits. Events keep their order for one key: by default, the task.

        Lock the key's row first, or two transactions may publish in another order than they committed.
        """
        caller = current_call.get().caller
        event = Event(
            id=str(uuid4()),
            actor=actor or caller.slug,
            run_id=caller.run_id,
            task_id=task_id,
            traceparent=traceparent(),
        )
        event.time.FromDatetime(self.now)
        event.payload.Pack(payload)
        encoded = event.SerializeToString()
        if len(encoded) > LARGEST_EVENT:
            raise Invalid("TOO_LARGE", f"This change is over {LARGEST_EVENT:,} bytes. Send less.")
        self._keys.append(key or task_id or event.actor)
        self._events.append(encoded)

    def answer[M: Message](self, response: M) -> M:
        """Keeps the response under the call's request_id. A retry then changes nothing and gets the same response."""
        if current_call.get().request_id:
            self._answer = response.SerializeToString()
        return response

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)

    async def write(self, statement: Insert | Update, /, **parameters: Any) -> None:
        """Runs a prebuilt statement: at once, or in an optimistic transaction together with its events."""
        if not self.optimistic:
            await self._run(statement, parameters)
        elif self._last_write:
            raise TypeError("An optimistic transaction makes one write.")
        else:
            self._last_write = {statement: parameters}

    async def flush(self) -> bool:
        """Writes all that is left in one statement, and tells whether there were events."""
        writes = dict(self._last_write)
        if self._answer is not None:
            writes[_ANSWER] = {"request": current_call.get().request_key, "answer": self._answer, "now": self.now}
        if self._events:
            writes[_EMIT] = {"keys": self._keys, "events": self._events}
        if writes:
            await self._run(
                _as_one(*writes), {name: value for part in writes.values() for name, value in part.items()}
            )
        return bool(self._events)


class Database(Queries):
    """Outside a transaction, each statement commits by itself in one round trip."""

    def __init__(self, url: str, pool_size: int, clock: Clock) -> None:
        self.url = url
        self._clock = clock
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self.connect,
            pool_size=pool_size,
            max_overflow=0,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        self._autocommit = self._engine.execution_options(isolation_level="AUTOCOMMIT")
        self.on_events: Callable[[], None] = lambda: None

    async def connect(self) -> asyncpg.Connection[asyncpg.Record]:
        """A connection outside the pool, for LISTEN and advisory locks, which a pool would lose."""
        return await asyncpg.connect(self.url, timeout=10, command_timeout=120)

    async def _run(self, statement: Executable, parameters: dict[str, Any]) -> CursorResult[*tuple[Any, ...]]:
        with translated_errors():
            async with self._autocommit.connect() as connection:
                return await _execute(connection, statement, parameters)

    @asynccontextmanager
    async def transaction(self, *, optimistic: bool = False) -> AsyncIterator[Transaction]:
        """Make no git, gRPC or Kafka call inside, and no call on the Database: the pool may hold one connection.

        An optimistic one saves three round trips. It holds no locks and changes data only by one `write`, which
        must break a constraint if what it read has changed since.
        """
        with translated_errors():
            connection = await (self._autocommit if optimistic else self._engine).connect()
        try:
            tx = Transaction(connection, self._clock.now(), optimistic)
            yield tx
            emitted = await tx.flush()
            with translated_errors():
                await connection.commit()
        finally:
            with translated_errors():
                await connection.close()
        if emitted:
            self.on_events()
        for callback in tx.callbacks:
            callback()

    async def close(self) -> None:
        await self._engine.dispose()
