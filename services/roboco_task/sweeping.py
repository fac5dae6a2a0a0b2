"""The system's own turns: submitting parents, merging dependencies, and escalating what is overdue."""

from sqlalchemy import func, select

from roboco.task.v1 import task_pb2 as pb
from roboco_common import lifecycle as lc
from roboco_common.company import CEO
from roboco_common.errors import Refused, Unavailable
from roboco_common.identity import SYSTEM_CALLER
from roboco_common.protodata import moment
from roboco_common.taskids import task_id
from roboco_task import dependencies, detours, evidence, turns
from roboco_task.change import Change
from roboco_task.store import Store
from roboco_task.tables import tasks
from roboco_task.workspaces import Workspaces

BATCH = 100


class Sweeping:
    def __init__(self, store: Store, workspaces: Workspaces) -> None:
        self._store = store
        self._workspaces = workspaces
        self._clock = store.process.clock

    async def sweep(self) -> float | None:
        due = (
            select(tasks.c.number).where(tasks.c.due_at <= self._clock.now()).order_by(tasks.c.due_at).limit(BATCH)
        )
        for number in await self._store.db.values(due):
            task = await self._store.get(task_id(number))
            if turns.owes_git_work(task):
                await self._do_git_work(task)
            else:
                async with self._store.changing(task.id, SYSTEM_CALLER) as (_, change):
                    _escalate(change)
        soonest = await self._store.db.value(select(func.min(tasks.c.due_at)))
        return float((soonest - self._clock.now()).total_seconds()) if soonest else None

    async def follow_roster(self) -> None:
        """Finds each task's next actor anew, since `company.toml` may have dropped, added or moved an agent."""
        company, after = self._store.company, 0
        acting = select(tasks.c.number, tasks.c.whole).where(tasks.c.next_actor != "").order_by(tasks.c.number)
        while rows := await self._store.db.rows(acting.where(tasks.c.number > after).limit(BATCH)):
            after = rows[-1].number
            for task in (pb.Task.FromString(row.whole) for row in rows):
                if turns.turn_of(task, company).actor != task.turn.actor:
                    async with self._store.changing(task.id, SYSTEM_CALLER) as (_, change):
                        if change.task.version == task.version:
                            change.record("roster_changed")

    async def _do_git_work(self, task: pb.Task) -> None:
        try:
            if task.turn.wait == pb.WAIT_ASSEMBLY:
                await self._assemble(task)
            else:
                await self._merge_dependency(task, next(item for item in task.dependencies if item.sha_to_merge))
        except Unavailable:
            raise
        except Refused as refusal:
            async with self._store.changing(task.id, SYSTEM_CALLER) as (_, change):
                if change.task.version == task.version:
                    detours.block_for_ceo(change, refusal.guidance, "Mend that and unblock it, or cancel it.")

    async def _assemble(self, task: pb.Task) -> None:
        read = await self._workspaces.read(task, "")
        async with self._store.changing(task.id, SYSTEM_CALLER) as (_, change):
            if change.task.version == task.version:
                evidence.submit_up(change, read.work, "")

    async def _merge_dependency(self, task: pb.Task, dependency: pb.Dependency) -> None:
        conflicts = await self._workspaces.merge_dependency(task, dependency.sha_to_merge)
        async with self._store.changing(task.id, SYSTEM_CALLER) as (_, change):
            if change.task.version != task.version:
                return
            if conflicts:
                reason = f"{dependency.task_id} conflicts with this task's base in {', '.join(conflicts[:20])}."
                dependencies.give_up(change, dependency.task_id, reason)
                return
            merged = change.task.dependencies[list(task.dependencies).index(dependency)]
            merged.met, merged.sha_to_merge = True, ""
            change.record("dependency_merged", dependency.task_id)


def _escalate(change: Change) -> None:
    task, books = change.task, change.task.bookkeeping
    if task.status in lc.ENDED:
        return
    if task.HasField("deadline") and not books.deadline_missed and moment(task.deadline) <= change.now:
        books.deadline_missed = True
        change.record("overdue", f"Its deadline has passed. {task.turn.description}")
    if task.turn.overdue or moment(task.turn.deadline) > change.now:
        return
    if task.status == lc.BLOCKED and task.turn.actor not in ("", CEO):
        detours.escalate(change, f"{task.turn.actor} has not resolved the blocker in time.")
    else:
        task.turn.overdue = True
        change.record("overdue", task.turn.description)
