"""What follows from other tasks' endings, and from what the project service finds."""

from collections import Counter

from sqlalchemy import select

from roboco.events.v1 import project_events_pb2 as project
from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.task_events_pb2 import TaskMoved
from roboco.task.v1.task_pb2 import ChildCounts
from roboco_common import lifecycle as lc
from roboco_common.company import SYSTEM
from roboco_common.consumer import Consumer
from roboco_common.database import Transaction
from roboco_common.identity import SYSTEM_CALLER
from roboco_common.taskids import task_id, task_number
from roboco_task import dependencies, detours, evidence, placement
from roboco_task.store import Store, active_task_of, children_of, held
from roboco_task.tables import tasks


class Consumers:
    def __init__(self, store: Store, consumer: Consumer) -> None:
        self._store = store
        consumer.on(TaskMoved, self.on_task_ended, when=lambda moved: moved.task.status in lc.ENDED)
        consumer.on(project.ProjectSaved, self.on_project_saved)
        consumer.on(project.ChecksFinished, self.on_checks_finished)
        consumer.on(project.LandingDelayed, self.on_landing_delayed)
        consumer.on(project.LandingFinished, self.on_landing_finished)
        consumer.on(project.TaskReverted, self.on_task_reverted)
        consumer.on(project.PullRequestOpened, self.on_pull_request_opened)
        consumer.on(project.PullRequestFaulted, self.on_pull_request_faulted)
        consumer.on(project.PullRequestClosed, self.on_pull_request_closed)

    async def on_task_ended(self, tx: Transaction, event: Event, moved: TaskMoved) -> None:
        if moved.task.parent_id:
            async with self._store.locked(tx, moved.task.parent_id, SYSTEM_CALLER) as parent:
                statuses = Counter(child.status for child in await children_of(tx, parent.task.id))
                completed, cancelled = statuses.pop(lc.COMPLETED, 0), statuses.pop(lc.CANCELLED, 0)
                parent.task.advances += completed > parent.task.child_counts.completed
                parent.task.child_counts.CopyFrom(
                    ChildCounts(open=statuses.total(), completed=completed, cancelled=cancelled)
                )
                if parent.task.status not in lc.ENDED:
                    parent.record("child_ended", f"{moved.task.id} is {lc.status_label(moved.task.status)}.")
        waiting = select(tasks.c.number).where(tasks.c.waits_for.contains([task_number(moved.task.id)]))
        for number in await tx.values(waiting.order_by(tasks.c.number)):
            async with self._store.locked(tx, task_id(number), SYSTEM_CALLER) as change:
                slot_taken = await active_task_of(tx, change.task.assigned_to) is not None
                if change.task.status not in lc.ENDED:
                    dependencies.on_waited_task_ended(change, await held(tx, moved.task.id), slot_taken=slot_taken)

    async def on_project_saved(self, tx: Transaction, event: Event, saved: project.ProjectSaved) -> None:
        company, open_here = (
            self._store.company,
            (tasks.c.project == saved.project.slug, tasks.c.next_actor.is_not(None)),
        )
        for cell in company.cells:
            allowed = placement.allowed_agents(saved.project, cell, company)
            differs = tasks.c.allowed_agents.is_distinct_from(allowed or None)
            for number in await tx.values(select(tasks.c.number).where(*open_here, tasks.c.team == cell, differs)):
                async with self._store.locked(tx, task_id(number), SYSTEM_CALLER) as change:
                    change.task.allowed_agents[:] = allowed
                    change.record("update", "allowed_agents")

    async def on_checks_finished(self, tx: Transaction, event: Event, finished: project.ChecksFinished) -> None:
        async with self._store.locked(tx, finished.task_id, SYSTEM_CALLER) as change:
            if change.task.status == lc.VERIFYING and change.task.bookkeeping.check_attempt == finished.attempt:
                evidence.finish_checks(change, finished.report)

    async def on_landing_delayed(self, tx: Transaction, event: Event, delayed: project.LandingDelayed) -> None:
        async with self._store.locked(tx, delayed.task_id, SYSTEM_CALLER) as change:
            if change.task.landing.queued and change.task.bookkeeping.landing_attempt == delayed.attempt:
                change.task.landing.detail = delayed.detail
                change.record("landing_delayed", delayed.detail)

    async def on_landing_finished(self, tx: Transaction, event: Event, finished: project.LandingFinished) -> None:
        async with self._store.locked(tx, finished.task_id, SYSTEM_CALLER) as change:
            evidence.finish_landing(change, finished)

    async def on_task_reverted(self, tx: Transaction, event: Event, reverted: project.TaskReverted) -> None:
        async with self._store.locked(tx, reverted.task_id, SYSTEM_CALLER) as change:
            change.task.landing.revert_sha = reverted.revert_sha
            change.record("revert", reverted.revert_sha)

    async def on_pull_request_opened(
        self, tx: Transaction, event: Event, opened: project.PullRequestOpened
    ) -> None:
        async with self._store.locked(tx, opened.task_id, SYSTEM_CALLER) as change:
            if change.task.pr_url != opened.url:
                change.task.pr_number, change.task.pr_url = opened.number, opened.url
                change.record("pull_request", opened.url)

    async def on_pull_request_faulted(
        self, tx: Transaction, event: Event, faulted: project.PullRequestFaulted
    ) -> None:
        async with self._store.locked(tx, faulted.task_id, SYSTEM_CALLER) as change:
            task, issues = change.task, faulted.issues[: detours.MOST_ISSUES]
            if task.status in lc.APPROVING:
                task.ClearField("landing")
                detours.send_back(change, "bounce", issues)
            elif task.status not in lc.ENDED:
                for issue in issues:
                    detours.tell(task, SYSTEM, issue)
                change.record("feedback", "\n".join(issues))

    async def on_pull_request_closed(
        self, tx: Transaction, event: Event, closed: project.PullRequestClosed
    ) -> None:
        async with self._store.locked(tx, closed.task_id, SYSTEM_CALLER) as change:
            if change.task.status in lc.MOVES["block"].allowed_from:
                change.task.ClearField("landing")
                reason = f"{closed.closed_by} closed its pull request without merging it."
                detours.block_for_ceo(change, reason, "Cancel it, or unblock it to go on.")
