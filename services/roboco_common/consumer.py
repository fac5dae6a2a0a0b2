"""Handles each event once, however often it is delivered. One that cannot be handled is parked, and blocks nothing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from sqlalchemy import DateTime, Uuid, bindparam, func, select
from sqlalchemy.dialects.postgresql import ARRAY, insert

from roboco.events.v1.event_pb2 import Event
from roboco_common.database import Database, Transaction
from roboco_common.errors import Unavailable
from roboco_common.loops import STALL_SECONDS
from roboco_common.redaction import captured, clip
from roboco_common.schema import parked_events, seen_events
from roboco_common.tracing import span

log = logging.getLogger(__name__)

ATTEMPTS = 3

M = TypeVar("M", bound=Message)
BatchHandler = Callable[[Transaction, Sequence[Event]], Awaitable[None]]

_FIRST_SIGHT = (
    insert(seen_events)
    .from_select(
        ["id", "seen_at"],
        select(
            func.unnest(bindparam("ids", type_=ARRAY(Uuid(as_uuid=False)))), bindparam("now", type_=DateTime(True))
        ),
    )
    .on_conflict_do_nothing()
    .returning(seen_events.c.id)
)


class Consumer:
    """A service's handlers. They run inside the transaction that marks the event as seen, so they make no remote
    call: they record what is to be done, and wake a loop with `tx.after_commit`."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._handlers: dict[str, tuple[type[Message], Callable[..., Awaitable[None]], Callable[[Any], bool]]] = {}
        self._on_all: BatchHandler | None = None

    def on(
        self,
        kind: type[M],
        handler: Callable[[Transaction, Event, M], Awaitable[None]],
        when: Callable[[M], bool] = lambda _: True,
    ) -> None:
        """An event that has no handler, or that `when` turns down, costs no database work."""
        self._handlers[kind.DESCRIPTOR.full_name] = (kind, handler, when)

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
        events: dict[str, Event] = {}
        work: dict[str, tuple[Callable[..., Awaitable[None]], Message]] = {}
        for event in map(Event.FromString, records):
            if found := self._handlers.get(event.payload.TypeName()):
                kind, handler, when = found
                if when(payload := kind.FromString(event.payload.value)):
                    work[event.id] = (handler, payload)
            if self._on_all or event.id in work:
                events[event.id] = event
        if not events:
            return
        async with self._db.transaction() as tx:
            unseen = set(await tx.values(_FIRST_SIGHT, ids=list(events), now=tx.now))
            fresh = [event for event in events.values() if event.id in unseen]
            if self._on_all and fresh:
                await self._on_all(tx, fresh)
            for event in fresh:
                if event.id in work:
                    handler, payload = work[event.id]
                    with span(f"consume {payload.DESCRIPTOR.name}", event.traceparent, task_id=event.task_id):
                        await handler(tx, event, payload)

    async def _apply_or_park(self, record: bytes) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return await self.apply([record])
            except Unavailable:
                raise
            except Exception as error:
                if attempt == ATTEMPTS or isinstance(error, DecodeError):
                    log.error("An event cannot be handled, and is parked.", exc_info=error)
                    async with self._db.transaction() as tx:
                        cause = clip(captured(repr(error)), 1000)
                        await tx.execute(insert(parked_events), event=record, error=cause, parked_at=tx.now)
                    return None
        return None
