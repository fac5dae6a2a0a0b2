"""Ends a run's record, then saves its checkout and applies the ladder's remedy. Both survive a crash."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select, update

from roboco.events.v1.orchestrator_events_pb2 import RunEnded
from roboco.orchestrator.v1 import run_pb2 as pb
from roboco.project.v1.checkout_pb2 import SaveCheckoutRequest
from roboco.project.v1.checkout_pb2_grpc import CheckoutServiceStub
from roboco.task.v1.task_service_pb2 import AssignTaskRequest, BlockTaskRequest, QuarantineTaskRequest
from roboco_common.company import CEO
from roboco_common.database import Transaction
from roboco_common.errors import Refused, Unavailable
from roboco_common.lifecycle import BLOCKED
from roboco_common.redaction import captured, clip
from roboco_common.statements import AnyRow
from roboco_orchestrator import ladder, wakes
from roboco_orchestrator.budgets import Budgets
from roboco_orchestrator.identity import Identity
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import FAILURES, LIVE, alert, lock_company, run_id, run_message
from roboco_orchestrator.runner import Exit
from roboco_orchestrator.tables import runs

log = logging.getLogger(__name__)

# Runs are settled in turn, so every other waits for as long as one save takes.
SAVE_SECONDS = 240


@dataclass(frozen=True)
class Verdict:
    outcome: pb.Outcome.ValueType
    detail: str = ""
    # The cause, if nobody's run could work just now.
    outage: Exit | None = None


class Endings:
    def __init__(self, office: Office, identity: Identity, budgets: Budgets) -> None:
        self._office = office
        self._identity = identity
        self._budgets = budgets
        self._ladder = ladder.Ladder(office)

    async def end(self, number: int, verdict: Verdict, closing_words: str = "", idle: bool = False) -> None:
        """Does nothing to a run that has ended already, so a replica that lost its lease changes nothing."""
        ending = {
            "outcome": verdict.outcome,
            "detail": clip(captured(verdict.detail), 1000),
            "closing_words": closing_words,
            "idle": idle or verdict.outcome in FAILURES,
        }
        this_run = update(runs).where(runs.c.number == number)
        async with self._office.db.transaction() as tx:
            await lock_company(tx)
            run = await tx.row(this_run.where(LIVE).values(ended_at=tx.now, **ending).returning(runs))
            if run is None:
                return
            await self._identity.revoke_run(tx, run_id(number))
            tx.emit(RunEnded(run=run_message(run)), task_id=run.task_id, key=run.agent)
            # The conversation itself may be what is wrong.
            if run.outcome == pb.OUTCOME_STUCK or (run.outcome == pb.OUTCOME_CRASHED and run.resumed):
                shares_it = (runs.c.agent == run.agent, ~runs.c.pruned, runs.c.conversation == run.conversation)
                await tx.execute(update(runs).where(*shares_it).values(resumable=False))
            if verdict.outage:
                await ladder.park(tx, Exit(verdict.outage.ending, run.detail, verdict.outage.limit_resets_at))
            budget = self._budgets.of_run(run)
            overspent = run.outcome == pb.OUTCOME_OVER_BUDGET and budget.is_spent
            if overspent:
                alert(tx, "budget_exceeded", budget.subject, f"{run.agent} was stopped. {budget}", CEO)
            unfinished = run.outcome not in (pb.OUTCOME_DONE, pb.OUTCOME_WAITING) and not (overspent or run.stop)
            await wakes.take_back(tx, run, unfinished)
            remedy = await self._ladder.climb(tx, run)
            await tx.execute(this_run.values(remedy=remedy, settled=not run.task_id))
            if run.task_id:
                await self._budgets.report_anomaly(tx, run.task_id)
            tx.after_commit(self._office.changed)

    async def settle(self) -> None:
        for run in await self._office.db.rows(select(runs).where(~runs.c.settled, ~LIVE).order_by(runs.c.number)):
            new_commits = await self._save(run)
            applied = await self._apply(run)
            async with self._office.db.transaction() as tx:
                this_run = update(runs).where(runs.c.number == run.number)
                if new_commits:
                    await tx.execute(this_run.values(new_commits=True))
                if await tx.execute(this_run.where(~runs.c.settled).values(settled=True)) and applied:
                    self._announce(tx, run, applied)
                tx.after_commit(self._office.changed)

    def _announce(self, tx: Transaction, run: AnyRow, text: str) -> None:
        if run.remedy == ladder.REASSIGN:
            pm = self._office.company.superior_of(run.agent)
            alert(tx, "task_reassigned", run.task_id, text, pm, task_id=run.task_id)
        else:
            # For the audit service alone. The task's own move has told its PM and the auditor.
            alert(tx, "task_systemic", run.task_id, text, task_id=run.task_id)

    async def _save(self, run: AnyRow) -> bool:
        checkouts = self._office.process.clients(CheckoutServiceStub)
        try:
            request = SaveCheckoutRequest(task_id=run.task_id, agent=run.agent)
            # The call's own deadline would read as an outage, and the same save would be tried for ever.
            async with asyncio.timeout(SAVE_SECONDS):
                return (await checkouts.SaveCheckout(request, timeout=2 * SAVE_SECONDS)).new_commits
        except Unavailable:
            raise
        except (Refused, TimeoutError) as error:
            # The checkout stays where it is, and is saved again before anything removes it.
            log.warning("%s's checkout of %s could not be saved: %r", run.agent, run.task_id, error)
            return False

    async def _apply(self, run: AnyRow) -> str:
        """Returns what there is to announce."""
        if not run.remedy:
            return ""
        tasks = self._office.tasks
        cause = f"The last failure was {run_id(run.number)}, by {run.agent}: {run.detail}"
        named: dict[str, Any] = {"task_id": run.task_id, "request_id": run_id(run.number)}
        try:
            if run.remedy == ladder.REASSIGN:
                reason = f"{run.task_id} failed repeatedly, and is taken from {run.agent}. {cause}"
                if (await tasks.AssignTask(AssignTaskRequest(**named, reason=reason))).task.status == BLOCKED:
                    # It had no peer to go to, and the block has told the PM.
                    return ""
            elif run.remedy == ladder.BLOCK:
                reason = f"Systemic issue: runs for {run.task_id} keep failing. {cause}"
                needed = "Find the cause, then mend the task and unblock it, or cancel it."
                await tasks.BlockTask(BlockTaskRequest(**named, reason=reason, what_needed=needed))
            else:
                reason = f"{run.task_id} failed again after it was blocked as systemic. {cause}"
                await tasks.QuarantineTask(QuarantineTaskRequest(**named, reason=reason))
        except Unavailable:
            raise
        except Refused:
            # The task has moved on meanwhile. If it goes on failing, the cap on its runs stops it.
            return ""
        return reason
