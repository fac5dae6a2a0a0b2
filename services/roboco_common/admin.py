"""The admin API, which every gRPC server offers for the services that it holds."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from google.protobuf.message import DecodeError
from sqlalchemy import bindparam, delete, func, select, update

from roboco.admin.v1 import admin_pb2 as pb
from roboco.events.v1.event_pb2 import Event
from roboco_common.bus import topic_of
from roboco_common.calls import current_call
from roboco_common.database import Transaction
from roboco_common.errors import NotFound, Refused, Unavailable, did_you_mean
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import timestamp
from roboco_common.redaction import captured, clip
from roboco_common.schema import answers, outbox, parked_events
from roboco_common.statements import AnyRow
lazy from roboco_common.service import Service

PROBE_SECONDS = 4.0

_COUNTS = select(*(select(func.count()).select_from(table).scalar_subquery() for table in (outbox, parked_events)))
_ONE = parked_events.c.id == bindparam("number")


class NotParked(NotFound):
    pass


class Admin:
    def __init__(self, services: Mapping[str, Service]) -> None:
        self._services = services

    async def get_service_health(
        self, request: pb.GetServiceHealthRequest, _: Caller
    ) -> pb.GetServiceHealthResponse:
        services = [self._service(request.service)] if request.service else self._services.values()
        return pb.GetServiceHealthResponse(services=await asyncio.gather(*map(_health_of, services)))

    async def list_parked_events(
        self, request: pb.ListParkedEventsRequest, _: Caller
    ) -> pb.ListParkedEventsResponse:
        service, page = self._service(request.service), Page.of(request)
        query = select(parked_events).where(parked_events.c.id > page.after).order_by("id").limit(page.limit)
        rows, token = page.cut(await service.db.rows(query), lambda row: row.id)
        return pb.ListParkedEventsResponse(
            parked_events=[_parked_event(service.name, row) for row in rows], next_page_token=token
        )

    async def replay_parked_event(
        self, request: pb.ReplayParkedEventRequest, _: Caller
    ) -> pb.ReplayParkedEventResponse:
        service = self._service(request.service)
        try:
            async with service.db.transaction() as tx:
                if (record := await _take(tx, service.name, request.id)) is not None:
                    await service.consumer.replay(tx, record)
                    tx.answer(pb.ReplayParkedEventResponse())
        except Unavailable, NotParked:
            raise
        except Exception as error:
            cause = clip(captured(repr(error)), 1000)
            await service.db.execute(update(parked_events).where(_ONE).values(error=cause), number=request.id)
            raise Refused("STILL_FAILING", f"The event stays parked: {cause}") from None
        return pb.ReplayParkedEventResponse()

    async def discard_parked_event(
        self, request: pb.DiscardParkedEventRequest, _: Caller
    ) -> pb.DiscardParkedEventResponse:
        service = self._service(request.service)
        async with service.db.transaction() as tx:
            if await _take(tx, service.name, request.id) is not None:
                tx.answer(pb.DiscardParkedEventResponse())
        return pb.DiscardParkedEventResponse()

    def _service(self, name: str) -> Service:
        if service := self._services.get(name.lower()):
            return service
        raise NotFound("UNKNOWN_SERVICE", f"This server has no {name}. {did_you_mean(name, self._services)}")


async def _health_of(service: Service) -> pb.ServiceHealth:
    health = pb.ServiceHealth(service=service.name)
    for loop in service.loops:
        health.loops.add(
            name=loop.name,
            healthy=loop.healthy,
            restarts=loop.restarts,
            last_error=loop.last_error,
            last_error_time=timestamp(loop.last_error_time),
        )
    problems = [f"{loop.name} fails: {loop.last_error}" for loop in service.loops if not loop.healthy]
    asking = "Postgres"
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            [(health.outbox_backlog, health.parked_events)] = await service.db.rows(_COUNTS)
            asking = "The event bus"
            if service.topics:
                health.consumer_lag = await service.bus.lag(topic_of(service.name), service.topics)
    except Unavailable, TimeoutError:
        problems.insert(0, f"{asking} does not answer.")
    health.healthy, health.problem = not problems, " ".join(problems)
    return health


def _parked_event(service: str, row: AnyRow) -> pb.ParkedEvent:
    event = Event()
    with suppress(DecodeError):
        event = Event.FromString(row.event)
    return pb.ParkedEvent(
        id=row.id,
        service=service,
        kind=event.payload.TypeName().rpartition(".")[2],
        event_id=event.id,
        task_id=event.task_id,
        error=row.error,
        park_time=timestamp(row.parked_at),
    )


async def _take(tx: Transaction, service: str, number: int) -> bytes | None:
    """Takes a record out of the parked ones. None: this call is a retry, and did so the first time."""
    record: bytes | None = await tx.value(
        delete(parked_events).where(_ONE).returning(parked_events.c.event), number=number
    )
    # The interceptor cannot look for the earlier answer: it knows only one of the server's schemas.
    if record is None and not await tx.row(
        select(answers).where(answers.c.request_key == current_call.get().request_key)
    ):
        raise NotParked("NOT_PARKED", f"The {service} service has no parked event {number}. See ListParkedEvents.")
    return record
