"""Feeds the audit service events, moves its clock, and waits until it has judged them."""

from datetime import timedelta
from itertools import count

from roboco.audit.v1.audit_pb2 import FLAG_STATUS_RESOLVED
from roboco.events.v1.event_pb2 import CallRefused
from roboco.events.v1.messaging_events_pb2 import MessageSent
from roboco.events.v1.task_events_pb2 import TaskMoved, TaskUpdated
from roboco.messaging.v1.messaging_pb2 import Message, MessageType
from roboco.task.v1.task_pb2 import Task, TaskStatus
from roboco_common.protodata import enum_number
from tests.support.company import eventually


class Auditing:
    """Most of what the rules look for is refused by the services, so these events are made up."""

    def __init__(self, company):
        self.company = company
        self._statuses = {}
        self._message_ids = count(1)

    async def emit(self, payload, actor="system", task_id=""):
        await self.company.emit("audit", payload, actor=actor, task_id=task_id, key="in order")

    async def move(self, action, status, actor="be-dev-1", note="", previous="", task_id="TASK-1", **fields):
        before = self._statuses.get(task_id, enum_number(TaskStatus, "pending"))
        self._statuses[task_id] = enum_number(TaskStatus, status)
        task = self._task(task_id, **fields)
        moved = TaskMoved(task=task, action=action, from_status=before, note=note, previous_assignee=previous)
        await self.emit(moved, actor, task_id)

    async def update(self, action, actor="be-dev-1", note="", previous="", **fields):
        task = self._task("TASK-1", **fields)
        await self.emit(
            TaskUpdated(task=task, action=action, note=note, previous_assignee=previous), actor, task.id
        )

    async def say(self, sender, content, kind="dialogue", channel="backend-cell", automatic=False, **fields):
        message = Message(id=next(self._message_ids), sender=sender, content=content, channel=channel, **fields)
        message.type = enum_number(MessageType, kind)
        await self.emit(MessageSent(message=message, automatic=automatic), sender, message.task_id)
        return message.id

    async def refuse(self, actor, method="GetTask", reason="TASK_NOT_FOUND", channel=""):
        await self.emit(
            CallRefused(method=f"roboco.any.v1.Service/{method}", reason=reason, channel=channel), actor
        )

    async def caught_up(self):
        """Until every event so far is in the trail, and so has passed the rules."""

        async def recorded():
            events = len(await self.company.events())
            return (await self.company.sql("SELECT count(*) FROM audit.trail"))[0][0] >= events

        await eventually(recorded)

    async def swept(self):
        """The start of a second sweep shows that the first has ended."""
        [sweeper] = [loop for loop in self.company.service("audit").loops if loop.name == "audit.watches"]
        for _ in range(2):
            asked = self.company.clock.now()
            sweeper.wake()
            mark = "SELECT FROM audit.marks WHERE name = 'sweep' AND time >= $1"
            await eventually(lambda mark=mark, asked=asked: self.company.sql(mark, asked))

    async def after(self, **time):
        await self.caught_up()
        self.company.clock.advance(timedelta(**time))
        await self.swept()

    async def flags(self, rule="", **filters):
        await self.caught_up()
        await self.swept()
        return list((await self.company.ceo.ListFlags(rule=rule, **filters)).flags)

    async def subjects(self, rule):
        return [flag.subject for flag in await self.flags(rule)]

    async def resolved(self, rule):
        flags = await self.flags(rule, with_closed=True)
        return [flag.subject for flag in flags if flag.status == FLAG_STATUS_RESOLVED]

    def _task(self, task_id, **fields):
        known = {"id": task_id, "title": "Greet", "assigned_to": "be-dev-1", "status": self._statuses[task_id]}
        return Task(**known | fields)
