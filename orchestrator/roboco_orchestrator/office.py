"""What the orchestrator's parts share: the service, and the hints that they give each other."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

from roboco.task.v1.task_pb2 import Task
from roboco.task.v1.task_service_pb2 import GetTaskRequest
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_common.errors import Invalid
from roboco_common.service import Service

LONGEST_WAIT = 300
# How late a waiting call learns of a change that another replica made.
REPLICA_DELAY = 1.0


def checked_wait(seconds: float) -> float:
    if not 0 <= seconds <= LONGEST_WAIT:
        raise Invalid("INVALID_ARGUMENT", f"wait_seconds must lie between 0 and {LONGEST_WAIT}.")
    return seconds


class Office:
    def __init__(self, service: Service) -> None:
        self.process = process = service.process
        self.db = service.db
        self.clock = process.clock
        self.settings = process.settings
        self.company = process.company
        self.tasks = process.clients(TaskServiceStub)
        self.on_change: list[Callable[[], None]] = []
        self._news = asyncio.Event()

    def changed(self) -> None:
        """Something may have to start or stop."""
        for wake in self.on_change:
            wake()
        self.announce()

    def announce(self) -> None:
        """A call that waits in `until` may have its answer."""
        self._news.set()
        self._news = asyncio.Event()

    async def until[T](self, look: Callable[[], Awaitable[T]], seconds: float) -> T:
        """Looks until it finds something or the time is up, and returns the last thing that it found."""
        deadline = self.clock.now() + timedelta(seconds=checked_wait(seconds))
        while True:
            news = self._news
            found = await look()
            left = (deadline - self.clock.now()).total_seconds()
            if found or left <= 0:
                return found
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), min(left, REPLICA_DELAY))

    async def task(self, task_id: str) -> Task:
        return (await self.tasks.GetTask(GetTaskRequest(task_id=task_id))).task

    def local(self, time: datetime) -> datetime:
        return time.astimezone(self.company.timezone)

    def today(self) -> date:
        return self.local(self.clock.now()).date()

    def conversation_folder(self, conversation: str) -> Path:
        return self.process.home.path / "conversations" / conversation
