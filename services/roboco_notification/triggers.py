"""Which notices follow from a change to a task, and for whom. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256

from roboco.notification.v1 import notification_pb2 as pb
from roboco.task.v1 import task_pb2
from roboco_common import lifecycle as lc
from roboco_common.company import CEO, SYSTEM, Company, Role

type Kind = pb.NotificationType.ValueType

# What the task's next actor is told, by its status.
TURNS = {
    lc.BACKLOG: (pb.NOTIFICATION_TYPE_TASK_TURN, "Specification needed"),
    lc.PENDING: (pb.NOTIFICATION_TYPE_TASK_ASSIGNMENT, "Assigned to you"),
    lc.AWAITING_QA: (pb.NOTIFICATION_TYPE_REVIEW_REQUEST, "Review needed"),
    lc.AWAITING_PR: (pb.NOTIFICATION_TYPE_REVIEW_REQUEST, "Review needed"),
    lc.AWAITING_DOCS: (pb.NOTIFICATION_TYPE_DOCUMENTATION_REQUEST, "Documentation needed"),
    lc.NEEDS_REVISION: (pb.NOTIFICATION_TYPE_REVISION_REQUEST, "Revision needed"),
    lc.AWAITING_PM: (pb.NOTIFICATION_TYPE_TASK_APPROVAL, "Approval needed"),
    lc.AWAITING_CEO: (pb.NOTIFICATION_TYPE_TASK_APPROVAL, "Approval needed"),
    lc.BLOCKED: (pb.NOTIFICATION_TYPE_TASK_BLOCKED, "Blocked"),
    lc.QUARANTINED: (pb.NOTIFICATION_TYPE_TASK_QUARANTINED, "Quarantined"),
}
DECISION_NEEDED = (pb.NOTIFICATION_TYPE_TASK_TURN, "Decision needed")
# Turns that come about when a parent's children have failed it, or its agent has left the roster.
DECISIONS = ("submit_up", "assign", "cancel")
PRESSING = (
    pb.NOTIFICATION_TYPE_TASK_BLOCKED,
    pb.NOTIFICATION_TYPE_TASK_QUARANTINED,
    pb.NOTIFICATION_TYPE_LANDING_DELAYED,
)
# A long wait for other work, which is reported by itself if it is stuck.
QUEUES = (task_pb2.WAIT_DEPENDENCY, task_pb2.WAIT_CHILDREN, task_pb2.WAIT_BLOCKING_TASK)


@dataclass(frozen=True)
class TaskChange:
    task: task_pb2.Task
    by: str
    action: str = "create"
    note: str = ""
    previous_assignee: str = ""

    @property
    def stage(self) -> str:
        """Differs once the task has moved on, or once its landing is delayed for another reason."""
        turn = self.task.turn
        delay = turn.description if turn.wait == task_pb2.WAIT_LANDING else ""
        return f"{self.task.status}/{turn.actor}/{turn.wait}/{sha256(delay.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Notice:
    kind: Kind
    headline: str
    recipients: tuple[str, ...]
    # It tells its recipient that the task waits for them, which they hear once for each stage.
    is_turn: bool = False


def notices_for(change: TaskChange, company: Company) -> Iterator[tuple[pb.Notification, str]]:
    """Each notification with its recipient. Nobody gets two, or news of their own deed."""
    told = set()
    for notice in (*_news(change, company), *_turn(change)):
        for recipient in notice.recipients:
            # The inbox holds every turn of the CEO's, whoever brought it about.
            own_deed = recipient == change.by and not (notice.is_turn and recipient == CEO)
            if recipient in company.everyone and recipient not in told and not own_deed:
                told.add(recipient)
                yield _draft(notice, change), recipient


def _turn(change: TaskChange) -> Iterator[Notice]:
    task, turn = change.task, change.task.turn
    kind, headline = DECISION_NEEDED if turn.action in DECISIONS else TURNS.get(task.status, (None, ""))
    if kind:
        yield Notice(kind, "Escalated" if change.action == "escalate" else headline, (turn.actor,), is_turn=True)


def _news(change: TaskChange, company: Company) -> Iterator[Notice]:
    task, author, owner = change.task, change.task.assigned_to, change.task.owner
    actor = task.turn.actor

    def others(*slugs: str | None) -> tuple[str, ...]:
        """Not the next actor, who hears of the turn itself, and not the CEO, whose inbox is for what needs them."""
        return tuple(slug for slug in slugs if slug and slug not in (actor, CEO))

    if change.previous_assignee:
        yield Notice(pb.NOTIFICATION_TYPE_TASK_ASSIGNMENT, "No longer yours", others(change.previous_assignee))
    match change.action:
        case "qa_pass" | "pr_pass":
            yield Notice(pb.NOTIFICATION_TYPE_QA_PASSED, "Passed QA", others(author))
        case "checks_fail" | "void_verdict" if task.status != lc.AWAITING_PR:
            yield Notice(
                pb.NOTIFICATION_TYPE_REVISION_REQUEST, "Back with you", (author,), is_turn=actor == author
            )
        case "block" | "quarantine":
            auditor = company.first(Role.AUDITOR) if change.by == SYSTEM else None
            yield Notice(*TURNS[task.status], others(owner, author, auditor))
        case "unblock" | "release":
            # A task that returns to its author's review or assignment stage tells them that instead.
            if actor != author or task.status not in TURNS:
                yield Notice(pb.NOTIFICATION_TYPE_TASK_UNBLOCKED, "Unblocked", (author,), is_turn=actor == author)
        case "landing_delayed":
            yield Notice(pb.NOTIFICATION_TYPE_LANDING_DELAYED, "Landing delayed", (CEO,), is_turn=True)
        case "overdue":
            yield Notice(pb.NOTIFICATION_TYPE_TASK_OVERDUE, "Overdue", _overseers(task, company))
        case "update" if "priority" in change.note.split(", "):
            headline = f"Now {task_pb2.Priority.Name(task.priority).removeprefix('PRIORITY_')}"
            yield Notice(pb.NOTIFICATION_TYPE_PRIORITY_CHANGE, headline, (author,))
        case "land":
            yield Notice(pb.NOTIFICATION_TYPE_TASK_COMPLETED, "Completed", others(author, owner, task.created_by))
        case "cancel":
            creator = () if change.by == SYSTEM else (task.created_by,)
            yield Notice(pb.NOTIFICATION_TYPE_TASK_CANCELLED, "Cancelled", (*others(author, owner), *creator))


def _overseers(task: task_pb2.Task, company: Company) -> tuple[str, ...]:
    """The PM above whoever is late, and the CEO unless the task only stands in a queue."""
    pm = company.superior_of(task.owner) if task.turn.actor == task.owner else task.owner
    queued = task.status in (lc.BACKLOG, lc.PENDING) or task.turn.wait in QUEUES
    missed_deadline = task.HasField("deadline") and task.deadline.seconds <= task.update_time.seconds
    return (pm,) if queued and not missed_deadline else (pm, CEO)


def _draft(notice: Notice, change: TaskChange) -> pb.Notification:
    task, blocker = change.task, change.task.blocker
    lines = [
        blocker.reason,
        blocker.what_needed and f"Needed: {blocker.what_needed}",
        blocker.who_can_help and f"Who can help: {blocker.who_can_help}",
    ]
    # An edit's note only lists the fields.
    if change.note and change.note != blocker.reason and change.action != "update":
        lines.append(change.note if change.by == SYSTEM else f"{change.by}: {change.note}")
    if not any(lines):
        lines.append(task.turn.description)
    pressing = pb.URGENCY_HIGH if notice.kind in PRESSING else pb.URGENCY_NORMAL
    return pb.Notification(
        type=notice.kind,
        urgency=pb.URGENCY_URGENT if task.priority == task_pb2.PRIORITY_P0 else pressing,
        subject=f"{notice.headline}: {task.id} {task.title}",
        content="\n".join(filter(None, lines)),
        task_id=task.id,
        is_turn=notice.is_turn,
    )
