"""Whose turn it is. Every open task has an actor with a move, or a named wait, and a deadline."""

from datetime import datetime, timedelta

from roboco.task.v1 import task_pb2 as pb
from roboco_common import lifecycle as lc
from roboco_common.company import BOARD, CEO, PM_ROLES, Company, Role
from roboco_common.protodata import moment
from roboco_common.settings import Settings
from roboco_common.taskids import task_number

DOING = {
    "activate": "give it criteria and activate it",
    "assign": "assign it, as no agent in the roster may take it on",
    "cancel": "cancel it or restore its cell, which has left the roster",
    "claim": "claim it",
    "create": "split it into children",
    "plan": "plan it",
    "start": "start it",
    "submit_qa": "build and submit it",
    "resume": "resume it",
    "submit_up": "add a child, submit it or cancel it",
    "qa_pass": "review it",
    "pr_pass": "review the assembled branch",
    "submit_docs": "document it",
    "complete": "approve it",
    "approve": "approve it",
    "unblock": "resolve its blocker",
    "release": "release it from quarantine",
}
LONG_WAITS = (pb.WAIT_DEPENDENCY, pb.WAIT_CHILDREN, pb.WAIT_BLOCKING_TASK)
# A task goes before an older one of the next lower priority, until that one is this much older: so none starves.
HEAD_START = {
    pb.PRIORITY_P0: timedelta(days=10_000),
    pb.PRIORITY_P1: timedelta(days=3),
    pb.PRIORITY_P2: timedelta(days=2),
    pb.PRIORITY_P3: timedelta(),
}
STARTED_WORK = timedelta(days=5_000)


def review_cell(task: pb.Task, company: Company) -> str:
    if task.project_cell and (task.team not in company.cells or (task.is_parent and not task.parent_id)):
        return task.project_cell
    return task.team


def reviewer_of(task: pb.Task, role: Role, company: Company) -> str:
    agents = [slug for slug in company.having(role, review_cell(task, company)) if slug != task.assigned_to]
    return agents[task_number(task.id) % len(agents)] if agents else ""


def unmet(task: pb.Task) -> list[str]:
    return [dependency.task_id for dependency in task.dependencies if not dependency.met]


def ended_children(task: pb.Task) -> int:
    return task.child_counts.completed + task.child_counts.cancelled


def turn_of(task: pb.Task, company: Company) -> pb.Turn:
    """The turn of an open task, without its times."""
    turn = _wait(task) or _move(task, company)
    if turn.wait:
        return turn
    anyone = turn.actor == lc.developers_of(task.team)
    if not (developers_for(task, company) if anyone else _can_act(turn, task, company)):
        action = next(name for name in (turn.action, "assign", "cancel") if _is_open_to_ceo(name, task))
        turn, anyone = pb.Turn(actor=CEO, action=action), False
    who = f"a free {task.team} developer" if anyone else "the CEO" if turn.actor == CEO else turn.actor
    turn.description = f"It waits for {who} to {DOING[turn.action]}."
    return turn


def _is_open_to_ceo(action: str, task: pb.Task) -> bool:
    move = lc.MOVES.get(action)
    return move is not None and lc.Party.CEO in move.by and task.status in move.allowed_from


def developers_for(task: pb.Task, company: Company) -> list[str]:
    cell = company.having(Role.DEVELOPER, task.team)
    return [slug for slug in cell if slug in (task.allowed_agents or cell)]


def _can_act(turn: pb.Turn, task: pb.Task, company: Company) -> bool:
    """`company.toml` may have dropped the actor since the turn began, or have given it another role."""
    actor = company.everyone.get(turn.actor)
    if actor and turn.actor == task.assigned_to and task.status in (lc.PENDING, *lc.BEING_BUILT):
        return actor.role in (PM_ROLES if task.is_parent else (Role.DEVELOPER,))
    return actor is not None and actor.role in lc.MOVES[turn.action].roles


def pm_of(task: pb.Task, company: Company) -> str:
    """The task's owner, or whoever has taken that PM's place in the roster."""
    owner = company.agents.get(task.owner)
    if owner and owner.team == task.team and owner.role in (*PM_ROLES, Role.PRODUCT_OWNER):
        return owner.slug
    successor = company.first(Role.MAIN_PM) if task.team == BOARD else company.first(Role.CELL_PM, task.team)
    return successor or ""


