"""The rules about a task's way through the lifecycle."""

from collections.abc import Sequence

from sqlalchemy import Text, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import ARRAY, insert

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.orchestrator_events_pb2 import AlertRaised
from roboco.events.v1.project_events_pb2 import CommitsRecorded
from roboco.events.v1.task_events_pb2 import TaskMoved, TaskUpdated
from roboco_audit import waits
from roboco_audit.flags import Flags
from roboco_audit.rules import RULES, Finding, is_manager
from roboco_audit.tables import Time, completions, trail, watches
from roboco_audit.watches import Watches, evidence_of
from roboco_common import lifecycle as at
from roboco_common.company import CEO
from roboco_common.database import Transaction
from roboco_common.process import Process
from roboco_common.protodata import moment

# The author's clocks stand still here, and go on afterwards.
SET_ASIDE = (at.BLOCKED, at.PAUSED, at.VERIFYING, at.QUARANTINED)
CLOCKS_IN = {at.CLAIMED: ("no_plan",), at.IN_PROGRESS: ("no_commits", "no_messages")}
AUTHOR_CLOCKS = ("no_plan", "no_commits", "no_messages")
BLOCK_CLOCKS = ("blocked_too_long", "blocker_no_pm_response")

_MOVES_OF = (
    select(trail.c.event)
    .where(trail.c.task_id == bindparam("task"), trail.c.kind == "TaskMoved")
    .order_by("position")
)
_heard = select(
    func.unnest(bindparam("agents", type_=ARRAY(Text))).label("agent"),
    func.unnest(bindparam("times", type_=ARRAY(Time))).label("time"),
).subquery()
_HEARD_FROM = (
    update(watches)
    .where(watches.c.rule == "no_messages", watches.c.agent == _heard.c.agent)
    .values(started_at=func.greatest(watches.c.started_at, _heard.c.time))
    .returning(watches.c.subject, watches.c.due_at)
)


