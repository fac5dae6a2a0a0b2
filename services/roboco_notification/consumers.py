"""Turns task events into workflow notices, and a channel's call for the CEO into an inbox item."""

from sqlalchemy import bindparam, update
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.messaging_events_pb2 import MessageEdited, MessageSent
from roboco.events.v1.task_events_pb2 import TaskCreated, TaskMoved, TaskUpdated
from roboco.notification.v1 import notification_pb2 as pb
from roboco_common.company import CEO
from roboco_common.consumer import Consumer
from roboco_common.database import Transaction
from roboco_common.lifecycle import PAPERWORK
from roboco_notification.store import Store, closing
from roboco_notification.tables import notifications, task_versions
from roboco_notification.triggers import TaskChange, notices_for

# No agent may learn of the auditor's notes.
SILENT = (*PAPERWORK, "audit")

_SEEN = insert(task_versions)
_IS_NEWEST = _SEEN.on_conflict_do_update(
    index_elements=[task_versions.c.task_id],
    set_={"version": _SEEN.excluded.version},
    where=task_versions.c.version < _SEEN.excluded.version,
)
_LEFT_BEHIND = (notifications.c.task_id == bindparam("task"), notifications.c.stage != bindparam("current"))
_RELEASED = {"key": None, "stage": None}
_MOVE_ON = (
    closing(*_LEFT_BEHIND)
    .values(_RELEASED)
    .add_cte(
        update(notifications).where(*_LEFT_BEHIND, notifications.c.ended_at.is_not(None)).values(_RELEASED).cte()
    )
)


class Consumers:
    def __init__(self, store: Store, consumer: Consumer) -> None:
        self._store = store
        consumer.on(
            TaskCreated, self.on_task_created, when=lambda new: new.task.turn.actor in store.company.everyone
        )
        consumer.on(TaskMoved, self.on_task_changed)
        consumer.on(TaskUpdated, self.on_task_changed, when=lambda updated: updated.action not in SILENT)
        consumer.on(
            MessageSent, self.on_message, when=lambda sent: CEO in (*sent.wake.agents, sent.message.sender)
        )
        consumer.on(MessageEdited, self.on_message, when=lambda edited: CEO in edited.wake.agents)

    async def on_task_created(self, tx: Transaction, event: Event, created: TaskCreated) -> None:
        await self._follow(tx, TaskChange(created.task, event.actor))

    async def on_task_changed(self, tx: Transaction, event: Event, changed: TaskMoved | TaskUpdated) -> None:
        await self._follow(
            tx, TaskChange(changed.task, event.actor, changed.action, changed.note, changed.previous_assignee)
        )

    async def _follow(self, tx: Transaction, change: TaskChange) -> None:
        task, stage = change.task, change.stage
        if not await tx.execute(_IS_NEWEST, task_id=task.id, version=task.version):
            return
        await self._store.end(tx, _MOVE_ON, task=task.id, current=stage)
        for draft, recipient in notices_for(change, self._store.company):
            key = f"turn:{task.id}:{stage}" if draft.is_turn else None
            await self._store.post(tx, draft, [recipient], key=key, stage=stage)

    async def on_message(self, tx: Transaction, event: Event, said: MessageSent | MessageEdited) -> None:
        message = said.message
        if message.sender != CEO:
            draft = pb.Notification(
                type=pb.NOTIFICATION_TYPE_MENTION,
                subject=f"{message.sender} wrote to you in #{message.channel}",
                content=message.content,
                task_id=message.task_id,
                reference=f"{message.channel}/{message.id}",
            )
            await self._store.post(tx, draft, [CEO])
        elif message.reply_to:
            answered = notifications.c.reference == f"{message.channel}/{message.reply_to}"
            await self._store.end(tx, closing(notifications.c.recipient == CEO, answered))
