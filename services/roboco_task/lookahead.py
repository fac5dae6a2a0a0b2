"""Has a reviewer's checkout made one stage early, so that its turn does not begin with a clone and a setup command."""

from contextlib import suppress

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.task_events_pb2 import TaskMoved
from roboco_common import lifecycle as lc
from roboco_common.company import Role
from roboco_common.database import Transaction
from roboco_common.errors import Refused
from roboco_common.identity import SYSTEM_CALLER
from roboco_common.service import Service
from roboco_common.tracing import inner_span
from roboco_task import turns
from roboco_task.store import Store
from roboco_task.workspaces import Workspaces, acting

NEXT_REVIEWER = {lc.VERIFYING: Role.QA, lc.AWAITING_QA: Role.DOCUMENTER}


class Lookahead:
    """Only a head start, and so kept in memory: a run opens its checkout in any case."""

    def __init__(self, service: Service, store: Store, workspaces: Workspaces) -> None:
        self._store = store
        self._workspaces = workspaces
        # By task, the trace of its move.
        self._moved: dict[str, str] = {}
        self._loop = service.every("lookahead", 3600, self._prepare)
        service.consumer.on(TaskMoved, self._on_moved, when=lambda moved: moved.task.status in NEXT_REVIEWER)

    async def _on_moved(self, tx: Transaction, event: Event, moved: TaskMoved) -> None:
        self._moved[moved.task.id] = event.traceparent
        tx.after_commit(self._loop.wake)

    async def _prepare(self) -> None:
        company = self._store.company
        while self._moved:
            name, cause = self._moved.popitem()
            with suppress(Refused), inner_span("look ahead", cause, task_id=name):
                task = await self._store.get(name)
                role = None if task.bookkeeping.trial_checks else NEXT_REVIEWER.get(task.status)
                if role and (reviewer := turns.reviewer_of(task, role, company)):
                    await self._workspaces.prepare(task, acting(SYSTEM_CALLER, reviewer, company), wait_seconds=0)
