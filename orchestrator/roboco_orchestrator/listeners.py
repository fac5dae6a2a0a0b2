"""What the other services' events mean for agents."""

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.messaging_events_pb2 import MessageEdited, MessageSent
from roboco.events.v1.notification_events_pb2 import NotificationSent
from roboco.events.v1.task_events_pb2 import TaskCreated, TaskMoved, TaskUpdated
from roboco.notification.v1.notification_pb2 import NotificationType
from roboco.task.v1.task_pb2 import Task
from roboco_common.company import Role
from roboco_common.consumer import Consumer
from roboco_common.database import Transaction
from roboco_common.lifecycle import COMPLETED, ENDED, status_label
from roboco_common.protodata import enum_label, moment
from roboco_orchestrator import wakes
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import LIVE, run_number, stop_runs
from roboco_orchestrator.tables import completions, runs, waits

# When someone else makes one of these moves, whoever works on the task must stop at once.
TAKES_AWAY = ("assign", "unclaim", "pause", "block", "quarantine", "cancel")
CHANGES_NO_TURN = ("progress", "handoff", "plan", "checkout")
SPECIFICATION = {"title", "description", "acceptance_criteria"}


class Listeners:
    def __init__(self, office: Office, causes: dict[str, str]) -> None:
        self._office = office
        self._causes = causes

    def listen(self, consumer: Consumer) -> None:
        spawning = self._office.settings.spawn_agents
        consumer.on(TaskMoved, self._on_task, lambda moved: spawning or moved.task.status == COMPLETED)
        if spawning:
            consumer.on(TaskCreated, self._on_task)
            consumer.on(TaskUpdated, self._on_task, lambda updated: updated.action not in CHANGES_NO_TURN)
        consumer.on(MessageSent, self._on_message, lambda sent: bool(sent.wake.agents))
        consumer.on(MessageEdited, self._on_message, lambda edited: bool(edited.wake.agents))
        consumer.on(NotificationSent, self._on_notification, lambda sent: sent.wakes)

    async def _on_task(self, tx: Transaction, event: Event, change: TaskCreated | TaskMoved | TaskUpdated) -> None:
        task = change.task
        tx.after_commit(self._office.changed)
        if event.traceparent:
            self._causes[task.id] = event.traceparent
        if isinstance(change, TaskCreated):
            return
        if task.status in ENDED:
            self._causes.pop(task.id, None)
        if change.action in TAKES_AWAY:
            # The version keeps a late event from stopping a run that began after it.
            others = (runs.c.task_id == task.id, runs.c.task_version < task.version)
            movers_run = run_number(event.run_id) if event.run_id else 0
            why = f"{event.actor} moved {task.id} ({change.action}), which is now {status_label(task.status)}."
            await stop_runs(tx, why, *others, runs.c.number != movers_run)
        if isinstance(change, TaskMoved) or change.action == "assign":
            await wakes.end_waits(tx, waits.c.task_id == task.id, waits.c.started_at < moment(event.time))
        if change.action == "update" and not SPECIFICATION.isdisjoint(change.note.split(", ")):
            await self._on_respecified(tx, event, task)
        if task.status == COMPLETED:
            await self._on_completed(tx, task)

    async def _on_respecified(self, tx: Transaction, event: Event, task: Task) -> None:
        """A run has the task as it was at its start, and would build or pass what is no longer asked for."""
        agent = task.turn.actor
        behind = (LIVE, runs.c.agent == agent, runs.c.task_id == task.id, runs.c.task_version < task.version)
        if agent != event.actor and await tx.row(select(runs.c.number).where(*behind)):
            text = f"{event.actor} changed what {task.id} asks for. Read it with roboco_task_get before you go on."
            await wakes.add(self._office, tx, agent, "notification", text, task_id=task.id)

    async def _on_completed(self, tx: Transaction, task: Task) -> None:
        record = insert(completions).on_conflict_do_nothing()
        is_new = await tx.execute(record, task_id=task.id, title=task.title, team=task.team, at=tx.now)
        marketing = self._office.company.first(Role.HEAD_MARKETING)
        if is_new and task.major and not task.parent_id and marketing:
            text = (
                f"The major task {task.id} has landed. Read it with roboco_task_get, check its public docs, and "
                "draft the announcement for the CEO."
            )
            await wakes.add(self._office, tx, marketing, "schedule", text, task_id=task.id)

    async def _on_message(self, tx: Transaction, event: Event, sent: MessageSent | MessageEdited) -> None:
        message = sent.message
        heading = f"{message.sender} wrote to you in #{message.channel} (message {message.id})."
        self._causes |= dict.fromkeys(sent.wake.agents, event.traceparent)
        agents, chain = sent.wake.agents, sent.wake.chain_length
        await wakes.relay(self._office, tx, event, agents, heading, message.content, message.id, chain)

    async def _on_notification(self, tx: Transaction, event: Event, sent: NotificationSent) -> None:
        notice = sent.notification
        kind = enum_label(NotificationType, notice.type)
        heading = f"{notice.sender} sent you notification {notice.id} ({kind})."
        heading += " It asks for roboco_notify_ack." if notice.requires_ack else ""
        self._causes[notice.recipient] = event.traceparent
        await wakes.relay(self._office, tx, event, [notice.recipient], heading, notice.content)
