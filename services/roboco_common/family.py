"""A task with its descendants. A parent's own runs are the least of what it cost, so its cost is its family's."""

from collections.abc import Awaitable, Callable, Sequence

from roboco.task.v1.task_pb2 import Task
from roboco.task.v1.task_service_pb2 import GetTaskRequest, GetTaskResponse


async def family_of(task: Task, get_all: Callable[..., Awaitable[Sequence[GetTaskResponse]]]) -> list[str]:
    """`get_all` answers any number of requests at once."""
    names, generation = [], [task]
    while generation:
        names += [member.id for member in generation]
        parents = (GetTaskRequest(task_id=each.id, with_children=True) for each in generation if each.is_parent)
        generation = [*reply.children for reply in await get_all(*parents)]
    return names
