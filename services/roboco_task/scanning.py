"""What each agent can do now, best first. `scan` and the orchestrator's dispatch get the same answer."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy import text

from roboco.task.v1 import task_pb2 as pb
from roboco.task.v1 import task_service_pb2 as rpc
from roboco_common import lifecycle as lc
from roboco_common.company import Agent, Role
from roboco_common.identity import Caller
from roboco_task.store import Store
from roboco_task.workspaces import acting

SCANNED, OFFERED = 10, 5

_TURNS = text("""
    SELECT wanted.agent, wanted.actor, found.basic, found.rank, found.number
    FROM unnest(CAST(:agents AS text[]), CAST(:actors AS text[])) AS wanted (agent, actor), LATERAL (
        SELECT basic, rank, number FROM tasks
        WHERE next_actor = wanted.actor
            AND (wanted.actor = wanted.agent OR allowed_agents IS NULL OR wanted.agent = ANY(allowed_agents))
        ORDER BY rank, number LIMIT :most
    ) AS found
    UNION ALL
    SELECT assigned_to, NULL, basic, 0, 0 FROM tasks WHERE uses_slot AND assigned_to = ANY(CAST(:agents AS text[]))
    ORDER BY 4, 5
""")


@dataclass
class Desk:
    """One agent's tasks, each list in rank order."""

    active: pb.Task | None = None
    own: list[pb.Task] = field(default_factory=list)
    available: list[pb.Task] = field(default_factory=list)

    @property
    def paused(self) -> list[pb.Task]:
        return [task for task in self.own if task.status == lc.PAUSED]

    def doable(self) -> list[pb.Task]:
        if self.active:
            # Only a P0 that is meant for this agent takes its slot away.
            urgent = [task for task in self.own if task.priority == pb.PRIORITY_P0 != self.active.priority]
            return [*urgent, self.active] if self.active.turn.actor else []
        bar = min((task.priority for task in self.paused), default=pb.PRIORITY_P3 + 1)
        allowed = [task for task in self.own + self.available if task.status != lc.PENDING or task.priority < bar]
        if self.paused:
            return sorted(allowed, key=lambda task: (task.priority, task.status != lc.PAUSED))
        return sorted(allowed, key=lambda task: task.priority != pb.PRIORITY_P0)


class Scanning:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def scan_tasks(self, request: rpc.ScanTasksRequest, caller: Caller) -> rpc.ScanTasksResponse:
        agent = acting(caller, request.agent, self._store.company)
        desk = (await self._desks([agent], SCANNED))[agent.slug]
        return rpc.ScanTasksResponse(
            paused_tasks=desk.paused,
            assigned_tasks=[task for task in desk.own if task.status != lc.PAUSED],
            available_tasks=desk.available,
            next=next(iter(desk.doable()), None),
            active=desk.active,
        )

    async def list_turns(self, request: rpc.ListTurnsRequest, caller: Caller) -> rpc.ListTurnsResponse:
        desks = await self._desks(self._store.company.agents.values(), OFFERED)
        return rpc.ListTurnsResponse(
            agents=[
                rpc.AgentTurns(agent=slug, tasks=doable[:OFFERED], active=desks[slug].active)
                for slug in self._store.company.agents
                if (doable := desks[slug].doable())
            ]
        )

    async def _desks(self, agents: Iterable[Agent | Caller], most: int) -> defaultdict[str, Desk]:
        wanted = []
        for agent in agents:
            wanted.append((agent.slug, agent.slug))
            if agent.role == Role.DEVELOPER and agent.cell:
                wanted.append((agent.slug, lc.developers_of(agent.cell)))
        slugs, actors = zip(*wanted, strict=True)
        desks: defaultdict[str, Desk] = defaultdict(Desk)
        for slug, actor, stored, *_ in await self._store.db.rows(_TURNS, agents=slugs, actors=actors, most=most):
            desk, task = desks[slug], pb.Task.FromString(stored)
            if actor is None:
                desk.active = task
            else:
                (desk.own if actor == slug else desk.available).append(task)
        return desks
