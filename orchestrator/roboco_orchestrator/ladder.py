"""What follows from a run's end: the failure ladder, the circuit breaker, and parking for an outage."""

from datetime import timedelta

from sqlalchemy import ColumnElement, func, select

from roboco.orchestrator.v1 import run_pb2 as pb
from roboco_common.company import Role
from roboco_common.database import Transaction
from roboco_common.statements import AnyRow
from roboco_orchestrator import holds
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import FAILURES, alert, set_mark
from roboco_orchestrator.runner import Ending, Exit
from roboco_orchestrator.tables import marks, runs

REASSIGN, BLOCK, QUARANTINE = "reassign", "block", "quarantine"
BREAKER_CLOSED = "breaker closed"
HOW_TO_LOG_IN = (
    "Set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`, and start RoboCo again."
)
OUTAGE_OF = {
    Ending.PROVIDER_LIMITED: (pb.HOLD_KIND_PROVIDER_LIMIT, "The model's API is limited or down."),
    Ending.NO_TOOLS: (pb.HOLD_KIND_GATEWAY, "Agents have no tools."),
    Ending.NO_LOGIN: (pb.HOLD_KIND_LOGIN, f"The model's API refuses the credential. {HOW_TO_LOG_IN}"),
    Ending.NO_CREDIT: (
        pb.HOLD_KIND_CREDIT,
        "The account has no credit, or is at its spend limit. Mend that, then run `roboco resume`.",
    ),
}
# A probe comes after as long as the outage has lasted, within these bounds. One that is refused costs nothing.
SOONEST_PROBE, LATEST_PROBE = timedelta(seconds=30), timedelta(minutes=5)
LONG_OUTAGE = timedelta(hours=1)


async def park(tx: Transaction, ended: Exit) -> None:
    kind, cause = OUTAGE_OF[ended.ending]
    earlier = await holds.find(tx, kind)
    lasted = tx.now - earlier.placed_at if earlier else timedelta()
    retry_at = tx.now + min(max(lasted, SOONEST_PROBE), LATEST_PROBE)
    retry_at = max(retry_at, ended.limit_resets_at or retry_at)
    needs_ceo = ended.ending in (Ending.NO_LOGIN, Ending.NO_CREDIT) or lasted + (retry_at - tx.now) > LONG_OUTAGE
    await holds.place(tx, kind, f"{cause} {ended.detail}", needs_ceo=needs_ceo, retry_at=retry_at)


async def close_breaker(tx: Transaction) -> None:
    if await holds.lift(tx, [pb.HOLD_KIND_BREAKER]):
        await set_mark(tx, BREAKER_CLOSED)


class Ladder:
    def __init__(self, office: Office) -> None:
        self._company = office.company
        self._settings = office.settings
        self._window = timedelta(minutes=office.settings.failure_window_minutes)

    async def climb(self, tx: Transaction, run: AnyRow) -> str | None:
        """Weighs a run that has just ended, and returns the remedy for its task, if one is due."""
        if run.outcome not in FAILURES:
            if run.trial and run.outcome in (pb.OUTCOME_DONE, pb.OUTCOME_WAITING):
                await close_breaker(tx)
            return None
        await self._weigh_company(tx, run)
        await self._weigh_agent(tx, run)
        return await self._weigh_task(tx, run) if run.task_id else None

    async def _failures(self, tx: Transaction, window: timedelta, condition: ColumnElement[bool]) -> int:
        recent = (runs.c.ended_at > tx.now - window, runs.c.outcome.in_(FAILURES))
        return int(await tx.value(select(func.count()).where(*recent, condition)))

    async def _weigh_company(self, tx: Transaction, run: AnyRow) -> None:
        settings = self._settings
        window = timedelta(minutes=settings.breaker_window_minutes)
        closed_at = select(marks.c.at).where(marks.c.name == BREAKER_CLOSED).scalar_subquery()
        failures = await self._failures(tx, window, runs.c.ended_at > func.coalesce(closed_at, tx.now - window))
        if failures >= settings.breaker_failures or await holds.find(tx, pb.HOLD_KIND_BREAKER):
            detail = (
                f"The circuit breaker is open, because too many runs failed. The last was {run.agent}'s: "
                f"{run.detail} One trial run follows each pause. `roboco resume` closes it now."
            )
            retry_at = tx.now + timedelta(minutes=settings.breaker_cooldown_minutes)
            await holds.place(tx, pb.HOLD_KIND_BREAKER, detail, needs_ceo=True, retry_at=retry_at)

    async def _weigh_agent(self, tx: Transaction, run: AnyRow) -> None:
        failures = await self._failures(tx, self._window, runs.c.agent == run.agent)
        if failures >= self._settings.failures_to_pause:
            minutes = self._settings.failure_window_minutes
            detail = f"{run.agent} failed {failures} times, and is paused for {minutes:g} minutes. {run.detail}"
            await holds.place(tx, pb.HOLD_KIND_FAILING, detail, agent=run.agent, retry_at=tx.now + self._window)
            alert(tx, "agent_paused", run.agent, detail, self._company.superior_of(run.agent))

    async def _weigh_task(self, tx: Transaction, run: AnyRow) -> str | None:
        this_task = runs.c.task_id == run.task_id
        if await tx.row(select(runs.c.number).where(this_task, runs.c.remedy == BLOCK).limit(1)):
            return QUARANTINE
        failures = await self._failures(tx, self._window, this_task)
        if failures >= self._settings.failures_to_block:
            return BLOCK
        return REASSIGN if failures >= self._settings.failures_to_reassign and run.role == Role.DEVELOPER else None
