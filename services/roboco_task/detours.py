"""The rules for taking a task off its path, and for bringing it back. No I/O."""

from collections.abc import Sequence

from roboco.task.v1 import task_pb2 as pb
from roboco_common import lifecycle as lc
from roboco_common.company import CEO, Role
from roboco_common.errors import Refused
from roboco_common.redaction import clip
from roboco_task import turns
from roboco_task.change import Change

MOST_ISSUES = 30


def block(change: Change, reason: str, what_needed: str, blocker: pb.Blocker | None = None) -> None:
    """Hands the task to its PM, or to the one above if the PM is who is stuck. `blocker` may say otherwise."""
    task = change.task
    stuck = task.turn.actor if change.caller.role == Role.SYSTEM else change.caller.slug
    task.blocker.CopyFrom(blocker or pb.Blocker())
    task.blocker.MergeFrom(
        pb.Blocker(reason=clip(reason, 2000), what_needed=what_needed, raised_by=change.caller.slug)
    )
    if task.blocker.needs_ceo:
        task.blocker.resolver = CEO
    elif not (task.blocker.blocking_task_id or task.blocker.resolver):
        task.blocker.resolver = resolver_for(change, stuck)
    task.bookkeeping.return_to.append(task.status)
    change.move("block", lc.BLOCKED, reason)


def block_for_ceo(change: Change, reason: str, what_needed: str) -> None:
    block(change, reason, what_needed, pb.Blocker(needs_ceo=True))


def resolver_for(change: Change, stuck: str) -> str:
    if not (owner := turns.pm_of(change.task, change.company)):
        return CEO
    return change.company.superior_of(owner) if stuck == owner else owner


def escalate(change: Change, reason: str, *, needs_ceo: bool = False) -> None:
    task, blocker = change.task, change.task.blocker
    if blocker.resolver == CEO and not needs_ceo:
        raise Refused("ALREADY_ESCALATED", f"The CEO already has the blocker of {task.id}. Stop, and wait.")
    blocker.needs_ceo |= needs_ceo
    above = (
        change.company.superior_of(blocker.resolver)
        if blocker.resolver
        else resolver_for(change, blocker.raised_by)
    )
    blocker.resolver = CEO if needs_ceo else above
    change.record("escalate", reason)


def come_back(change: Change, action: str, note: str, *, slot_taken: bool) -> None:
    """Returns a blocked or quarantined task to the status that it was taken from."""
    task = change.task
    to = task.bookkeeping.return_to.pop()
    if to == lc.BLOCKED:
        # Quarantine replaced the blocker, and whoever releases the task has dealt with both.
        to = task.bookkeeping.return_to.pop()
    if to == lc.VERIFYING:
        to = lc.IN_PROGRESS
    if to in lc.USES_SLOT and slot_taken and not task.is_parent:
        to = lc.PAUSED
    if change.caller.role == Role.CEO:
        task.rework_rounds = 0
        task.bookkeeping.saw_red_base = False
    if note:
        tell(task, change.caller.slug, f'On "{clip(task.blocker.reason, 200)}", {change.caller.slug} says: {note}')
    task.ClearField("blocker")
    change.move(action, to, note)


def tell(task: pb.Task, author: str, text: str) -> None:
    """Adds to what the task's next actor is shown."""
    task.feedback.author = task.feedback.author or author
    task.feedback.issues[:] = [*task.feedback.issues, text][-MOST_ISSUES:]


def clear_verdicts(task: pb.Task) -> None:
    for criterion in task.acceptance_criteria:
        criterion.evidence = ""
    task.ClearField("approvals")
    task.docs_complete = False


def send_back(change: Change, action: str, issues: Sequence[str]) -> None:
    """Returns the task to its author, or to the CEO once that has happened too often."""
    task = change.task
    clear_verdicts(task)
    task.feedback.CopyFrom(pb.Feedback(author=change.caller.slug, issues=issues))
    task.rework_rounds += change.caller.role != Role.CEO
    change.move(action, lc.NEEDS_REVISION, "\n".join(issues))
    if change.caller.role != Role.CEO and task.rework_rounds >= change.settings.max_rework_rounds:
        reason = f"{task.id} has been sent back {task.rework_rounds} times. The last time: {issues[0]}"
        block_for_ceo(change, reason, "Unblock it with advice for its author, or cancel it.")
