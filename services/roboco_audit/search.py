"""Reading the trail: searching it, following it and verifying it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError
from sqlalchemy import Select, select

from roboco.audit.v1 import audit_service_pb2 as pb
from roboco.audit.v1.audit_pb2 import TrailEntry
from roboco.events.v1.event_pb2 import Event
from roboco_audit.flags import Flags
from roboco_audit.rules import Finding
from roboco_audit.summaries import kinds, summary_of
from roboco_audit.tables import flags, trail
from roboco_audit.trail import Trail, last_position
from roboco_common.company import SYSTEM, plain_name, snake_name
from roboco_common.errors import Invalid, did_you_mean
from roboco_common.identity import Caller
from roboco_common.paging import LARGEST_SIZE, Page
from roboco_common.protodata import moment, snake_case, timestamp
from roboco_common.refusals import STRANGER
from roboco_common.service import Service
from roboco_common.statements import AnyRow
from roboco_common.tracing import trace_id

HEARTBEAT_SECONDS = 15.0
# Only what another replica recorded needs this poll.
POLL_SECONDS = 1.0
# Entries that follow within this time are sent together.
LINGER_SECONDS = 0.05


class Search:
    def __init__(self, service: Service, sealed: Trail, flagging: Flags) -> None:
        self._db = service.db
        self._company = service.process.company
        self._trail = sealed
        self._flags = flagging
        self._grown = asyncio.Event()

    def announce(self) -> None:
        self._grown.set()
        self._grown = asyncio.Event()

    async def search_trail(self, request: pb.SearchTrailRequest, _: Caller) -> pb.SearchTrailResponse:
        page = Page.of(request)
        query = _entries(request.task_id, request.kinds).where(trail.c.position < page.before)
        if actor := plain_name(request.agent):
            known = actor in (SYSTEM, STRANGER, *self._company.everyone)
            # Someone who has left the roster is still in the trail.
            if not known and not await self._db.row(select(trail.c.actor).where(trail.c.actor == actor).limit(1)):
                self._company.member(actor)
            query = query.where(trail.c.actor == actor)
        if request.run_id:
            query = query.where(trail.c.run_id == request.run_id.upper())
        if request.HasField("start_time"):
            query = query.where(trail.c.time >= moment(request.start_time))
        if request.HasField("end_time"):
            query = query.where(trail.c.time < moment(request.end_time))
        rows, token = _cut(page, await self._db.rows(query.order_by(trail.c.position.desc()).limit(page.limit)))
        return pb.SearchTrailResponse(
            entries=[_entry(row, request.with_payloads) for row in rows], next_page_token=token
        )

    async def watch_trail(self, request: pb.WatchTrailRequest, _: Caller) -> AsyncIterator[pb.WatchTrailResponse]:
        query, page = _entries(request.task_id, request.kinds), Page(LARGEST_SIZE, None)
        position = await last_position(self._db)
        if request.HasField("after_position"):
            position = min(position, request.after_position)
        yield pb.WatchTrailResponse(position=position)
        sent_at = time.monotonic()
        while True:
            grown, more = self._grown, ""
            rows: Iterable[AnyRow] = ()
            if (end := await last_position(self._db)) > position:
                between = query.where(trail.c.position > position, trail.c.position <= end)
                rows, more = _cut(page, await self._db.rows(between.order_by("position").limit(page.limit)))
                position = int(more or end)
            if rows or time.monotonic() > sent_at + HEARTBEAT_SECONDS - POLL_SECONDS:
                entries = [_entry(row, request.with_payloads) for row in rows]
                yield pb.WatchTrailResponse(entries=entries, position=position)
                sent_at = time.monotonic()
            if not more:
                await asyncio.sleep(LINGER_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(grown.wait(), POLL_SECONDS)

    async def verify_trail(self, request: pb.VerifyTrailRequest, _: Caller) -> pb.VerifyTrailResponse:
        return await self._trail.verify(self._db, request.anchor)

    async def flag_tampering(self) -> None:
        """A broken chain stays broken, so each break is flagged only once."""
        if (result := await self._trail.verify(self._db)).intact:
            return
        subject = f"entry {result.first_bad_position}"
        async with self._db.transaction() as tx:
            if not await tx.row(select(flags.c.id).filter_by(rule="trail_tampered", subject=subject).limit(1)):
                description = f"The trail was changed outside RoboCo. {result.problem}"
                await self._flags.record(tx, Finding("trail_tampered", subject, description, [result.problem]))


def _entries(task_id: str, typed_kinds: Iterable[str]) -> Select[*tuple[Any, ...]]:
    query = select(trail).where(trail.c.task_id == task_id) if task_id else select(trail)
    wanted = [_kind(typed) for typed in typed_kinds]
    return query.where(trail.c.kind.in_(wanted)) if wanted else query


def _kind(typed: str) -> str:
    for name in kinds():
        if name.lower() == snake_name(typed).replace("_", ""):
            return name
    nearest = did_you_mean(snake_case(typed), map(snake_case, kinds()))
    raise Invalid("INVALID_ARGUMENT", f"{typed!r} is no kind of event. {nearest}")


def _cut(page: Page, rows: Any) -> tuple[Iterable[AnyRow], str]:
    return page.cut(rows, lambda row: row.position, lambda row: len(row.event))


def _entry(row: AnyRow, with_payload: bool) -> TrailEntry:
    event = Event()
    with suppress(DecodeError):
        event = Event.FromString(row.event)
    return TrailEntry(
        position=row.position,
        event_id=event.id,
        time=timestamp(row.time),
        kind=row.kind,
        actor=row.actor,
        task_id=row.task_id,
        run_id=row.run_id,
        trace_id=trace_id(event.traceparent),
        summary=summary_of(event),
        payload=event.payload if with_payload else None,
    )
