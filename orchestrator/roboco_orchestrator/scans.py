"""What a PM's periodic scan looks for, in plain code. A finding's key keeps it from being reported twice."""

from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import select

from roboco.messaging.v1 import messaging_pb2
from roboco.messaging.v1.messaging_pb2_grpc import MessagingServiceStub
from roboco.task.v1.task_pb2 import WAIT_DEPENDENCY, Task
from roboco.task.v1.task_service_pb2 import ListTasksRequest
from roboco_common.company import BOARD, CEO, Role
from roboco_common.lifecycle import BLOCKED, CLAIMED, IN_PROGRESS
from roboco_common.protodata import moment
from roboco_common.redaction import clip
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import LIVE
from roboco_orchestrator.tables import runs

DEADLINE_NEAR = timedelta(hours=24)


class Finding(NamedTuple):
    team: str
    key: str
    text: str


class Scanner:
    def __init__(self, office: Office) -> None:
        self._office = office
        self._hours = office.settings.scan_stuck_hours
        self._now = office.clock.now()
        self._long_ago = self._now - timedelta(hours=self._hours)

    async def findings(self) -> AsyncIterator[Finding]:
        # After a night's hold every task looks stuck, though its run has just begun.
        fresh = set(
            await self._office.db.values(select(runs.c.task_id).where(LIVE, runs.c.started_at > self._long_ago))
        )
        request = ListTasksRequest(open_only=True, page_size=200)
        while True:
            page = await self._office.tasks.ListTasks(request)
            for task in page.tasks:
                for team, kind, words in () if task.id in fresh else self._troubles(task):
                    text = f"{task.id} {clip(task.title, 80)!r}: {words}. {clip(task.turn.description, 150)}"
                    yield Finding(team, f"finding {task.id} {kind} {task.advances}", text)
            request.page_token = page.next_page_token
            if not request.page_token:
                break
        for cell in self._office.company.cells:
            if question := await self._unanswered(cell):
                text = f"Nobody has answered {question.sender}'s message {question.id} in #{question.channel}."
                yield Finding(cell, f"finding message {question.id}", text)

    def _troubles(self, task: Task) -> Iterator[tuple[str, str, str]]:
        """A PM is started for its own turns anyway, and cannot help with the CEO's."""
        if task.turn.actor in (CEO, task.owner):
            return
        quiet = moment(task.update_time) < self._long_ago
        if quiet and task.status in (CLAIMED, IN_PROGRESS) and not task.is_parent:
            yield task.team, "stuck", f"{task.assigned_to} has not moved it for over {self._hours:g} hours"
        if quiet and task.status == BLOCKED:
            yield task.team, "blocked", f"it has been blocked for over {self._hours:g} hours"
        if task.turn.wait == WAIT_DEPENDENCY and task.turn.overdue:
            yield BOARD, "dependency", "it has waited too long for another task"
        if task.HasField("deadline") and moment(task.deadline) - self._now < DEADLINE_NEAR:
            yield task.team, "deadline", f"it is due by {task.deadline.ToJsonString()}"

    async def _unanswered(self, cell: str) -> messaging_pb2.Message | None:
        """An old question in the cell's channel, by anyone but its PM, after which nobody has said anything."""
        company = self._office.company
        if (channel := company.cell_channel(cell)) is None:
            return None
        messaging = self._office.process.clients(MessagingServiceStub)
        page = await messaging.ListMessages(messaging_pb2.ListMessagesRequest(channel=channel))
        said = [
            message
            for message in page.messages
            if message.type == messaging_pb2.MESSAGE_TYPE_DIALOGUE or message.reply_to
        ]
        last = max(said, key=lambda message: message.id, default=None)
        if last is None or last.sender == company.first(Role.CELL_PM, cell):
            return None
        return last if "?" in last.content and moment(last.create_time) < self._long_ago else None
