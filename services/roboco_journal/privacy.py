"""Who may read which entry."""

from sqlalchemy import ColumnElement, Text, bindparam, func, or_, select, true
from sqlalchemy.dialects.postgresql import ARRAY, insert

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.task_events_pb2 import TaskMoved, TaskUpdated
from roboco.journal.v1 import journal_pb2 as pb
from roboco_common.database import Transaction
from roboco_common.identity import Caller
from roboco_journal.tables import current_tasks, entries, participants

OPEN_TO_ALL = (entries.c.type == pb.ENTRY_TYPE_LEARNING) & ~entries.c.by_auditor

_TAKE_PART = (
    insert(participants)
    .from_select(
        ["agent", "task_id"],
        select(func.unnest(bindparam("agents", type_=ARRAY(Text))), bindparam("task", type_=Text)),
    )
    .on_conflict_do_nothing()
)


def readable_by(caller: Caller) -> ColumnElement[bool]:
    if caller.sees_all:
        return true()
    took_part = entries.c.task_id.in_(select(participants.c.task_id).where(participants.c.agent == caller.slug))
    # A run may start before the event that gave it its turn has arrived here.
    shared = or_(took_part, entries.c.task_id == caller.task_id) & ~entries.c.by_auditor
    return or_(entries.c.agent == caller.slug, OPEN_TO_ALL, shared)


async def follow_task(tx: Transaction, event: Event, change: TaskMoved | TaskUpdated) -> None:
    """A reviewer takes part from the moment that it is their turn, so they can read before they decide."""
    task = change.task
    agents = {*task.participants, task.assigned_to, task.owner, task.turn.actor} - {""}
    await tx.execute(_TAKE_PART, agents=sorted(agents), task=task.id)
    await current_tasks.follow(tx, task)
