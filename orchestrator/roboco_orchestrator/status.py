"""What the agents are doing, and what they have done."""

from collections.abc import Sequence

from sqlalchemy import func, select

from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco.orchestrator.v1 import run_pb2
from roboco_common.database import Queries
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.statements import AnyRow
from roboco_common.tracing import trace_url
from roboco_orchestrator import holds
from roboco_orchestrator.budgets import Budgets
from roboco_orchestrator.dispatch import used_by_people
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import LIVE, run_message
from roboco_orchestrator.tables import runs, spending, waits, wakes
from roboco_orchestrator.wakes import wait_message, wake_message


class Status:
    def __init__(self, office: Office, budgets: Budgets) -> None:
        self._office = office
        self._budgets = budgets
        self._db = office.db

    async def get_status(self, request: pb.GetStatusRequest, caller: Caller) -> pb.GetStatusResponse:
        return await self.now(self._db)

    async def now(self, db: Queries) -> pb.GetStatusResponse:
        held, settings = await holds.current(db), self._office.settings
        company = {hold.kind: hold for hold in held if hold.agent == holds.COMPANY}
        breaker = run_pb2.BREAKER_STATE_CLOSED
        if tripped := company.get(run_pb2.HOLD_KIND_BREAKER):
            cooled = tripped.retry_at <= self._office.clock.now()
            breaker = run_pb2.BREAKER_STATE_HALF_OPEN if cooled else run_pb2.BREAKER_STATE_OPEN
        return pb.GetStatusResponse(
            agents=await self._agents(db, held),
            holds=map(holds.hold_message, held),
            paused=run_pb2.HOLD_KIND_PAUSED in company,
            breaker=breaker,
            today=(await self._budgets.of_day(db)).message(),
            max_running_agents=settings.max_running_agents,
            spawns_agents=settings.spawn_agents,
        )

    async def _agents(self, db: Queries, held: Sequence[AnyRow]) -> list[run_pb2.Agent]:
        company = self._office.company
        live = {run.agent: run for run in await db.rows(select(runs).where(LIVE))}
        waiting = {wait.agent: wait for wait in await db.rows(select(waits).order_by(waits.c.started_at))}
        people = await used_by_people(self._office, db)
        spent = await db.rows(
            select(runs.c.agent, func.sum(spending.c.cost_usd))
            .join_from(spending, runs, runs.c.number == spending.c.run)
            .where(spending.c.day == self._office.today())
            .group_by(runs.c.agent)
        )
        costs = {row[0]: row[1] for row in spent}
        agents = []
        for slug, agent in company.agents.items():
            run, wait = live.get(slug), waiting.get(slug)
            resting = run_pb2.AGENT_STATE_WAITING_LONG if wait else run_pb2.AGENT_STATE_OFFLINE
            agents.append(
                run_pb2.Agent(
                    slug=slug,
                    state=run.state if run else resting,
                    name=agent.name,
                    role=agent.role,
                    team=agent.team,
                    model=company.model_of(slug),
                    run=run_message(run) if run else None,
                    wait=wait_message(wait) if wait else None,
                    paused=any(hold.agent == slug for hold in held),
                    in_use_by_person=slug in people,
                    cost_today_usd=costs.get(slug, 0),
                )
            )
        return agents

    async def list_runs(self, request: pb.ListRunsRequest, caller: Caller) -> pb.ListRunsResponse:
        page = Page.of(request)
        query = select(runs).where(runs.c.number < page.before).order_by(runs.c.number.desc()).limit(page.limit)
        if request.agent:
            query = query.where(runs.c.agent == request.agent)
        if request.task_id:
            query = query.where(runs.c.task_id == request.task_id)
        found = await self._db.rows(query.where(LIVE) if request.live_only else query)
        rows, next_page = page.cut(found, lambda run: run.number)
        response = pb.ListRunsResponse(runs=map(run_message, rows), next_page_token=next_page)
        for run in response.runs:
            run.trace_url = trace_url(self._office.settings, run.trace_id)
        return response

    async def list_wakes(self, request: pb.ListWakesRequest, caller: Caller) -> pb.ListWakesResponse:
        page = Page.of(request)
        query = select(wakes).where(wakes.c.agent == request.agent, wakes.c.number < page.before)
        found = await self._db.rows(query.order_by(wakes.c.number.desc()).limit(page.limit))
        rows, next_page = page.cut(found, lambda wake: wake.number, lambda wake: len(wake.text.encode()))
        return pb.ListWakesResponse(wakes=map(wake_message, rows), next_page_token=next_page)
