"""The org chart, the services' health, and each agent with its transcript."""

from collections.abc import AsyncGenerator

from fastapi import APIRouter, Response

from roboco.admin.v1.admin_pb2 import ListParkedEventsRequest
from roboco.orchestrator.v1.orchestrator_pb2 import GetTranscriptRequest, ListRunsRequest, ListWakesRequest
from roboco_common.errors import NotFound, did_you_mean
from roboco_common.health import health_of
from roboco_common.home import SERVICES
from roboco_gateway.visit import Visiting

NEWEST_ENTRIES = 50
FOLLOW_SECONDS = 15

router = APIRouter()


@router.get("/company")
async def company(visit: Visiting) -> Response:
    health = await health_of(visit.services.clients, SERVICES)
    visit.outages |= {service.problem for service in health if not service.healthy and not service.loops}
    parked = await visit.ask_around(
        *(ListParkedEventsRequest(service=each.service, page_size=10) for each in health if each.parked_events)
    )
    return await visit.page("company.html", health=health, parked=[*reply.parked_events for reply in parked])


@router.get("/runs")
async def runs(visit: Visiting) -> Response:
    return await visit.page("runs.html", runs=await visit.ask(visit.from_query(ListRunsRequest)))


@router.get("/agents/{slug}")
async def agent(visit: Visiting, slug: str) -> Response:
    """Shows the end of the latest run, or of `run_id`. With `after`, the entries that follow that one."""
    agents = visit.process.company.agents
    if slug not in agents:
        raise NotFound("UNKNOWN_AGENT", f"No agent is called {slug[:60]!r}. {did_you_mean(slug, agents)}")
    listed, wakes = await visit.ask_around(
        ListRunsRequest(agent=slug, page_size=10), ListWakesRequest(agent=slug, page_size=5)
    )
    request = visit.from_query(
        GetTranscriptRequest, agent=slug, after=visit.query.get("after", -NEWEST_ENTRIES), wait_seconds=0
    )
    transcript = await visit.ask(request) if listed.runs else None
    return await visit.page("agent.html", slug=slug, runs=listed.runs, wakes=wakes.wakes, transcript=transcript)


@router.get("/runs/{run_id}/follow")
async def follow(visit: Visiting, run_id: str) -> Response:
    """A run's entries past `after`, as HTML in server-sent events, until the run ends."""
    request = visit.from_query(GetTranscriptRequest, run_id=run_id, wait_seconds=0)

    async def entries() -> AsyncGenerator[str]:
        while True:
            read = await visit.ask(request)
            yield visit.html("transcript.html", entries=read.entries)
            if read.finished:
                return
            request.after = read.entries[-1].number if read.entries else max(request.after, 0)
            request.wait_seconds = FOLLOW_SECONDS

    return await visit.streams.respond(entries())