class TaskRules:
    def __init__(self, process: Process, flags: Flags, watching: Watches) -> None:
        self._settings = process.settings
        self._company = process.company
        self._flags = flags
        self._watches = watching

    async def heard_from(self, tx: Transaction, events: Sequence[Event]) -> None:
        """Whatever an author writes sets no_messages back. It takes one statement for a whole batch."""
        if latest := {event.actor: moment(event.time) for event in events if event.actor in self._company.agents}:
            for subject, due_at in await tx.rows(_HEARD_FROM, agents=list(latest), times=list(latest.values())):
                if due_at is None:
                    await self._watches.restart(tx, "no_messages", subject)

    async def on_move(self, tx: Transaction, event: Event, move: TaskMoved) -> None:
        task, now = move.task, moment(event.time)
        if move.from_status in SET_ASIDE and task.status not in SET_ASIDE:
            await waits.end(tx, task.id, "status", now)
        elif task.status in SET_ASIDE:
            await waits.begin(tx, task.id, "status", now)
        await self._stop_clocks(tx, move)
        if not task.is_parent:
            for rule in CLOCKS_IN.get(task.status, ()):
                await self._watches.start(tx, event, rule, task.id, task.assigned_to, task.title, task_id=task.id)
        await self._check_reassignment(tx, event, move)
        if move.from_status in (at.BLOCKED, at.QUARANTINED):
            await self._flags.resolve(tx, [("task_quarantined", task.id), ("systemic_failure", task.id)])
        await self._on_arrival(tx, event, move)

    def cares_for(self, change: TaskUpdated) -> bool:
        return change.action == "plan" or bool(change.previous_assignee) or change.task.status == at.BLOCKED

    async def on_update(self, tx: Transaction, event: Event, change: TaskUpdated) -> None:
        task = change.task
        settled = ["no_plan"] if change.action == "plan" else []
        if task.status == at.BLOCKED and is_manager(self._company, event.actor):
            settled.append("blocker_no_pm_response")
        if change.previous_assignee:
            settled += AUTHOR_CLOCKS
        await self._watches.stop_all(tx, [(rule, task.id) for rule in settled])
        await self._check_reassignment(tx, event, change)

    async def on_commits(self, tx: Transaction, event: Event, recorded: CommitsRecorded) -> None:
        shas = [commit.sha for commit in recorded.commits]
        if recorded.secret_found:
            description = (
                f"The commits of {recorded.task_id} hold what looks like a secret. "
                "If it is real, keep the task from landing, and replace the secret."
            )
            evidence = evidence_of(event, *(f"commit {sha[:12]}" for sha in shas))
            where = (recorded.task_id, recorded.agent)
            await self._flags.record(
                tx, Finding("potential_secret_exposure", recorded.task_id, description, evidence, *where)
            )
        subject = f"{recorded.task_id} {shas[0]}"
        await self._watches.start(
            tx, event, "commits", subject, recorded.agent, task_id=recorded.task_id, parties=shas
        )

    async def on_systemic_failure(self, tx: Transaction, event: Event, alert: AlertRaised) -> None:
        finding = Finding("systemic_failure", alert.subject, alert.text, evidence_of(event), alert.subject)
        await self._flags.record(tx, finding)

    async def _stop_clocks(self, tx: Transaction, move: TaskMoved) -> None:
        task = move.task
        if task.status in at.ENDED:
            await self._watches.stop(tx, watches.c.task_id == task.id, watches.c.rule.in_(RULES))
            return
        running = AUTHOR_CLOCKS if task.status in SET_ASIDE else CLOCKS_IN.get(task.status, ())
        over = [rule for rule in AUTHOR_CLOCKS if rule not in running or move.previous_assignee or task.is_parent]
        if move.from_status == at.BLOCKED:
            over += BLOCK_CLOCKS
        await self._watches.stop_all(tx, [(rule, task.id) for rule in over])

    async def _on_arrival(self, tx: Transaction, event: Event, move: TaskMoved) -> None:
        task, blocker = move.task, move.task.blocker

        async def watch(rule: str, agent: str = task.assigned_to, detail: str = "") -> None:
            await self._watches.start(tx, event, rule, task.id, agent, detail, task_id=task.id)

        async def flag(rule: str, description: str, evidence: list[str]) -> None:
            await self._flags.record(tx, Finding(rule, task.id, description, evidence, task.id, task.assigned_to))

        if task.status == at.BLOCKED:
            await watch("blocked_too_long", detail=blocker.reason)
            if (
                blocker.resolver != CEO
                and is_manager(self._company, blocker.resolver)
                and not blocker.blocking_task_id
            ):
                await watch("blocker_no_pm_response", blocker.resolver, blocker.reason)
        elif task.status == at.QUARANTINED:
            reason = blocker.reason or move.note
            await flag("task_quarantined", f"{task.id} was quarantined: {reason}", evidence_of(event))
        elif task.status == at.AWAITING_QA and move.from_status == at.VERIFYING:
            await watch("submission")
        elif move.action == "submit_docs":
            await watch("documentation", event.actor)
        elif move.action in ("qa_fail", "pr_fail"):
            rejections = await self._earlier(tx, task.id, ("qa_fail", "pr_fail"))
            if len(rejections) >= self._settings.multiple_qa_rejections:
                shown = rejections if len(rejections) == self._settings.multiple_qa_rejections else rejections[-1:]
                await flag("multiple_qa_rejections", f"QA has rejected {task.id} {len(rejections)} times.", shown)
        elif task.status == at.COMPLETED and not task.is_parent:
            if not await self._earlier(tx, task.id, ("qa_pass",)):
                await flag(
                    "skipped_qa", f"{task.id} was completed without passing QA.", evidence_of(event, move.note)
                )
            await watch("completion")
            completed = insert(completions).on_conflict_do_nothing()
            await tx.execute(completed, task_id=task.id, completed_at=moment(event.time))

    async def _check_reassignment(self, tx: Transaction, event: Event, change: TaskMoved | TaskUpdated) -> None:
        task = change.task
        if change.previous_assignee and task.assigned_to and not change.note:
            description = f"{task.id} went from {change.previous_assignee} to {task.assigned_to} without a reason."
            finding = Finding(
                "reassign_without_reason", task.id, description, evidence_of(event), task.id, event.actor
            )
            await self._flags.record(tx, finding)

    async def _earlier(self, tx: Transaction, task_id: str, actions: Sequence[str]) -> list[str]:
        """The task's moves of these kinds so far, as evidence."""
        events = map(Event.FromString, await tx.values(_MOVES_OF, task=task_id))
        moves = ((event, TaskMoved.FromString(event.payload.value)) for event in events)
        return [f"event {event.id}: {move.note}" for event, move in moves if move.action in actions]