def _wait(task: pb.Task) -> pb.Turn | None:
    children = task.child_counts
    if task.status == lc.PENDING and (waited := unmet(task)):
        wait, subject = pb.WAIT_DEPENDENCY, f"{', '.join(waited)} to land"
    elif task.status == lc.VERIFYING:
        wait, subject = pb.WAIT_CHECKS, "the project's checks"
    elif task.status == lc.BLOCKED and not task.blocker.resolver:
        wait, subject = pb.WAIT_BLOCKING_TASK, f"{task.blocker.blocking_task_id} to complete"
    elif task.landing.queued:
        wait, subject = pb.WAIT_LANDING, "the merge queue"
    elif task.status == lc.IN_PROGRESS and children.open:
        wait, subject = pb.WAIT_CHILDREN, f"{children.open} of its children"
    elif (
        task.status == lc.IN_PROGRESS
        and children.completed
        # After a rejection, the same children would only be rejected again.
        and ended_children(task) > task.bookkeeping.children_at_submission
    ):
        wait, subject = pb.WAIT_ASSEMBLY, "RoboCo to submit its children's work"
    else:
        return None
    detail = task.landing.detail if wait == pb.WAIT_LANDING else ""
    return pb.Turn(wait=wait, description=f"It waits for {subject}. {detail}".strip())


def _move(task: pb.Task, company: Company) -> pb.Turn:
    author = task.assigned_to
    needs_children = task.is_parent and not task.child_counts.ListFields()

    match task.status:
        case lc.BACKLOG:
            actor, action = pm_of(task, company), "activate"
        case lc.PENDING:
            actor, action = author or lc.developers_of(task.team), "claim"
        case lc.CLAIMED:
            actor, action = author, "start" if task.HasField("plan") else "create" if needs_children else "plan"
        case lc.IN_PROGRESS:
            actor, action = author, "create" if needs_children else "submit_up" if task.is_parent else "submit_qa"
        case lc.PAUSED:
            actor, action = author, "resume"
        case lc.NEEDS_REVISION:
            actor, action = author, "start"
        case lc.AWAITING_QA:
            actor, action = reviewer_of(task, Role.QA, company), "qa_pass"
        case lc.AWAITING_PR:
            actor, action = reviewer_of(task, Role.QA, company), "pr_pass"
        case lc.AWAITING_DOCS:
            actor, action = reviewer_of(task, Role.DOCUMENTER, company), "submit_docs"
        case lc.AWAITING_PM:
            actor, action = pm_of(task, company), "complete"
        case lc.AWAITING_CEO:
            actor, action = CEO, "approve"
        case lc.BLOCKED:
            actor, action = task.blocker.resolver, "unblock"
        case lc.QUARANTINED:
            actor, action = CEO, "release"
        case _:
            raise ValueError(f"{task.id} has ended, and is nobody's turn.")
    return pb.Turn(actor=actor, action=action)


def patience(task: pb.Task, settings: Settings) -> timedelta:
    """How long the task's turn may last before it escalates."""
    if task.turn.actor == CEO or task.turn.wait in LONG_WAITS or task.status in (lc.BACKLOG, lc.PENDING):
        return timedelta(hours=settings.wait_hours)
    return timedelta(hours=settings.blocker_hours if task.status == lc.BLOCKED else settings.turn_hours)


def owes_git_work(task: pb.Task) -> bool:
    to_merge = task.status == lc.PENDING and any(dependency.sha_to_merge for dependency in task.dependencies)
    return to_merge or task.turn.wait == pb.WAIT_ASSEMBLY


def due_time(task: pb.Task) -> datetime | None:
    """When the service next has to look at the task by itself."""
    if task.status in lc.ENDED:
        return None
    if owes_git_work(task):
        return moment(task.turn.start_time)
    stamps = [] if task.turn.overdue else [task.turn.deadline]
    if task.HasField("deadline") and not task.bookkeeping.deadline_missed:
        stamps.append(task.deadline)
    return min(map(moment, stamps), default=None)


def rank(task: pb.Task) -> int:
    """Lower goes first: a P0, then work that has begun, then by priority and age."""
    begun = timedelta() if task.status in (lc.BACKLOG, lc.PENDING) else STARTED_WORK
    return task.create_time.seconds - int((HEAD_START[task.priority] + begun).total_seconds())
