"""Takes a task out of dispatch, and to the CEO, once it has used its runs or its money."""

from collections.abc import Sequence
from itertools import takewhile

from sqlalchemy import bindparam, func, select

from roboco.orchestrator.v1 import run_pb2 as pb
from roboco.task.v1.task_pb2 import Task
from roboco.task.v1.task_service_pb2 import BlockTaskRequest
from roboco_common.errors import Refused, Unavailable
from roboco_common.statements import AnyRow
from roboco_orchestrator.budgets import Budgets, allow
from roboco_orchestrator.office import Office
from roboco_orchestrator.tables import allowances, runs

OVER_BUDGET = "Over budget"

_counted_to = select(allowances.c.counted_to).where(allowances.c.subject == bindparam("task")).scalar_subquery()
# A run that the CEO stopped, or the provider refused, says nothing about its task.
_COUNTED = (
    select(runs)
    .where(runs.c.task_id == bindparam("task"), runs.c.number > func.coalesce(_counted_to, 0))
    .where(func.coalesce(runs.c.outcome, 0).not_in([pb.OUTCOME_STOPPED, pb.OUTCOME_PROVIDER_LIMITED]))
    .order_by(runs.c.number.desc())
)


class Caps:
    def __init__(self, office: Office, budgets: Budgets) -> None:
        self._office = office
        self._budgets = budgets

    async def admit(self, task: Task) -> bool:
        """Tells whether another run may start for the task. If none may, the task is blocked for the CEO."""
        db = self._office.db
        newest_first = await db.rows(_COUNTED, task=task.id)
        budget = await self._budgets.of_task(db, task.id)
        reason = self._excess(task, newest_first)
        # A block would interrupt the run that is still ending, whose commits may yet count as progress.
        if any(not run.settled for run in newest_first):
            return not (reason or budget.is_spent)
        if budget.is_spent:
            await self._block(task, f"{OVER_BUDGET}: {budget}", "A higher budget, or the task's cancellation.")
            return False
        if reason:
            needed = f"Read `roboco runs`, then unblock {task.id} with a hint, or cancel it."
            if await self._block(task, reason, needed):
                await allow(db, task.id, counted_to=newest_first[0].number)
            return False
        return True

    def _excess(self, task: Task, newest_first: Sequence[AnyRow]) -> str:
        settings = self._office.settings
        idle = list(
            takewhile(lambda run: run.task_advances == task.advances and not run.new_commits, newest_first)
        )
        if idle and idle[0].outcome == pb.OUTCOME_OVER_BUDGET and self._budgets.of_run(idle[0]).is_spent:
            return f"A whole run's budget went by with no progress. {self._budgets.of_run(idle[0])}"
        if len(idle) >= settings.max_runs_without_progress:
            return f"{len(idle)} runs in a row made no progress."
        if len(newest_first) >= settings.max_runs_per_task:
            return f"It has taken {len(newest_first)} runs, the most that max_runs_per_task allows."
        return ""

    async def _block(self, task: Task, reason: str, needed: str) -> bool:
        request = BlockTaskRequest(task_id=task.id, reason=reason, what_needed=needed, needs_ceo=True)
        request.request_id = f"cap {task.id} {task.version}"
        try:
            await self._office.tasks.BlockTask(request)
        except Unavailable:
            raise
        except Refused:
            return False
        return True
