"""The rules that tie checks, verdicts, approvals and landing to one commit. No I/O."""

from collections.abc import Sequence

from roboco.events.v1.project_events_pb2 import LandingFinished
from roboco.events.v1.task_events_pb2 import ChecksRequested, LandingRequested
from roboco.project.v1 import work_pb2 as git
from roboco.task.v1 import task_pb2 as pb
from roboco.task.v1.task_service_pb2 import Evidence
from roboco_common import lifecycle as lc
from roboco_common.company import SYSTEM
from roboco_common.errors import Invalid, Refused
from roboco_common.protodata import timestamp
from roboco_task import detours, turns
from roboco_task.change import Change, ref_of

LANDED = (git.LANDING_OUTCOME_MERGED, git.LANDING_OUTCOME_ALREADY_MERGED, git.LANDING_OUTCOME_EMPTY)
AUTHORS_FAULT = (git.LANDING_OUTCOME_CONFLICT, git.LANDING_OUTCOME_RED)


def take_work(task: pb.Task, work: git.Work) -> None:
    task.advances += work.head_sha != task.submitted_sha
    task.work.CopyFrom(work)
    task.submitted_sha = work.head_sha
    task.branch_name = work.branch
    detours.clear_verdicts(task)
    task.ClearField("landing")


def verify(change: Change, action: str, work: git.Work, *, trial: bool = False) -> None:
    task, books = change.task, change.task.bookkeeping
    take_work(task, work)
    task.ClearField("checks")
    books.check_attempt += 1
    books.trial_checks = trial
    change.move(action, lc.VERIFYING, work.head_sha)
    change.events.append(
        ChecksRequested(
            task=ref_of(task), base_sha=work.base_sha, head_sha=work.head_sha, attempt=books.check_attempt
        )
    )


def finish_checks(change: Change, report: git.CheckReport) -> None:
    task, books = change.task, change.task.bookkeeping
    task.checks.CopyFrom(report)
    if task.feedback.author == SYSTEM:
        task.ClearField("feedback")
    if report.outcome == git.CHECK_OUTCOME_PASSED:
        change.move("checks_pass", lc.IN_PROGRESS if books.trial_checks else lc.AWAITING_QA, report.summary)
        return
    red_base = report.outcome == git.CHECK_OUTCOME_RED_BASE
    advice = " If mending that is part of your task, do so. If not, call roboco_task_block." if red_base else ""
    task.feedback.CopyFrom(pb.Feedback(author=SYSTEM, issues=[report.summary + advice]))
    change.move("checks_fail", lc.IN_PROGRESS, report.summary)
    # The author hears of a red base once, in case its task is to mend it. A second try would only be waste.
    if report.outcome == git.CHECK_OUTCOME_UNKNOWN or (red_base and books.saw_red_base):
        detours.block_for_ceo(
            change, report.summary, "Mend the project's checks or its target branch, then unblock."
        )
    books.saw_red_base |= red_base


def give_verdict(change: Change, notes: str, evidence: Sequence[Evidence]) -> None:
    task = change.task
    given = {item.id: item.evidence for item in evidence if item.evidence}
    known = {criterion.id for criterion in task.acceptance_criteria}
    problems = [
        f"Evidence for criterion {c.id}: {c.text}"
        for c in task.acceptance_criteria
        if not given.get(c.id, c.evidence)
    ]
    numbers = ", ".join(map(str, sorted(known)))
    problems += [f"There is no criterion {number}: they are {numbers}." for number in given.keys() - known]
    if problems:
        raise Invalid(
            "MISSING_EVIDENCE", "Give evidence for each criterion. If one does not hold, fail the task.", problems
        )
    for criterion in task.acceptance_criteria:
        criterion.evidence = given.get(criterion.id, criterion.evidence)
    task.qa_notes = notes
    task.ClearField("feedback")
    sign(change, notes)


