"""Loads and saves tasks. A change, its history and its events commit together."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from sqlalchemy import (
    Insert,
    Integer,
    LargeBinary,
    Text,
    Update,
    bindparam,
    func,
    insert,
    literal_column,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import ARRAY

from roboco.task.v1.task_pb2 import Task
from roboco_common import lifecycle as lc
from roboco_common.database import Queries, Transaction
from roboco_common.errors import NotFound
from roboco_common.identity import Caller
from roboco_common.service import Service
from roboco_common.taskids import task_id, task_number
from roboco_task import turns
from roboco_task.change import Change, basic_view
from roboco_task.tables import history, tasks

ENGLISH: Any = literal_column("'english'")

# Frequent moves that only a task's author makes, so that a race is rare. Its loser tries again.
OPTIMISTIC = ("progress", "handoff")
# How soon a wait sees what another replica did.
POLL_SECONDS = 1.0

_NUMBER = bindparam("n", type_=Integer)
_WORDS = func.to_tsvector(ENGLISH, bindparam("text", type_=Text))
_COLUMNS = [column.name for column in tasks.columns if column.name not in ("number", "words", "auditor_notes")]
_VALUES = {name: bindparam(f"new_{name}", type_=tasks.c[name].type) for name in _COLUMNS}


def _with_history(write: Insert | Update) -> Insert:
    """A version that the history already has breaks its key, so a change to a stale task cannot commit."""
    written = write.returning(tasks.c.number).cte("written")
    entries = select(
        written.c.number,
        func.unnest(bindparam("versions", type_=ARRAY(Integer))),
        func.unnest(bindparam("entries", type_=ARRAY(LargeBinary))),
    )
    return insert(history).from_select(["task", "version", "entry"], entries)


_INSERT = _with_history(insert(tasks).values(number=_NUMBER, words=_WORDS, **_VALUES))
_UPDATE = _with_history(
    update(tasks).where(tasks.c.number == _NUMBER).values(words=func.coalesce(_WORDS, tasks.c.words), **_VALUES)
)
_GET = select(tasks.c.whole).where(tasks.c.number == _NUMBER)
_LOCK = _GET.with_for_update(key_share=True)
_HOLD = _GET.with_for_update(read=True)
_NEXT_NUMBER = select(func.nextval(literal_column("'tasks_number_seq'")))
_CHILDREN = select(tasks.c.basic).where(tasks.c.parent == _NUMBER).order_by(tasks.c.number)
_ACTIVE = select(tasks.c.basic).where(tasks.c.assigned_to == bindparam("agent"), tasks.c.uses_slot)


def found(name: str, stored: bytes | None) -> Task:
    if stored is None:
        raise NotFound("UNKNOWN_TASK", f"There is no {name}. List the tasks to see their ids.")
    return Task.FromString(stored)


async def children_of(db: Queries, parent_id: str) -> list[Task]:
    return [Task.FromString(stored) for stored in await db.values(_CHILDREN, n=task_number(parent_id))]


async def active_task_of(db: Queries, agent: str) -> Task | None:
    stored = await db.value(_ACTIVE, agent=agent)
    return None if stored is None else Task.FromString(stored)


async def held(tx: Transaction, name: str) -> Task:
    """A task that cannot change until this transaction ends."""
    return found(name, await tx.value(_HOLD, n=task_number(name)))


async def next_task_id(tx: Transaction) -> str:
    return task_id(await tx.value(_NEXT_NUMBER))


class Store:
    def __init__(self, service: Service) -> None:
        self.process = service.process
        self.db = service.db
        self.company = service.process.company
        # Called after a commit that left the service something to do by itself.
        self.on_due: Callable[[], None] = lambda: None
        self._watchers: dict[asyncio.Event, str] = {}

    async def get(self, name: str) -> Task:
        return found(name, await self.db.value(_GET, n=task_number(name)))

    def change(self, tx: Transaction, task: Task, caller: Caller) -> Change:
        return Change(task, caller, tx.now, self.company, self.process.settings)

    @asynccontextmanager
    async def locked(self, tx: Transaction, name: str, caller: Caller) -> AsyncIterator[Change]:
        # Locking before emitting keeps this task's events in commit order.
        read = _GET if tx.optimistic else _LOCK
        change = self.change(tx, found(name, await tx.value(read, n=task_number(name))), caller)
        yield change
        if change.history:
            await self.save(tx, change)

    @asynccontextmanager
    async def changing(
        self, name: str, caller: Caller, action: str = ""
    ) -> AsyncIterator[tuple[Transaction, Change]]:
        """One task in a transaction of its own. With `action`, only if the table allows the caller that move."""
        async with (
            self.db.transaction(optimistic=action in OPTIMISTIC) as tx,
            self.locked(tx, name, caller) as change,
        ):
            if action:
                change.require(action)
            yield tx, change

    async def save(self, tx: Transaction, change: Change) -> None:
        task = change.task
        is_new = 1 in change.history
        due_at = turns.due_time(task)
        waited = [*turns.unmet(task), task.blocker.blocking_task_id] if task.status not in lc.ENDED else []
        await tx.write(
            _INSERT if is_new else _UPDATE,
            n=task_number(task.id),
            text=f"{task.title}\n{task.description[:5000]}" if change.words_changed else None,
            versions=list(change.history),
            entries=[entry.SerializeToString() for entry in change.history.values()],
            new_uuid=task.uuid,
            new_status=lc.status_label(task.status),
            new_project=task.project,
            new_team=task.team,
            new_parent=task_number(task.parent_id) if task.parent_id else None,
            new_assigned_to=task.assigned_to or None,
            new_uses_slot=task.status in lc.USES_SLOT and not task.is_parent,
            new_next_actor=None if task.status in lc.ENDED else task.turn.actor,
            new_rank=turns.rank(task),
            new_allowed_agents=list(task.allowed_agents) or None,
            new_waits_for=[task_number(name) for name in waited if name] or None,
            new_due_at=due_at,
            new_basic=basic_view(task).SerializeToString(),
            new_whole=task.SerializeToString(),
        )
        for event in change.events:
            tx.emit(event, task_id=task.id, actor=change.caller.slug)
        tx.after_commit(partial(self._announce, task.id))
        if due_at and due_at <= tx.now:
            tx.after_commit(self.on_due)

    async def until(self, name: str, condition: Callable[[Task], bool], seconds: float) -> Task:
        """The task once it meets the condition, or as it is when the time is up."""
        now, changed = asyncio.get_running_loop().time, asyncio.Event()
        end, self._watchers[changed] = now() + seconds, name
        try:
            while True:
                changed.clear()
                if condition(task := await self.get(name)) or now() >= end:
                    return task
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), min(POLL_SECONDS, end - now()))
        finally:
            del self._watchers[changed]

    def _announce(self, name: str) -> None:
        for changed, watched in self._watchers.items():
            if watched == name:
                changed.set()
