"""What tasks have cost, with their descendants."""

from collections.abc import Sequence
from dataclasses import dataclass

from roboco.orchestrator.v1.orchestrator_pb2 import Budget, GetTaskBudgetsRequest
from roboco.task.v1.task_pb2 import Task
from roboco_common.family import family_of
from roboco_gateway.visit import Visit


@dataclass(frozen=True)
class Spending:
    # Of the task's own runs.
    budget: Budget
    total_usd: float


async def spending_of(visit: Visit, tasks: Sequence[Task]) -> dict[str, Spending]:
    """Empty if the orchestrator does not answer."""
    families = {task.id: await family_of(task, visit.ask_around) for task in tasks}
    everyone = {*family for family in families.values()}
    [reply] = await visit.ask_around(GetTaskBudgetsRequest(task_ids=everyone))
    return {
        name: Spending(reply.budgets[name], sum(reply.budgets[member].spent_usd for member in family))
        for name, family in families.items()
        if name in reply.budgets
    }
