"""What tasks have cost. A parent's own runs are the least of it, so its descendants' count too."""

from collections.abc import Sequence
from dataclasses import dataclass

from roboco.orchestrator.v1.orchestrator_pb2 import Budget, GetTaskBudgetsRequest
from roboco.task.v1.task_pb2 import Task
from roboco.task.v1.task_service_pb2 import GetTaskRequest
from roboco_gateway.visit import Visit


@dataclass(frozen=True)
class Spending:
    # Of the task's own runs.
    budget: Budget
    total_usd: float


async def _family(visit: Visit, task: Task) -> list[str]:
    names, generation = [], [task]
    while generation:
        names += [member.id for member in generation]
        parents = (GetTaskRequest(task_id=each.id, with_children=True) for each in generation if each.is_parent)
        generation = [child for reply in await visit.ask_around(*parents) for child in reply.children]
    return names


async def spending_of(visit: Visit, tasks: Sequence[Task]) -> dict[str, Spending]:
    """Empty if the orchestrator does not answer."""
    families = {task.id: await _family(visit, task) for task in tasks}
    everyone = {name for family in families.values() for name in family}
    [reply] = await visit.ask_around(GetTaskBudgetsRequest(task_ids=everyone))
    return {
        name: Spending(reply.budgets[name], sum(reply.budgets[member].spent_usd for member in family))
        for name, family in families.items()
        if name in reply.budgets
    }
