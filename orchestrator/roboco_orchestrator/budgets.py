"""The three budgets: of a run, a task and a day."""

from dataclasses import asdict, dataclass
from datetime import date

from sqlalchemy import Text, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import ARRAY, insert

from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco.orchestrator.v1.run_pb2 import HOLD_KIND_DAY_BUDGET
from roboco_common.company import CEO
from roboco_common.database import Queries, Transaction
from roboco_common.statements import AnyRow
from roboco_orchestrator import holds
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import alert, first_time, get_run, lock_company, run_id
from roboco_orchestrator.runner import Usage
from roboco_orchestrator.tables import allowances, completions, runs, spending

# A task's cost is compared with the median of the latest completed tasks, once there are enough.
TASKS_COMPARED, FEWEST_COMPARED = 50, 5

_LIMIT = select(allowances.c.limit_usd).where(allowances.c.subject == bindparam("subject")).scalar_subquery()
_DAY = select(func.sum(spending.c.cost_usd), _LIMIT).where(spending.c.day == bindparam("day"))
_asked = func.unnest(bindparam("subjects", type_=ARRAY(Text))).table_valued("name").render_derived()
_TASKS = select(
    _asked.c.name,
    select(func.sum(runs.c.cost_usd)).where(runs.c.task_id == _asked.c.name).scalar_subquery(),
    select(allowances.c.limit_usd).where(allowances.c.subject == _asked.c.name).scalar_subquery(),
).select_from(_asked)
_SPEND = insert(spending).on_conflict_do_update(
    spending.primary_key, set_={"cost_usd": spending.c.cost_usd + insert(spending).excluded.cost_usd}
)
_latest = select(completions.c.task_id).order_by(completions.c.at.desc()).limit(TASKS_COMPARED)
_costs = (
    select(func.sum(runs.c.cost_usd).label("cost")).where(runs.c.task_id.in_(_latest)).group_by(runs.c.task_id)
).subquery()
_MEDIAN = select(func.percentile_cont(0.5).within_group(_costs.c.cost)).having(func.count() >= FEWEST_COMPARED)


@dataclass(frozen=True)
class Budget:
    subject: str
    spent: float
    limit: float
    how_to_raise: str

    @property
    def is_spent(self) -> bool:
        # Rounded, because ten calls of $0.10 add up to a hair under $1.
        return round(self.spent, 9) >= self.limit

    def message(self) -> pb.Budget:
        return pb.Budget(limit_usd=self.limit, spent_usd=self.spent)

    def __str__(self) -> str:
        return f"{self.subject} has used ${self.spent:.2f} of its ${self.limit:.2f} budget. {self.how_to_raise}"


class Budgets:
    def __init__(self, office: Office) -> None:
        self._office = office
        self._settings = office.settings

    def of_run(self, run: AnyRow) -> Budget:
        return Budget(run_id(run.number), run.cost_usd, self._settings.budget_run_usd, "It is budget_run_usd.")

    async def of_task(self, db: Queries, task_id: str) -> Budget:
        [budget] = await self.of_tasks(db, [task_id])
        return budget

    async def of_tasks(self, db: Queries, task_ids: list[str]) -> list[Budget]:
        usual = self._settings.budget_task_usd
        return [
            Budget(name, spent or 0, max(raised or 0, usual), f"`roboco budget raise {name}` allows more.")
            for name, spent, raised in await db.rows(_TASKS, subjects=task_ids)
        ]

    async def of_day(self, db: Queries, day: date | None = None) -> Budget:
        day = day or self._office.today()
        [(spent, raised)] = await db.rows(_DAY, subject=str(day), day=day)
        limit = max(raised or 0, self._settings.budget_day_usd)
        return Budget(f"The day {day}", spent or 0, limit, "`roboco budget raise` allows more.")

    async def over(self, db: Queries, run: AnyRow) -> list[Budget]:
        """Each budget that this run draws on."""
        of_task = [await self.of_task(db, run.task_id)] if run.task_id else []
        return [await self.of_day(db), *of_task, self.of_run(run)]

    async def debit(self, number: int, total: Usage, model_calls: int, context_tokens: int) -> None:
        """Records all that a run has used so far, so a repeat changes nothing."""
        async with self._office.db.transaction() as tx:
            await lock_company(tx)
            before = await get_run(tx, number)
            counts = asdict(total) | {"model_calls": model_calls, "context_tokens": context_tokens}
            [run] = await tx.rows(update(runs).where(runs.c.number == number).values(counts).returning(runs))
            await tx.execute(_SPEND, day=self._office.today(), run=number, cost_usd=run.cost_usd - before.cost_usd)
            for budget in await self.over(tx, run):
                near = budget.spent >= budget.limit * self._settings.budget_warning and not budget.is_spent
                if near and await first_time(tx, f"warned {budget.subject} {budget.limit}"):
                    alert(tx, "budget_warning", budget.subject, str(budget), CEO)
            if run.trial and await holds.lift(tx, holds.OUTAGES):
                tx.after_commit(self._office.changed)

    async def hold_for_the_day(self, tx: Transaction, is_held: bool) -> None:
        today = await self.of_day(tx)
        if today.is_spent and not is_held:
            await holds.place(tx, HOLD_KIND_DAY_BUDGET, f"{today} Work goes on at midnight.", needs_ceo=True)
        elif is_held and not today.is_spent:
            await holds.lift(tx, [HOLD_KIND_DAY_BUDGET])

    async def report_anomaly(self, tx: Transaction, task_id: str) -> None:
        median = await tx.value(_MEDIAN)
        spent = (await self.of_task(tx, task_id)).spent
        dear = median and spent > median * self._settings.cost_anomaly_factor
        if dear and await first_time(tx, f"anomaly {task_id}"):
            text = f"{task_id} has cost ${spent:.2f} so far. The median completed task cost ${median:.2f}."
            alert(tx, "cost_anomaly", task_id, text, CEO, task_id=task_id)


async def allow(tx: Queries, subject: str, **changes: float) -> None:
    upsert = insert(allowances).values(subject=subject, **changes)
    await tx.execute(upsert.on_conflict_do_update(allowances.primary_key, set_=changes))
