"""Handles each event once, however often it is delivered. One that cannot be handled is parked, and blocks nothing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID

from google.protobuf.message import DecodeError, Message
from sqlalchemy import DateTime, Text, Uuid, bindparam, func, select
from sqlalchemy.dialects.postgresql import ARRAY, insert

from roboco.events.v1.event_pb2 import Event
from roboco_common import metrics
from roboco_common.calls import BACKGROUND, current_call
from roboco_common.database import Database, Transaction
from roboco_common.errors import Unavailable
from roboco_common.loops import STALL_SECONDS
from roboco_common.protodata import moment
from roboco_common.redaction import captured, clip
from roboco_common.schema import parked_events, seen_events
from roboco_common.tracing import inner_span, traceparent

log = logging.getLogger(__name__)

ATTEMPTS = 3

type Handler = Callable[..., Awaitable[None]]
type BatchHandler = Callable[[Transaction, Sequence[Event]], Awaitable[None]]

_FIRST_SIGHT = (
    insert(seen_events)
    .from_select(
        ["id", "seen_at"],
        select(func.unnest(bindparam("ids", type_=ARRAY(Uuid))), bindparam("now", type_=DateTime(True))),
    )
    .on_conflict_do_nothing()
    .returning(seen_events.c.id.cast(Text))
)


class Work(NamedTuple):
    event: Event
    handlers: Sequence[Handler] = ()
    payload: Message | None = None


class Consumer:
    """A service's handlers. They run inside the transaction that marks the event as seen, so they make no remote
    call: they record what is to be done, and wake a loop with `tx.after_commit`."""

    def __init__(self, db: Database, name: str) -> None:
        self._name = name
        self._db = db
        self._handlers: dict[str, tuple[type[Message], list[tuple[Handler, Callable[[Any], bool]]]]] = {}
        self._on_all: BatchHandler | None = None

    def on[M: Message](
        self,
        kind: type[M],
        handler: Callable[[Transaction, Event, M], Awaitable[None]],
        when: Callable[[M], bool] = lambda _: True,
    ) -> None:
        """An event that has no handler, or that `when` turns down, costs no database work."""
        self._handlers.setdefault(kind.DESCRIPTOR.full_name, (kind, []))[1].append((handler, when))

    def on_all(self, handler: BatchHandler) -> None:
        """Gets every new event, a batch at a time, before the handlers of single kinds."""
        self._on_all = handler

    async def handle(self, records: Sequence[bytes]) -> None:
        async with asyncio.timeout(STALL_SECONDS):
            try:
                await self.apply(records)
            except Unavailable:
                raise
            except Exception:
                for record in records:
                    await self._apply_or_park(record)

    async def apply(self, records: Sequence[bytes]) -> None:
        """Handles the events that are new in one transaction, or raises and handles none."""
        wanted = {work.event.id: work for work in map(self._work_for, records) if self._on_all or work.handlers}
        if not wanted:
            return
        async with self._db.transaction() as tx:
            unseen = set(await tx.values(_FIRST_SIGHT, ids=list(wanted), now=tx.now))
            if fresh := [work for event_id, work in wanted.items() if event_id in unseen]:
                await self._do(tx, fresh)
                lag = tx.now - moment(fresh[0].event.time)
                metrics.CONSUMER_LAG.record(lag.total_seconds(), consumer=self._name)

    async def replay(self, tx: Transaction, record: bytes) -> None:
        """Handles a parked event, as the system, whoever asked for it."""
        asking = current_call.set(BACKGROUND)
        try:
            await self._do(tx, [self._work_for(record)])
        finally:
            current_call.reset(asking)

    def _work_for(self, record: bytes) -> Work:
        event = Event.FromString(record)
        if found := self._handlers.get(event.payload.TypeName()):
            kind, handlers = found
            payload = kind.FromString(event.payload.value)
            return Work(event, [handler for handler, when in handlers if when(payload)], payload)
        return Work(event)

    async def _do(self, tx: Transaction, batch: Sequence[Work]) -> None:
        if self._on_all:
            await self._on_all(tx, [work.event for work in batch])
        for event, handlers, payload in batch:
            if handlers and payload is not None:
                name = f"consume {payload.DESCRIPTOR.name}"
                with inner_span(name, event.traceparent, consumer=self._name, task_id=event.task_id):
                    # What the handler stores for later then continues the trace from here.
                    event.traceparent = traceparent() or event.traceparent
                    for handle in handlers:
                        await handle(tx, event, payload)

    async def _apply_or_park(self, record: bytes) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return await self.apply([record])
            except Unavailable:
                raise
            except Exception as error:
                if attempt == ATTEMPTS or isinstance(error, DecodeError):
                    return await self._park(record, error)
        return None

    async def _park(self, record: bytes, error: Exception) -> None:
        async with self._db.transaction() as tx:
            # It counts as seen, so that another delivery neither parks it twice nor brings back a discarded one.
            if await tx.values(_FIRST_SIGHT, ids=[_id_of(record)], now=tx.now):
                log.error("The %s service cannot handle an event, and parks it.", self._name, exc_info=error)
                cause = clip(captured(repr(error)), 1000)
                await tx.execute(insert(parked_events), event=record, error=cause, parked_at=tx.now)
                metrics.PARKED.add(consumer=self._name)


def _id_of(record: bytes) -> str:
    try:
        return str(UUID(Event.FromString(record).id))
    except DecodeError, ValueError:
        return str(UUID(bytes=sha256(record).digest()[:16]))
