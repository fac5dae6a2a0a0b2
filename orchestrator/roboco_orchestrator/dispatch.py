"""Compares what should run with what does, and starts the difference. Events only make it look sooner."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from uuid import uuid4

from sqlalchemy import bindparam, func, insert, select

from roboco.events.v1.orchestrator_events_pb2 import RunStarted
from roboco.orchestrator.v1 import run_pb2 as pb
from roboco.task.v1.task_service_pb2 import AgentTurns, ListTurnsRequest, PauseTaskRequest
from roboco_common.database import Queries, Transaction
from roboco_common.errors import Refused, Unavailable
from roboco_common.statements import AnyRow
from roboco_orchestrator import holds, wakes
from roboco_orchestrator.budgets import Budgets
from roboco_orchestrator.caps import Caps
from roboco_orchestrator.machine import Machine
from roboco_orchestrator.office import Office
from roboco_orchestrator.queue import Bid, in_order
from roboco_orchestrator.records import lock_company, run_message, set_state
from roboco_orchestrator.tables import runs, tokens, waits
from roboco_orchestrator.tables import wakes as wakes_table

# How long the provider keeps a conversation in its prompt cache.
CACHED_FOR = timedelta(minutes=5)

_LAST_NUMBER = select(func.coalesce(func.max(runs.c.number), 0))
_UNSETTLED = select(runs).where(~runs.c.settled)
_SINCE = select(runs).where(~runs.c.settled | (runs.c.number > bindparam("last")))
_WAKES = (
    select(wakes_table.c.agent, wakes_table.c.reason, func.min(wakes_table.c.created_at))
    .where(wakes.UNDELIVERED)
    .group_by(wakes_table.c.agent, wakes_table.c.reason)
)
_PREVIOUS = (
    select(runs)
    .where(runs.c.agent == bindparam("agent"), runs.c.task_id == bindparam("task"), runs.c.model_calls > 0)
    .order_by(runs.c.number.desc())
    .limit(1)
)


async def used_by_people(office: Office, db: Queries) -> set[str]:
    since = office.clock.now() - timedelta(minutes=office.settings.person_idle_minutes)
    return set(await db.values(select(tokens.c.agent).where(tokens.c.last_used_at > since)))


class Dispatcher:
    def __init__(
        self, office: Office, budgets: Budgets, machine: Machine, launch: Callable[[AnyRow], None]
    ) -> None:
        self._office = office
        self._settings = office.settings
        self._budgets = budgets
        self._caps = Caps(office, budgets)
        self._machine = machine
        self._launch = launch
        self._closing = False

    def close(self) -> None:
        self._closing = True

    async def dispatch(self) -> float | None:
        """One pass. Returns the seconds until a hold or a wait needs the next."""
        db = self._office.db
        await self._machine.check()
        # Read before the turns: a run that ends in between must still count, or its old turn would start again.
        last = await db.value(_LAST_NUMBER)
        earlier = await db.rows(_UNSETTLED)
        offers = (await self._office.tasks.ListTurns(ListTurnsRequest())).agents
        async with db.transaction() as tx:
            await lock_company(tx)
            held, deadlines = await self._review_holds_and_waits(tx)
            away = await used_by_people(self._office, tx) | {hold.agent for hold in held}
        offers_open = [offer for offer in offers if offer.agent not in away]
        bids = [] if self._is_held(held, self._office.clock.now()) else await self._bids(offers_open, earlier)
        async with db.transaction() as tx:
            await lock_company(tx)
            recent = {run.number: run for run in (*earlier, *await tx.rows(_SINCE, last=last))}
            await self._fill_slots(tx, bids, list(recent.values()), away)
        now = self._office.clock.now()
        return min(((time - now).total_seconds() for time in deadlines), default=None)

    async def _review_holds_and_waits(self, tx: Transaction) -> tuple[Sequence[AnyRow], list[datetime]]:
        held = await holds.current(tx)
        kinds = {hold.kind for hold in held}
        await self._budgets.hold_for_the_day(tx, pb.HOLD_KIND_DAY_BUDGET in kinds)
        await self._machine.hold_for_the_disk(tx, pb.HOLD_KIND_DISK in kinds)
        for hold in held:
            if hold.kind not in holds.ENDED_BY_TRIAL and hold.retry_at and hold.retry_at <= tx.now:
                await holds.lift(tx, [hold.kind], hold.agent)
        for wait in await wakes.end_waits(tx, waits.c.deadline <= tx.now):
            if wait.task_id:
                text = (
                    f"Nothing came while you waited for: {wait.waiting_for}\nGo on without it, or block the task."
                )
                await wakes.add(self._office, tx, wait.agent, "wait_over", text, task_id=wait.task_id)
        held = await holds.current(tx)
        times = [await tx.value(select(func.min(waits.c.deadline))), *(hold.retry_at for hold in held)]
        return held, [time for time in times if time and time > tx.now]

    def _is_held(self, held: Sequence[AnyRow], now: datetime) -> bool:
        return self._closing or self._machine.runner is None or holds.stop_everyone(held, now)

    async def _bids(self, offers: Sequence[AgentTurns], unsettled: Sequence[AnyRow]) -> list[Bid]:
        bids: list[Bid] = []
        admitted = {run.task_id: False for run in unsettled if run.remedy}
        running = {
            run.agent for run in unsettled if run.ended_at is None and run.state != pb.AGENT_STATE_WAITING_SHORT
        }
        for offer in offers:
            tasks = list(offer.tasks)
            if offer.active.id and any(
                task.id != offer.active.id and task.turn.actor == offer.agent for task in tasks
            ):
                await self._make_way(offer)
                continue
            for task in tasks:
                if offer.agent in running or (offer.active.id and task.id != offer.active.id):
                    continue
                if task.id not in admitted:
                    admitted[task.id] = await self._caps.admit(task)
                if admitted[task.id]:
                    bids.append(Bid.for_turn(offer.agent, task))
        return bids

    async def _make_way(self, offer: AgentTurns) -> None:
        """The event of the pause stops the task's run, and brings the next pass."""
        checkpoint = "RoboCo paused this task to make way for a P0. The checkout is as you left it."
        try:
            await self._office.tasks.PauseTask(PauseTaskRequest(task_id=offer.active.id, checkpoint=checkpoint))
        except Unavailable:
            raise
        except Refused:
            # Its checks are running, and their result frees the slot or allows the pause.
            return

    async def _fill_slots(self, tx: Transaction, turns: list[Bid], recent: list[AnyRow], away: set[str]) -> None:
        held = await holds.current(tx)
        if self._is_held(held, tx.now):
            return
        agents = self._office.company.agents
        away = away | {hold.agent for hold in held}
        live = [run for run in recent if run.ended_at is None]
        bids = [
            bid for bid in turns if not any(_is_in_the_way(run, bid, agents[bid.agent].role) for run in recent)
        ]
        # Until its last run is settled, an agent's turn is unknown, and a wake could not ride along with it.
        ending = {run.agent for run in recent if run.ended_at and not run.settled}
        bids += [Bid.for_wake(*row) for row in await tx.rows(_WAKES) if row.agent not in ending]
        bids = [bid for bid in bids if bid.agent in agents and bid.agent not in away]
        waited_on = defaultdict(set)
        for wait in await tx.rows(select(waits)):
            waited_on[wait.agent].add(wait.task_id)

        trial = any(hold.agent == holds.COMPANY for hold in held)
        free = self._settings.max_running_agents - len(live)
        if trial:
            free = min(free, 1 - sum(run.trial for run in live))
            # The cause may lie with one agent's model or conversation, which must not hold everyone for ever.
            failed_last = await tx.value(select(runs.c.agent).order_by(runs.c.number.desc()).limit(1))
            bids = [bid for bid in bids if bid.agent != failed_last] or bids
        busy = {run.agent for run in live}
        waiting = [run for run in live if run.state == pb.AGENT_STATE_WAITING_SHORT]
        aging = timedelta(minutes=self._settings.aging_minutes)
        leaving = sum(run.state == pb.AGENT_STATE_STOPPING for run in live)
        for bid in in_order([bid for bid in bids if bid.agent not in busy], tx.now, aging, waited_on):
            if free > 0:
                await self._start(tx, bid, trial)
            elif free + leaving <= 0 and waiting:
                await self._evict(tx, waiting.pop(0))
            free -= 1
        for run in waiting:
            if any(bid.agent == run.agent and bid.task for bid in bids):
                await self._evict(tx, run)

    async def _evict(self, tx: Transaction, run: AnyRow) -> None:
        """Turns a short wait into a long one, so that the slot or the agent goes to work that can move."""
        await set_state(tx, run.number, pb.AGENT_STATE_STOPPING)
        tx.after_commit(self._office.announce)

    async def _start(self, tx: Transaction, bid: Bid, trial: bool) -> None:
        """The one function that starts agents. The run is on record, in a slot and under budget, before it exists."""
        company, task = self._office.company, bid.task
        agent, model = company.agents[bid.agent], company.model_of(bid.agent)
        previous = await tx.row(_PREVIOUS, agent=agent.slug, task=task.id if task else "")
        if previous and not self._is_worth_resuming(previous, model, tx.now):
            previous = None
        [run] = await tx.rows(
            insert(runs)
            .values(lease_until=func.clock_timestamp() + timedelta(seconds=self._settings.run_lease_seconds))
            .returning(runs),
            agent=agent.slug,
            role=agent.role,
            team=agent.team,
            task_id=task.id if task else "",
            task_version=task.version if task else 0,
            task_advances=task.advances if task else 0,
            reason=bid.reason,
            model=model,
            conversation=previous.conversation if previous else str(uuid4()),
            resumed=previous is not None,
            trial=trial,
            state=pb.AGENT_STATE_STARTING,
            started_at=tx.now,
        )
        tx.emit(RunStarted(run=run_message(run)), task_id=run.task_id, key=run.agent)
        tx.after_commit(lambda: self._launch(run))

    def _is_worth_resuming(self, previous: AnyRow, model: str, now: datetime) -> bool:
        if not previous.resumable or previous.pruned or previous.model != model:
            return False
        cached = now - previous.ended_at < CACHED_FOR
        short = previous.context_tokens <= self._settings.resume_tokens
        if previous.task_id:
            return bool(cached or short)
        # Without a task, the new reason may have nothing to do with the old one.
        return bool(short and (cached or previous.outcome == pb.OUTCOME_WAITING))


def _is_in_the_way(run: AnyRow, bid: Bid, role: str) -> bool:
    """A reviewer need not wait for the author's run to end, but the task's next author must."""
    return bool(bid.task and run.task_id == bid.task.id and (run.role == role or run.remedy))
