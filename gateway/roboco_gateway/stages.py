"""The lifecycle as the pages show it: statuses grouped into stages, and the moves that the CEO is offered."""

from dataclasses import dataclass

from roboco.task.v1.task_pb2 import Task
from roboco_common import lifecycle as life


@dataclass(frozen=True)
class Stage:
    name: str
    statuses: tuple[life.Status, ...]


STAGES = {
    "todo": Stage("To do", (life.BACKLOG, life.PENDING)),
    "building": Stage("In progress", (*life.BEING_BUILT, life.VERIFYING)),
    "blocked": Stage("Blocked", (life.BLOCKED, life.QUARANTINED)),
    "review": Stage("In review", tuple(status for status in life.IN_REVIEW if status != life.AWAITING_CEO)),
    "approval": Stage("Your approval", (life.AWAITING_CEO,)),
    "done": Stage("Done", (life.COMPLETED,)),
    "cancelled": Stage("Cancelled", (life.CANCELLED,)),
}
STAGE_OF = {status: key for key, stage in STAGES.items() for status in stage.statuses}
CEO_MOVES = {name: move for name, move in life.MOVES.items() if life.Party.CEO in move.by}


def moves_for(task: Task) -> list[str]:
    """A task that is in the merge queue has had its verdict."""
    given = ("approve", "reject") if task.landing.queued else ()
    return [name for name, move in CEO_MOVES.items() if task.status in move.allowed_from and name not in given]
