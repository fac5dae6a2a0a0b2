"""Who may make which move, and when."""

from roboco.task.v1.task_pb2 import Task
from roboco_common import lifecycle as lc
from roboco_common.company import Company, Role
from roboco_common.errors import Denied, Refused
from roboco_common.guidance import next_step
from roboco_common.identity import Caller
from roboco_common.lifecycle import Party
from roboco_task.turns import review_cell

VERDICTS = ("qa_pass", "qa_fail", "pr_pass", "pr_fail")
# All that may happen to a task while the merge queue has it.
WHILE_LANDING = ("land", "bounce", "update")
BY_ROLE = {Role.CEO: Party.CEO, Role.SYSTEM: Party.SYSTEM, Role.AUDITOR: Party.AUDITOR, Role.MAIN_PM: Party.PM}


def parties_of(task: Task, caller: Caller, company: Company) -> set[Party]:
    reviews = caller.cell == review_cell(task, company)
    holds = {
        Party.AUTHOR: caller.slug == task.assigned_to,
        Party.QA: caller.role == Role.QA and reviews,
        Party.DOCUMENTER: caller.role == Role.DOCUMENTER and reviews,
        Party.PM: caller.role == Role.CELL_PM and caller.cell == task.team,
        Party.PLANNER: caller.role == Role.PRODUCT_OWNER,
        Party.ACTOR: caller.slug == task.blocker.raised_by
        or lc.is_turn_of(task, caller.slug, caller.role, caller.cell),
    }
    parties = {party for party, true in holds.items() if true}
    return parties | {BY_ROLE[caller.role]} if caller.role in BY_ROLE else parties


def require(action: str, task: Task, caller: Caller, company: Company, *, landing_withdrawn: bool = False) -> None:
    """Refuses a move that the table does not allow this caller now, and names the caller's next step."""
    move = lc.MOVES[action]
    status = lc.status_label(task.status)

    def then() -> str:
        return next_step(task, caller).guidance

    if action in VERDICTS and caller.slug == task.assigned_to:
        raise Denied("OWN_WORK", f"You wrote {task.id}, and nobody reviews their own work. {then()}")
    allowed = not parties_of(task, caller, company).isdisjoint(move.by)
    if not allowed and task.assigned_to and Party.AUTHOR in move.by:
        raise Denied("NOT_YOUR_TASK", f"{task.id} belongs to {task.assigned_to}. {then()}")
    if task.status not in move.allowed_from:
        wanted = "open" if len(move.allowed_from) > 5 else " or ".join(map(lc.status_label, move.allowed_from))
        needs = f"{action} is not possible" if wanted == "open" else f"{action} needs it {wanted}"
        raise Refused("WRONG_STATUS", f"{task.id} is {status}, and {needs}. {then()}")
    if not allowed:
        who = " or ".join(f"its {party}" for party in move.by if party not in (Party.SYSTEM, Party.AUDITOR))
        raise Denied("NOT_YOUR_TASK", f"{task.id} is a {task.team} task, and {action} is for {who}. {then()}")
    if move.parents not in (None, task.is_parent):
        kind = "a parent, whose children do the work" if task.is_parent else "not a parent"
        raise Refused("WRONG_KIND", f"{task.id} is {kind}. {then()}")
    if task.landing.queued and action not in WHILE_LANDING and not landing_withdrawn:
        raise Refused("LANDING", f"{task.id} is approved, and the merge queue has it. Wait for the outcome.")
