"""A company whose agents really run: the real Claude Code binary in the sandbox, on a scripted model."""

import asyncio
import inspect
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import psutil

from roboco.events.v1.orchestrator_events_pb2 import AlertRaised
from roboco.orchestrator.v1 import run_pb2
from roboco_bootstrap.scripted.company import company as whole_company
from roboco_bootstrap.scripted.scenes import Scene, play
from roboco_common.home import SERVICES
from roboco_common.protodata import enum_label
from tests.support.company import eventually

# The audit service would start the auditor whenever a test lets time pass.
EVERYTHING = (*SERVICES, "mcp")
UNAUDITED = tuple(name for name in EVERYTHING if name != "audit")
SETTINGS = {"spawn_agents": True, "run_schedules": False, "model_retries": 0, "min_free_disk_mb": 0}


class Cast:
    """A script. `parts` maps the start of an agent's slug to its part, and the rest play the scripted company."""

    def __init__(self, parts=None):
        self.parts = dict(parts or {})
        # Sees each request first, and may wait, or answer in the part's place.
        self.before = lambda request: None

    async def __call__(self, request):
        answer = self.before(request)
        if answer := await answer if inspect.isawaitable(answer) else answer:
            return answer
        agent = Scene.of(request).agent
        return play(
            next((part for name, part in self.parts.items() if agent.startswith(name)), whole_company), request
        )


def agents_under(pid=None):
    """The live Claude Code processes that descend from a process, or from this one, parents first."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name() == "claude" and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def outcome(run):
    return enum_label(run_pb2.Outcome, run.outcome)


class Firm:
    """All of a `Team`, and what its agents have done."""

    def __init__(self, team, model):
        self._team, self.model, self.cast = team, model, model.script

    def __getattr__(self, name):
        return getattr(self._team, name)

    def scenes(self, agent=""):
        return [scene for scene in map(Scene.of, self.model.requests) if scene.agent.startswith(agent)]

    async def runs(self, **filters):
        return list(reversed((await self.ceo.ListRuns(page_size=200, **filters)).runs))

    async def story(self, **filters):
        return [(run.agent, outcome(run)) for run in await self.runs(**filters)]

    async def state(self, slug):
        [agent] = [agent for agent in (await self.ceo.GetStatus()).agents if agent.slug == slug]
        return enum_label(run_pb2.AgentState, agent.state)

    async def until_state(self, slug, state):
        async def reached():
            return await self.state(slug) == state

        await eventually(reached)

    async def holds(self):
        return {enum_label(run_pb2.HoldKind, hold.kind): hold for hold in (await self.ceo.GetStatus()).holds}

    async def alerts(self, kind):
        return [alert for _, alert in await self.company.events(AlertRaised) if alert.kind == kind]

    async def inbox(self, words):
        """Waits for the CEO's inbox to mention these words, and returns the items that do."""

        async def found():
            return [item for item in (await self.ceo.ListInbox()).items if words in item.subject + item.content]

        return await eventually(found)

    async def file_in_checkout(self, task_id, name):
        """Waits for the author to create this file."""
        task = await self.until(task_id, lambda task: task.workspace)
        path = Path(task.workspace, name)
        await eventually(path.exists)
        return path

    async def rest(self):
        """Returns once no run is live, and a whole round of events and dispatch has started none."""

        async def snapshot():
            return await self.company.sql("SELECT count(*), bool_and(settled) FROM orchestrator.runs")

        async def at_rest():
            before = await snapshot()
            if before[0][1] is False:
                return False
            await eventually(self._has_caught_up)
            for name in ("pruning", "schedules", "dispatch"):
                await self._step(name)
            return before == await snapshot()

        await eventually(at_rest, seconds=120)

    async def skip(self, down=False, **time):
        """Lets time pass, with the company running or `down`."""
        if down:
            await self.company.stop()
        self.company.clock.advance(timedelta(**time))
        if down:
            await self.company.start()
        await self._step("identity")
        self._team.ceo = self.company.ceo
        await self.rest()

    async def _has_caught_up(self):
        for name in ("task", "messaging", "notification", "orchestrator"):
            [service] = (await self.ceo.GetServiceHealth(service=name)).services
            if service.outbox_backlog or service.consumer_lag:
                return False
        return True

    async def _step(self, name):
        loops = [loop for loop in self.company.service("orchestrator").loops if loop.name.endswith(name)]
        # Twice, as the first step may have been under way already.
        for loop in loops * 2:
            loop.healthy = False
            loop.wake()
            while not loop.healthy:
                await asyncio.sleep(0.005)
