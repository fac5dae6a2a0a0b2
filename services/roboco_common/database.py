"""A service's own Postgres schema. A transaction commits its changes, its events and its answer together."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from datetime import datetime
from functools import cache
from typing import Any
from uuid import uuid4

from google.protobuf.message import Message
from sqlalchemy import Executable, Insert, LargeBinary, Text, Update, bindparam, func, insert, select
from sqlalchemy.dialects.postgresql import ARRAY

from roboco.events.v1.event_pb2 import Event
from roboco_common.calls import current_call
from roboco_common.clock import Clock
from roboco_common.connections import Connections, Lent, atomic, translated_errors
from roboco_common.errors import Invalid
from roboco_common.schema import answers, outbox
from roboco_common.statements import AnyRow, named, render
from roboco_common.tracing import annotate, inner_span, traceparent

# Kafka takes 1 MiB. A larger event would commit and then block the outbox for good.
LARGEST_EVENT = 900_000
TRACED_SQL = 600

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


async def _send(connection: Lent, method: str, statement: Executable, parameters: dict[str, Any]) -> Any:
    sql, arguments = render(statement, parameters)
    with translated_errors():
        if not traceparent():
            return await getattr(connection, method)(sql, *arguments)
        table = getattr(getattr(statement, "table", None), "name", "")
        with inner_span(f"SQL {statement.__visit_name__} {table}".rstrip()):
            # The text has placeholders. Values are never recorded.
            annotate(statement=sql[:TRACED_SQL])
            return await getattr(connection, method)(sql, *arguments)


class Queries:
    """Runs SQLAlchemy Core statements. Keywords fill their `bindparam`s, or an insert's or update's columns."""

    async def _run(self, method: str, statement: Executable, parameters: dict[str, Any]) -> Any:
        raise TypeError("Run statements on a Database or a Transaction.")

    async def rows(self, statement: Executable, /, **parameters: Any) -> Sequence[AnyRow]:
        return named(await self._run("fetch", statement, parameters))

    async def row(self, statement: Executable, /, **parameters: Any) -> AnyRow | None:
        return next(iter(named(await self._run("fetch", statement, parameters))), None)

    async def values(self, statement: Executable, /, **parameters: Any) -> list[Any]:
        return [record[0] for record in await self._run("fetch", statement, parameters)]

    async def value(self, statement: Executable, /, **parameters: Any) -> Any:
        return next(iter(await self.values(statement, **parameters)), None)

    async def execute(self, statement: Executable, /, **parameters: Any) -> int:
        """Returns how many rows changed."""
        status = await self._run("execute", statement, parameters)
        return int(status.rpartition(" ")[2])


class Transaction(Queries):
    def __init__(self, connection: Lent, now: datetime, optimistic: bool) -> None:
        self._connection = connection
        self.optimistic = optimistic
        self._last_write: dict[Insert | Update, dict[str, Any]] = {}
        self.now = now
        self._keys: list[str] = []
        self._events: list[bytes] = []
        self._answer: bytes | None = None
        self.callbacks: list[Callable[[], object]] = []

    async def _run(self, method: str, statement: Executable, parameters: dict[str, Any]) -> Any:
        return await _send(self._connection, method, statement, parameters)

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
            await self._run("execute", statement, parameters)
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
            await self._run("execute", _as_one(*writes), {**part for part in writes.values()})
        return bool(self._events)


class Database(Queries):
    """Outside a transaction, each statement commits by itself in one round trip."""

    def __init__(self, url: str, pool_size: int, clock: Clock) -> None:
        self.connections = Connections(url, pool_size)
        self._clock = clock
        self.on_events: Callable[[], None] = lambda: None

    async def _run(self, method: str, statement: Executable, parameters: dict[str, Any]) -> Any:
        async with self.connections.lent() as connection:
            return await _send(connection, method, statement, parameters)

    @asynccontextmanager
    async def transaction(self, *, optimistic: bool = False) -> AsyncIterator[Transaction]:
        """Make no git, gRPC or Kafka call inside, and no call on the Database: the pool may hold one connection.

        An optimistic one saves three round trips. It holds no locks and changes data only by one `write`, which
        must break a constraint if what it read has changed since.
        """
        async with self.connections.lent() as connection, nullcontext() if optimistic else atomic(connection):
            tx = Transaction(connection, self._clock.now(), optimistic)
            yield tx
            emitted = await tx.flush()
        if emitted:
            self.on_events()
        for callback in tx.callbacks:
            callback()

    async def close(self) -> None:
        self.connections.close()
