"""The task that each author has in hand, kept from task events, for callers whose token names none."""

from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    DateTime,
    MetaData,
    Table,
    Text,
    bindparam,
    delete,
    func,
    select,
)
from sqlalchemy.dialects.postgresql import insert

from roboco.task.v1.task_pb2 import Task
from roboco_common.database import Transaction
from roboco_common.lifecycle import BLOCKED, NEEDS_REVISION, USES_SLOT
from roboco_common.protodata import moment


class CurrentTasks:
    """Adds the table `current_tasks` to a service's schema."""

    def __init__(self, metadata: MetaData) -> None:
        self._table = table = Table(
            "current_tasks",
            metadata,
            Column("task_id", Text, primary_key=True),
            Column("author", Text, nullable=False, index=True),
            Column("uses_slot", Boolean, nullable=False),
            Column("since", DateTime(timezone=True), nullable=False),
        )
        upsert = insert(table)
        self._hold = upsert.on_conflict_do_update(index_elements=[table.c.task_id], set_=dict(upsert.excluded))
        self._drop = delete(table).where(table.c.task_id == bindparam("task"))

    def named_or_current(self, named: Any, agent: Any) -> ColumnElement[Any]:
        """`named` unless it is null, else the agent's current task, else null."""
        table = self._table
        held = select(table.c.task_id).where(table.c.author == agent)
        first = held.order_by(table.c.uses_slot.desc(), table.c.since.desc()).limit(1)
        return func.coalesce(named, first.scalar_subquery())

    async def follow(self, tx: Transaction, task: Task) -> None:
        if task.assigned_to and not task.is_parent and task.status in (*USES_SLOT, NEEDS_REVISION, BLOCKED):
            await tx.execute(
                self._hold,
                task_id=task.id,
                author=task.assigned_to,
                uses_slot=task.status in USES_SLOT,
                since=moment(task.update_time),
            )
        else:
            await tx.execute(self._drop, task=task.id)
