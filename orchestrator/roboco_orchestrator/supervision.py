"""Watches one live run: records what it does and spends, and decides before each model call whether it goes on."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import asdict

from sqlalchemy import select

from roboco.orchestrator.v1 import run_pb2 as pb
from roboco.task.v1.task_pb2 import WAIT_CHILDREN, Task
from roboco_common import metrics, tracing
from roboco_common.company import Role
from roboco_common.errors import Unavailable
from roboco_common.guidance import STEPS
from roboco_common.lifecycle import BLOCKED, CANCELLED, PAUSED, is_turn_of, status_label
from roboco_common.statements import AnyRow
from roboco_orchestrator import holds, wakes
from roboco_orchestrator.budgets import Budgets
from roboco_orchestrator.endings import Verdict
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import get_run, set_state
from roboco_orchestrator.runner import Entry, Usage
from roboco_orchestrator.tables import waits
from roboco_orchestrator.transcripts import Recorder, shown

TAKES_A_TASK = ("roboco_task_claim", "roboco_task_resume")
DOES_NO_WORK = ("roboco_task_scan", "roboco_agent_idle")
DISK_IS_FULL = Verdict(pb.OUTCOME_STOPPED, "The disk is full.")


async def patiently[T](step: Callable[[], Awaitable[T]]) -> T:
    """Outlasts a restart of Postgres or a service. The model makes no call meanwhile."""
    while True:
        try:
            return await step()
        except Unavailable:
            await asyncio.sleep(1)


class Supervision:
    def __init__(self, office: Office, budgets: Budgets, run: AnyRow) -> None:
        self._office = office
        self._budgets = budgets
        self.run = run
        self.recorder = Recorder(office, run.number)
        self.stop = asyncio.Event()
        # Set once RoboCo, and not the model, has decided how the run ends.
        self.verdict: Verdict | None = None
        self.closing_words = ""
        self.worked = bool(run.task_id)
        self._total = Usage()
        self._model_calls = 0
        self._call_began = office.clock.now()
        self._took_another_task = False
        self._reminded = False
        self._last_call = self._last_exchange = self._repeats = 0

    def interrupt(self, why: str) -> None:
        self.verdict = self.verdict or Verdict(pb.OUTCOME_STOPPED, why)
        self.stop.set()

    def saw(self, entry: Entry) -> None:
        self.recorder.add(entry)
        if entry.kind == "text":
            self.closing_words = shown(entry.text, 2000)
        elif entry.kind == "tool_call":
            self.closing_words = self.closing_words if entry.tool.startswith("roboco_") else ""
            self.worked |= entry.tool not in DOES_NO_WORK
            self._last_call = hash((entry.tool, entry.text))
        elif entry.kind in ("tool_result", "tool_error"):
            exchange = hash((self._last_call, entry.text))
            self._repeats = self._repeats + 1 if exchange == self._last_exchange else 1
            self._last_exchange = exchange
            if entry.kind == "tool_result" and entry.tool in TAKES_A_TASK:
                own = self.run.task_id and re.search(rf"\b{self.run.task_id}\b", entry.text)
                self._took_another_task |= not own
        if entry.kind != "text" and entry.kind != "tool_call":
            self._call_began = self._office.clock.now()

    async def spent(self, usage: Usage) -> None:
        self._total += usage
        self._model_calls += 1
        metrics.SPEND.add(usage.cost_usd, agent=self.run.agent)
        now = self._office.clock.now()
        tracing.record_span("model turn", self._call_began, now, "", model=self.run.model, **asdict(usage))
        context = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens + usage.output_tokens
        await patiently(lambda: self._budgets.debit(self.run.number, self._total, self._model_calls, context))

    async def may_go_on(self, finishing: bool) -> str | None:
        decision = await patiently(lambda: self._decide(finishing))
        if isinstance(decision, Verdict):
            self.verdict = self.verdict or decision
            return None
        return decision

    async def _decide(self, finishing: bool) -> Verdict | str:
        task = await self._office.task(self.run.task_id) if self.run.task_id else None
        run = await get_run(self._office.db, self.run.number)
        if run.stop or run.ended_at:
            return Verdict(pb.OUTCOME_STOPPED, run.stop or "Its lease ran out.")
        if self._took_another_task:
            return Verdict(pb.OUTCOME_DONE, "It took another task, which gets a run of its own.")
        if task and not self.has_turn(task) and not self._is_delegating(task):
            return self.handed_over(task)
        if run.state == pb.AGENT_STATE_STOPPING:
            return await self._left_by_itself(run, task)
        finished = finishing and not (task and self.has_turn(task))
        if reason := await self.reason_to_stop(run):
            return Verdict(pb.OUTCOME_DONE) if finished else reason
        async with self._office.db.transaction() as tx:
            # A wait that its caller gave up on leaves this state behind.
            if run.state == pb.AGENT_STATE_WAITING_SHORT:
                await set_state(tx, run.number, working_state(run))
                await wakes.end_waits(tx, waits.c.agent == run.agent, waits.c.task_id == run.task_id)
            news = await wakes.deliver(tx, run.agent, run)
        if news:
            self._office.announce()
            return "\n\n".join(news)
        if not finishing:
            return ""
        if task is None or finished:
            return Verdict(pb.OUTCOME_DONE)
        if self._reminded:
            return Verdict(pb.OUTCOME_QUIT_EARLY, f"It stopped while {task.id} was still its turn.")
        # One more call in this conversation is far cheaper than a new run.
        self._reminded = True
        return (
            f"{task.id} is still your turn, and nobody reads your reply. {STEPS[task.turn.action].guidance} "
            "If you cannot go on, call roboco_task_block."
        )

    def has_turn(self, task: Task) -> bool:
        agent = self._office.company.agents[self.run.agent]
        # An author that pauses its own task has asked to leave it, though it is still the next to act.
        return is_turn_of(task, agent.slug, agent.role, agent.cell) and task.status != PAUSED

    def _is_delegating(self, task: Task) -> bool:
        """A parent waits for its children from the first one on, but its PM may have more to create."""
        return task.turn.wait == WAIT_CHILDREN and task.assigned_to == self.run.agent

    def handed_over(self, task: Task) -> Verdict:
        taken_away = self.run.role == Role.DEVELOPER and task.assigned_to not in ("", self.run.agent)
        where = f"{task.id} is {status_label(task.status)}."
        if taken_away or (task.status == CANCELLED and self.run.role not in (Role.CELL_PM, Role.MAIN_PM)):
            return Verdict(pb.OUTCOME_STOPPED, where)
        return Verdict(pb.OUTCOME_WAITING if task.status in (BLOCKED, PAUSED) else pb.OUTCOME_DONE, where)

    async def _left_by_itself(self, run: AnyRow, task: Task | None) -> Verdict:
        its_wait = select(waits.c.waiting_for).where(waits.c.agent == run.agent, waits.c.task_id == run.task_id)
        if waiting_for := await self._office.db.value(its_wait):
            return Verdict(pb.OUTCOME_WAITING, f"It waits for: {waiting_for}")
        # News came between the end of its wait and this moment, or else it went idle.
        return Verdict(pb.OUTCOME_WAITING if task and self.has_turn(task) else pb.OUTCOME_DONE)

    async def reason_to_stop(self, run: AnyRow) -> Verdict | None:
        db = self._office.db
        if self._office.process.home.is_full:
            return DISK_IS_FULL
        for budget in await self._budgets.over(db, run):
            if budget.is_spent:
                return Verdict(pb.OUTCOME_OVER_BUDGET, str(budget))
        for hold in await holds.current(db):
            if hold.kind == pb.HOLD_KIND_PAUSED and hold.agent in (holds.COMPANY, run.agent):
                return Verdict(pb.OUTCOME_STOPPED, hold.detail)
            is_probe = run.trial and not run.model_calls
            if hold.kind in holds.OUTAGES and hold.kind != pb.HOLD_KIND_GATEWAY and not is_probe:
                return Verdict(pb.OUTCOME_PROVIDER_LIMITED, hold.detail)
        if self._repeats >= self._office.settings.stuck_repeats:
            return Verdict(pb.OUTCOME_STUCK, f"It made one tool call {self._repeats} times, with the same result.")
        return None


def working_state(run: AnyRow) -> pb.AgentState.ValueType:
    return pb.AGENT_STATE_ACTIVE if run.task_id or run.reason != "spawn" else pb.AGENT_STATE_IDLE
