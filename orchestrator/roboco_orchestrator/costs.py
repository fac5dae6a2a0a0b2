"""Reports on spending, and raising a budget."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, time, timedelta

from sqlalchemy import func, select

from roboco.events.v1.orchestrator_events_pb2 import BudgetRaised
from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco.orchestrator.v1.run_pb2 import HOLD_KIND_DAY_BUDGET
from roboco.task.v1.task_service_pb2 import UnblockTaskRequest
from roboco_common.company import Role
from roboco_common.errors import Invalid
from roboco_common.identity import Caller
from roboco_common.lifecycle import BLOCKED
from roboco_common.statements import AnyRow
from roboco_orchestrator import holds
from roboco_orchestrator.budgets import Budgets, allow
from roboco_orchestrator.caps import OVER_BUDGET
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import lock_company
from roboco_orchestrator.tables import completions, runs, spending

DEFAULT_DAYS, MOST_DAYS, MOST_LINES = 30, 3660, 200

_COST = func.coalesce(func.sum(spending.c.cost_usd), 0)
_SPENDING = spending.join(runs, runs.c.number == spending.c.run)
_BUILDING = (runs.c.task_id != "") & runs.c.role.in_([Role.DEVELOPER, Role.QA, Role.DOCUMENTER])
_PART = func.sum(spending.c.cost_usd).filter
_PARTS = (
    select(
        spending.c.day,
        runs.c.agent,
        runs.c.team,
        _COST.label("cost"),
        func.array_agg(spending.c.run).label("runs"),
    )
    .add_columns(_PART(runs.c.idle).label("idle"), _PART(_BUILDING).label("building"))
    .select_from(_SPENDING)
    .group_by(spending.c.day, runs.c.agent, runs.c.team)
)
_BY_TASK = (
    select(runs.c.task_id, _COST, func.count(spending.c.run.distinct()))
    .select_from(_SPENDING)
    .where(runs.c.task_id != "")
    .group_by(runs.c.task_id)
    .order_by(_COST.desc())
    .limit(MOST_LINES)
)


def _lines(parts: Sequence[AnyRow], by: str) -> list[pb.CostLine]:
    """The dearest first."""
    costs: defaultdict[str, float] = defaultdict(float)
    # A run that goes past midnight is in two parts.
    numbers: defaultdict[str, set[int]] = defaultdict(set)
    for part in parts:
        name = str(getattr(part, by))
        costs[name] += part.cost
        numbers[name].update(part.runs)
    lines = [pb.CostLine(name=name, cost_usd=cost, runs=len(numbers[name])) for name, cost in costs.items()]
    return sorted(lines, key=lambda line: -line.cost_usd)


class Costs:
    def __init__(self, office: Office, budgets: Budgets) -> None:
        self._office = office
        self._budgets = budgets
        self._db = office.db

    async def get_costs(self, request: pb.GetCostsRequest, caller: Caller) -> pb.GetCostsResponse:
        if not 0 <= request.days <= MOST_DAYS:
            raise Invalid("INVALID_ARGUMENT", f"days must lie between 1 and {MOST_DAYS}.")
        db, task_id = self._db, request.task_id
        first = self._office.today() - timedelta(
            days=(request.days or (MOST_DAYS if task_id else DEFAULT_DAYS)) - 1
        )
        chosen = [spending.c.day >= first, *([runs.c.task_id == task_id] if task_id else [])]

        # One pass, by day and agent. All but the tasks' lines are sums of its few rows.
        parts = await db.rows(_PARTS.where(*chosen))
        total = sum(part.cost for part in parts)
        idle, building = (sum(getattr(part, name) or 0 for part in parts) for name in ("idle", "building"))
        by_task = await db.rows(_BY_TASK.where(*chosen))
        since = datetime.combine(first, time(), self._office.company.timezone).astimezone()
        done = select(func.count()).where(completions.c.at >= since)
        completed = await db.value(done.where(completions.c.task_id == task_id) if task_id else done)
        return pb.GetCostsResponse(
            total_usd=total,
            today=(await self._budgets.of_day(db)).message(),
            task=(await self._budgets.of_task(db, task_id)).message() if task_id else None,
            run_limit_usd=self._office.settings.budget_run_usd,
            by_day=sorted(_lines(parts, "day"), key=lambda line: line.name),
            by_agent=_lines(parts, "agent")[:MOST_LINES],
            by_team=_lines(parts, "team")[:MOST_LINES],
            by_task=[pb.CostLine(name=name, cost_usd=cost, runs=count) for name, cost, count in by_task],
            completed_tasks=completed,
            cost_per_completed_task_usd=total / completed if completed else 0,
            idle_share=idle / total if total else 0,
            building_usd=building,
            coordinating_usd=total - building,
        )

    async def get_task_budgets(
        self, request: pb.GetTaskBudgetsRequest, caller: Caller
    ) -> pb.GetTaskBudgetsResponse:
        found = await self._budgets.of_tasks(self._db, list(request.task_ids))
        return pb.GetTaskBudgetsResponse(budgets={budget.subject: budget.message() for budget in found})

    async def raise_budget(self, request: pb.RaiseBudgetRequest, caller: Caller) -> pb.RaiseBudgetResponse:
        office, settings = self._office, self._office.settings
        task = await office.task(request.task_id) if request.task_id else None
        today = office.today()
        async with self._db.transaction() as tx:
            await lock_company(tx)
            old = await (self._budgets.of_task(tx, task.id) if task else self._budgets.of_day(tx, today))
            least = max(old.limit, old.spent)
            limit = request.limit_usd or least + (settings.budget_task_usd if task else settings.budget_day_usd)
            if limit <= least:
                raise Invalid("INVALID_ARGUMENT", f"The new limit must be above ${least:.2f}. {old}")
            subject = task.id if task else str(today)
            await allow(tx, subject, limit_usd=limit)
            tx.emit(BudgetRaised(subject=subject, limit_usd=limit), task_id=request.task_id)
            if task is None:
                await holds.lift(tx, [HOLD_KIND_DAY_BUDGET])
            tx.after_commit(office.changed)
            response = tx.answer(pb.RaiseBudgetResponse(budget=pb.Budget(limit_usd=limit, spent_usd=old.spent)))
        if task and task.status == BLOCKED and task.blocker.reason.startswith(OVER_BUDGET):
            resolution = f"The CEO raised the task's budget to ${limit:.2f}."
            await office.tasks.UnblockTask(UnblockTaskRequest(task_id=task.id, resolution=resolution))
        return response
