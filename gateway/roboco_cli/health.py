"""The health of each service, and the events that one could not handle."""

from collections.abc import Sequence
from typing import Annotated

import typer

from roboco.admin.v1 import admin_pb2 as pb
from roboco.admin.v1.admin_pb2_grpc import AdminServiceStub
from roboco_cli.connection import call, clients, pages
from roboco_cli.options import Json, Number, Watch
from roboco_cli.output import Part, page, present, report, section, state, table
from roboco_common.errors import Invalid, Refused, did_you_mean
from roboco_common.health import health_of
from roboco_common.home import SERVICES

ServiceName = Annotated[str, typer.Argument(metavar="SERVICE", autocompletion=lambda: SERVICES)]


def _draw(services: Sequence[pb.ServiceHealth]) -> Part:
    rows = (
        (
            s.service,
            state("serving" if s.healthy else "down"),
            s.outbox_backlog,
            s.consumer_lag,
            s.parked_events,
            s.problem,
        )
        for s in services
    )
    troubled = [loop for service in services for loop in service.loops if loop.restarts or not loop.healthy]
    loops = (
        (t.name, state("running" if t.healthy else "down"), t.restarts, t.last_error_time, t.last_error)
        for t in troubled
    )
    return page(
        table(("service", "state", "outbox>", "lag>", "parked>", "problem*"), rows),
        section("Loops that have failed", table(("loop", "state", "restarts>", "when", "error*"), loops)),
    )


async def list_services(as_json: Json = False, watch: Watch = False) -> None:
    """Show each service with its outbox, consumer and loops. If one is not healthy, the exit code is 1."""
    services = await present(lambda: health_of(clients(), SERVICES), _draw, as_json, watch)
    if unwell := [service.service for service in services if not service.healthy]:
        raise Refused("NOT_HEALTHY", f"Not healthy: {', '.join(unwell)}. `roboco doctor` looks for the cause.")


async def parked(as_json: Json = False) -> None:
    """List the events that a service could not handle."""
    method = call(AdminServiceStub).ListParkedEvents
    events = [
        e
        for name in SERVICES
        for e in await pages(method, pb.ListParkedEventsRequest(service=name), "parked_events")
    ]
    rows = ((e.service, e.id, e.kind, e.task_id, e.park_time, e.error) for e in events)
    report(
        events, as_json, table(("service", "id>", "kind", "task", "when", "error*"), rows, "No event is parked.")
    )


def _service(typed: str) -> str:
    if (name := typed.strip().lower()) not in SERVICES:
        raise Invalid("UNKNOWN_SERVICE", f"{typed[:60]!r} is no service. {did_you_mean(name, SERVICES)}")
    return name


async def replay(service: ServiceName, number: Number, as_json: Json = False) -> None:
    """Have a service handle a parked event now."""
    await call(AdminServiceStub).ReplayParkedEvent(
        pb.ReplayParkedEventRequest(service=_service(service), id=number)
    )
    report({"id": number}, as_json, f"Event {number} is handled.")


async def discard(service: ServiceName, number: Number, as_json: Json = False) -> None:
    """Give a parked event up."""
    await call(AdminServiceStub).DiscardParkedEvent(
        pb.DiscardParkedEventRequest(service=_service(service), id=number)
    )
    report({"id": number}, as_json, f"Event {number} is discarded.")
