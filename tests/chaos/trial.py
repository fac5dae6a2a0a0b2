"""One trial: a real company works through tasks while its processes suffer, and is then checked.

The agents are real Claude Code processes, and the model is scripted. The seed fixes the faults and their order.
"""

import asyncio
import math
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

import asyncpg
import psutil

from roboco.orchestrator.v1.run_pb2 import Outcome
from roboco.project.v1.project_pb2 import Project
from roboco_bootstrap.database import ADMIN
from roboco_bootstrap.host import COMPONENTS
from roboco_bootstrap.resident import PROCESSES
from roboco_bootstrap.scripted.scenes import Scene, play
from roboco_bootstrap.scripted.server import ScriptedModel
from roboco_common.errors import Refused
from roboco_common.health import components_down
from roboco_common.lifecycle import COMPLETED, status_label
from roboco_common.protodata import enum_label
from tests.chaos import agents, checks
from tests.chaos.clients import Clients
from tests.chaos.faults import AGENT, EVERYTHING, Census, inflict, schedule
from tests.support.company import eventually
from tests.support.running import Roboco, alive
from tests.support.team import repository

COMPOSE = Path(__file__).parents[2] / "deploy" / "compose.yaml"
COMMANDS = {"postgres": ("roboco", "up"), "kafka": ("python", "-m", "roboco_bootstrap.stack", COMPOSE)}
VICTIMS = {
    "postgres": [*(names[0] for names in PROCESSES.values()), "postgres", AGENT],
    "kafka": [*COMPONENTS, "postgres", "kafka", AGENT],
}
SETTINGS = {
    "run_schedules": False,
    "min_free_disk_mb": 1,
    "run_lease_seconds": 2,
    # So many killed agents would rightly stop the company for minutes at a time.
    "breaker_failures": 1000,
    "failures_to_pause": 1000,
}
TURNS_OF_A_TASK = 4
OPEN_AT_ONCE = 10
# For the tasks that are open after the last fault.
RECOVERY_SECONDS = 240


@dataclass(frozen=True)
class Plan:
    bus: str
    tasks: int
    faults: int
    seed: int
    # After this the faults and the filing stop, and the shortfall is a violation.
    seconds: float
    longest_freeze: float