def sign(change: Change, notes: str) -> None:
    task, caller = change.task, change.caller
    earlier = [approval for approval in task.approvals if approval.role != caller.role]
    signed = pb.Approval(
        approver=caller.slug, role=caller.role, sha=task.work.head_sha, time=timestamp(change.now), notes=notes
    )
    approvals = pb.Task(approvals=[*earlier, signed]).approvals
    task.ClearField("approvals")
    task.approvals.extend(approvals)


def void_verdict(change: Change, work: git.Work, *, slot_taken: bool) -> None:
    """More than docs changed after the review: the author committed, or a parent's child was reverted."""
    if not work.files:
        return_to_author(change, "A change after the review left the diff against the target branch empty.")
    elif change.task.is_parent:
        take_work(change.task, work)
        change.move("void_verdict", lc.AWAITING_PR, "Its branch changed after the review.")
    elif slot_taken:
        return_to_author(
            change, "Code changed after the review, which voids it. Submit the task again.", lc.PAUSED
        )
    else:
        verify(change, "void_verdict", work)


def return_to_author(change: Change, reason: str, to: lc.Status = lc.NEEDS_REVISION) -> None:
    """Voids the verdict on work that its author has to submit again. It is no rejection."""
    detours.clear_verdicts(change.task)
    change.task.feedback.CopyFrom(pb.Feedback(author=SYSTEM, issues=[reason]))
    change.move("void_verdict", to, reason)


def submit_up(change: Change, work: git.Work, notes: str) -> None:
    task = change.task
    if task.child_counts.open:
        raise Refused(
            "CHILDREN_OPEN", f"{task.id} has open children. Stop: RoboCo submits it once they have ended."
        )
    if not task.child_counts.completed:
        raise Refused("NOTHING_BUILT", f"No child of {task.id} has completed. Create one, or cancel the task.")
    take_work(task, work)
    task.dev_notes = notes or task.dev_notes
    task.bookkeeping.children_at_submission = turns.ended_children(task)
    change.move("submit_up", lc.AWAITING_PR if work.files else lc.AWAITING_PM, notes)


def land(change: Change, action: str, notes: str) -> None:
    """After the last approval."""
    task = change.task
    if task.is_parent and not task.work.files:
        change.record(action, notes)
        change.move("land", lc.COMPLETED, "Its children hold the work, and it has nothing of its own to merge.")
        return
    task.bookkeeping.landing_attempt += 1
    task.landing.CopyFrom(pb.Landing(queued=True, target_branch=task.work.target_branch))
    change.record(action, notes)
    attempt = task.bookkeeping.landing_attempt
    change.events.append(LandingRequested(task=ref_of(task), head_sha=task.work.head_sha, attempt=attempt))


def finish_landing(change: Change, finished: LandingFinished) -> None:
    task = change.task
    current = task.landing.queued and finished.attempt == task.bookkeeping.landing_attempt
    if task.status in lc.ENDED or not (current or finished.outcome in LANDED):
        return
    task.landing.CopyFrom(
        pb.Landing(
            outcome=finished.outcome,
            target_branch=finished.target_branch,
            merge_sha=finished.merge_sha,
            detail=finished.detail,
            checks=finished.report,
        )
    )
    if finished.outcome in LANDED:
        task.ClearField("blocker")
        action = "land" if task.status in lc.APPROVING else "merged_by_hand"
        change.move(action, lc.COMPLETED, f"{finished.merge_sha} is in {finished.target_branch}.")
    elif finished.outcome in AUTHORS_FAULT:
        detours.send_back(change, "bounce", [finished.detail])
    else:
        detours.block_for_ceo(change, finished.detail, "Mend that, then approve the task again.")


def landing_is_blocked(task: pb.Task) -> bool:
    """Whether the task was approved, and then blocked because it could not land."""
    approved = (
        task.landing.outcome and task.bookkeeping.return_to and task.bookkeeping.return_to[-1] in lc.APPROVING
    )
    return bool(approved) and task.status == lc.BLOCKED and task.docs_complete | task.is_parent