class Trial:
    def __init__(self, plan, folder):
        self.plan, self.folder = plan, folder
        self.began = time.monotonic()
        self.inflicted, self.filed, self.completed, self.rescues = [], [], set(), []
        self._turns, self._ending = set(), set()
        self._wanted = plan.tasks
        self._up = AsyncExitStack()
        self._finished = asyncio.Event()

    async def run(self):
        """Returns the violations."""
        self.repo = await repository(self.folder / "sample", agents.FILES)
        async with ScriptedModel(self._answer).serving() as self.model, AsyncExitStack() as stack:
            self.roboco = Roboco(self.folder, self.model.environment, **SETTINGS)
            self.census = Census(self.roboco)
            stack.push_async_callback(self._up.aclose)
            await self._start()
            self.clients = Clients(self.roboco.home)
            stack.push_async_callback(self.clients.close)
            stack.callback(asyncio.create_task(self.census.keep()).cancel)
            violations = [*await self._work(), *await self._check()]
        with suppress(AssertionError):
            await eventually(lambda: not alive(self.census.living))
        return violations + [f"{process} is left." for process in alive(self.census.living)]

    def say(self, text):
        print(f"{time.monotonic() - self.began:6.0f} s  {len(self.completed):3} tasks done  {text}", flush=True)

    async def sql(self, query, *arguments):
        connection = await asyncpg.connect(self.roboco.home.database_url(ADMIN))
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()

    def _answer(self, request):
        self.model.requests.clear()
        scene = Scene.of(request)
        self._turns.add((scene.task_id, scene.agent.split("-")[:2][-1]))
        return play(agents.agent, request)

    async def _start(self, under=()):
        # Each start has a log of its own.
        self.roboco.log = self.folder / f"up-{len(self.inflicted):03}.log"
        await self._up.enter_async_context(self.roboco.up(command=[*under, *COMMANDS[self.plan.bus]]))

    async def _start_again(self):
        await self._up.aclose()
        await eventually(lambda: not alive(self.census.living))
        await self._start()

    async def _work(self):
        project = Project(slug="sample", git_url=str(self.repo), test_command=agents.TEST_COMMAND)
        await self.clients.call("CreateProject", project=project, wait_seconds=60)
        await self.clients.take_a_task()
        async with asyncio.TaskGroup() as group:
            for write in self.clients.writes():
                group.create_task(self._keep_writing(write))
            ceo = group.create_task(self._be_the_ceo())
            try:
                await asyncio.wait_for(self._torment(), self.plan.seconds)
            except TimeoutError:
                self._wanted = len(self.filed)
            with suppress(TimeoutError):
                await asyncio.wait_for(ceo, RECOVERY_SECONDS)
            self._finished.set()
        if len(self.inflicted) < self.plan.faults or len(self.filed) < self.plan.tasks:
            return [f"Time ran out after {len(self.inflicted)} faults and {len(self.filed)} tasks."]
        return []

    async def _keep_writing(self, write):
        while not self._finished.is_set():
            await write()
            await asyncio.sleep(0.5)

    async def _be_the_ceo(self):
        """Files the tasks, approves them, and sends on any that the ladder has stopped."""
        clients = self.clients
        while len(self.completed) < self._wanted:
            while len(self.filed) < min(self._wanted, len(self.completed) + OPEN_AT_ONCE):
                number = len(self.filed) + 1
                self.filed.append(
                    await clients.file(agents.title_of(number), team=("backend", "frontend")[number % 2])
                )
            tasks = await clients.everything("ListTasks", "tasks", open_only=True)
            self.completed = set(self.filed) - {task.id for task in tasks}
            for task in tasks:
                with suppress(Refused):
                    await self._decide(task)
            await asyncio.sleep(0.5)

    async def _decide(self, task):
        if (task.turn.actor, task.turn.action) == ("ceo", "approve"):
            await self.clients.write("approve", "ApproveTask", "notes", task_id=task.id)
        elif task.turn.action in ("unblock", "release"):
            await self.clients.call(f"{task.turn.action.title()}Task", task_id=task.id)
            self.rescues.append(task.blocker.reason)
            self.say(f"{task.id} was {status_label(task.status)}: {task.blocker.reason}")

    async def _torment(self):
        """Spreads the faults over the work. A freeze overlaps the faults that follow it."""
        plan, random = self.plan, Random(self.plan.seed)
        freezes = {}
        async with asyncio.TaskGroup() as group:
            for number, fault in enumerate(schedule(random, VICTIMS[plan.bus], plan.faults, plan.longest_freeze)):
                await self._until_due(number)
                await asyncio.sleep(random.random())
                for victim in list(freezes) if fault.victim == EVERYTHING else [fault.victim]:
                    if victim in freezes:
                        await freezes.pop(victim)
                if fault.kind == "freeze":
                    freezes[fault.victim] = group.create_task(self._inflict(fault))
                else:
                    await self._inflict(fault)

    async def _until_due(self, fault_number):
        due = 0.9 * TURNS_OF_A_TASK * self.plan.tasks * fault_number / self.plan.faults
        await eventually(lambda: len(self._turns) > due, seconds=math.inf)

    async def _inflict(self, fault):
        while not await inflict(fault, process := await self._find(fault.victim)):
            pass
        self.inflicted.append(fault)
        self.say(f"fault {len(self.inflicted)}: {fault.kind} {fault.victim}")
        if fault.victim == EVERYTHING:
            await asyncio.shield(self._start_again())
        elif fault.kind != "freeze":
            self._ending.add(process)

    async def _find(self, victim):
        if victim == EVERYTHING:
            self.census.agents()
            return psutil.Process(self.roboco.process.pid)
        while True:
            found = self.census.agents() if victim == AGENT else self.roboco.hosts_of(victim)
            if fresh := [process for process in found if process not in self._ending]:
                return min(fresh, key=psutil.Process.create_time)
            if victim == AGENT and len(self.completed) == self.plan.tasks:
                await self.clients.call("SpawnAgent", agent="be-pm")
            await asyncio.sleep(0.2)

    async def _check(self):
        async def all_serve():
            return not await components_down(self.clients.person().clients, self.roboco.endpoints)

        async def agents_have_left():
            return not await self.sql("SELECT FROM orchestrator.runs WHERE NOT settled")

        await eventually(all_serve, seconds=120)
        with suppress(AssertionError):
            await eventually(agents_have_left)
        tasks = await self.clients.everything("ListTasks", "tasks")
        self.completed = {task.id for task in tasks if task.status == COMPLETED}
        self.runs = await self.sql("SELECT * FROM orchestrator.runs")
        return [
            *(
                f"{it.id} is not completed. {it.turn.description}"
                for it in tasks
                if it.id in set(self.filed) - self.completed
            ),
            *[violation async for violation in checks.writes(self.clients, self.sql)],
            *checks.turns(tasks),
            *[
                violation
                async for violation in checks.landings(self.repo, self.completed, self.folder / "scratch")
            ],
            *checks.runs(self.runs, self.census.together),
        ]

    def summary(self):
        def tally(things):
            return ", ".join(f"{number} {thing}" for thing, number in Counter(things).most_common())

        written = (kind for kind, texts in self.clients.acknowledged.items() for _ in texts)
        return (
            f"{self.plan}, with a scripted model, in {time.monotonic() - self.began:.0f} s\n"
            f"{len(self.completed)} tasks completed, and {len(self.rescues)} needed the CEO to send them on\n"
            f"{len(self.inflicted)} faults: {tally(fault.kind for fault in self.inflicted)}\n"
            f"  to {tally(fault.victim for fault in self.inflicted)}\n"
            f"Acknowledged writes: {tally(written)}. {self.clients.sent_again} were sent again\n"
            f"{len(self.runs)} runs: {tally(enum_label(Outcome, run['outcome'] or 0) for run in self.runs)}"
        )
