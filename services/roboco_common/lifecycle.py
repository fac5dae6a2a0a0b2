"""The one table of task transitions. Gates, turns, tool lists, guidance and the docs' diagram derive from it."""

from dataclasses import dataclass
from enum import StrEnum

from roboco.task.v1 import task_pb2 as pb
from roboco_common.company import Role
from roboco_common.protodata import enum_label

type Status = pb.TaskStatus.ValueType

BACKLOG = pb.TASK_STATUS_BACKLOG
PENDING = pb.TASK_STATUS_PENDING
CLAIMED = pb.TASK_STATUS_CLAIMED
IN_PROGRESS = pb.TASK_STATUS_IN_PROGRESS
BLOCKED = pb.TASK_STATUS_BLOCKED
PAUSED = pb.TASK_STATUS_PAUSED
VERIFYING = pb.TASK_STATUS_VERIFYING
NEEDS_REVISION = pb.TASK_STATUS_NEEDS_REVISION
AWAITING_QA = pb.TASK_STATUS_AWAITING_QA
AWAITING_DOCS = pb.TASK_STATUS_AWAITING_DOCUMENTATION
AWAITING_PR = pb.TASK_STATUS_AWAITING_PR_REVIEW
AWAITING_PM = pb.TASK_STATUS_AWAITING_PM_REVIEW
AWAITING_CEO = pb.TASK_STATUS_AWAITING_CEO_APPROVAL
QUARANTINED = pb.TASK_STATUS_QUARANTINED
COMPLETED = pb.TASK_STATUS_COMPLETED
CANCELLED = pb.TASK_STATUS_CANCELLED

ENDED = (COMPLETED, CANCELLED)
OPEN = tuple(status for status in pb.TaskStatus.values() if status and status not in ENDED)
USES_SLOT = (CLAIMED, IN_PROGRESS, VERIFYING)
BEING_BUILT = (CLAIMED, IN_PROGRESS, PAUSED, NEEDS_REVISION)
IN_REVIEW = (AWAITING_QA, AWAITING_DOCS, AWAITING_PR, AWAITING_PM, AWAITING_CEO)
APPROVING = (AWAITING_PM, AWAITING_CEO)


def status_label(status: Status) -> str:
    return enum_label(pb.TaskStatus, status)


def developers_of(cell: str) -> str:
    """The actor of a turn that any free developer of the cell may take."""
    return f"developers:{cell}"


class Party(StrEnum):
    """Who someone is to one task."""

    AUTHOR = "author"
    QA = "cell QA"
    DOCUMENTER = "cell documenter"
    PM = "owning PM"
    PLANNER = "planner"
    ACTOR = "whoever's turn it is"
    AUDITOR = "auditor"
    CEO = "CEO"
    SYSTEM = "system"


ROLES_OF = {
    Party.AUTHOR: {Role.DEVELOPER, Role.CELL_PM, Role.MAIN_PM},
    Party.QA: {Role.QA},
    Party.DOCUMENTER: {Role.DOCUMENTER},
    Party.PM: {Role.CELL_PM, Role.MAIN_PM},
    Party.PLANNER: {Role.PRODUCT_OWNER},
    Party.ACTOR: {Role.DEVELOPER, Role.QA, Role.DOCUMENTER, Role.CELL_PM, Role.MAIN_PM, Role.PRODUCT_OWNER},
    Party.AUDITOR: {Role.AUDITOR},
    Party.CEO: {Role.CEO},
    Party.SYSTEM: {Role.SYSTEM},
}


@dataclass(frozen=True)
class Move:
    allowed_from: tuple[Status, ...]
    by: tuple[Party, ...]
    # Where the move may lead. None of them: the status stays.
    to: tuple[Status, ...] = ()
    # The move may also return the task to the status that it was taken from.
    back: bool = False
    # True: for parents alone. False: for leaves alone.
    parents: bool | None = None

    @property
    def roles(self) -> frozenset[Role]:
        roles = frozenset({*ROLES_OF[party] for party in self.by})
        # Developers author leaves, and PMs author parents.
        if self.parents is None or Party.AUTHOR not in self.by:
            return roles
        return roles - ({Role.DEVELOPER} if self.parents else ROLES_OF[Party.PM])


_AUTHOR, _QA, _PM, _CEO, _SYSTEM = Party.AUTHOR, Party.QA, Party.PM, Party.CEO, Party.SYSTEM
_BLOCKABLE = (BACKLOG, PENDING, *BEING_BUILT, *IN_REVIEW)

MOVES = {
    "activate": Move((BACKLOG,), (_PM, Party.PLANNER, _CEO), (PENDING,)),
    "assign": Move((BACKLOG, PENDING, *BEING_BUILT, BLOCKED), (_PM, _CEO, _SYSTEM), (PENDING,)),
    "claim": Move((PENDING,), (Party.ACTOR, _SYSTEM), (CLAIMED,)),
    "unclaim": Move((CLAIMED, IN_PROGRESS), (_AUTHOR, _SYSTEM), (PENDING,)),
    "plan": Move((CLAIMED, IN_PROGRESS, NEEDS_REVISION), (_AUTHOR,)),
    "start": Move((CLAIMED, NEEDS_REVISION), (_AUTHOR,), (IN_PROGRESS,)),
    "progress": Move((IN_PROGRESS,), (_AUTHOR,)),
    "handoff": Move((*BEING_BUILT, VERIFYING, AWAITING_QA, AWAITING_DOCS, BLOCKED), (_AUTHOR,), parents=False),
    "update": Move(OPEN, (_AUTHOR, _PM, Party.PLANNER, Party.AUDITOR, _CEO), (AWAITING_QA, AWAITING_PR)),
    "pause": Move((CLAIMED, IN_PROGRESS), (_AUTHOR, _SYSTEM), (PAUSED,), parents=False),
    "resume": Move((PAUSED,), (_AUTHOR, _SYSTEM), (IN_PROGRESS, CLAIMED), parents=False),
    "submit_verification": Move((IN_PROGRESS,), (_AUTHOR,), (VERIFYING,), parents=False),
    "submit_qa": Move((IN_PROGRESS,), (_AUTHOR,), (VERIFYING,), parents=False),
    "checks_pass": Move((VERIFYING,), (_SYSTEM,), (AWAITING_QA, IN_PROGRESS)),
    "checks_fail": Move((VERIFYING,), (_SYSTEM,), (IN_PROGRESS,)),
    "qa_pass": Move((AWAITING_QA,), (_QA,), (AWAITING_DOCS,)),
    "qa_fail": Move((AWAITING_QA,), (_QA,), (NEEDS_REVISION,)),
    "submit_docs": Move((AWAITING_DOCS,), (Party.DOCUMENTER,), (AWAITING_PM,)),
    "void_verdict": Move(
        (AWAITING_DOCS, *APPROVING), (_SYSTEM,), (VERIFYING, PAUSED, AWAITING_PR, NEEDS_REVISION)
    ),
    "submit_up": Move((IN_PROGRESS,), (_AUTHOR, _SYSTEM), (AWAITING_PR, AWAITING_PM), parents=True),
    "pr_pass": Move((AWAITING_PR,), (_QA,), (AWAITING_PM,)),
    "pr_fail": Move((AWAITING_PR,), (_QA,), (NEEDS_REVISION,)),
    "complete": Move((AWAITING_PM,), (_PM,), (AWAITING_CEO,)),
    "request_changes": Move((AWAITING_PM,), (_PM,), (NEEDS_REVISION,)),
    "approve": Move((AWAITING_CEO,), (_CEO,)),
    "reject": Move((AWAITING_CEO,), (_CEO,), (NEEDS_REVISION,)),
    "land": Move(APPROVING, (_SYSTEM,), (COMPLETED,)),
    # A person merged the task's pull request on the forge.
    "merged_by_hand": Move(OPEN, (_SYSTEM,), (COMPLETED,)),
    "bounce": Move(APPROVING, (_SYSTEM,), (NEEDS_REVISION,)),
    "block": Move(_BLOCKABLE, (Party.ACTOR, _AUTHOR, _SYSTEM), (BLOCKED,)),
    "escalate": Move((BLOCKED,), (Party.ACTOR, _AUTHOR, _PM, _SYSTEM)),
    "unblock": Move((BLOCKED,), (Party.ACTOR, _AUTHOR, _PM, _CEO, _SYSTEM), (PAUSED,), back=True),
    "quarantine": Move(tuple(status for status in OPEN if status != QUARANTINED), (_SYSTEM,), (QUARANTINED,)),
    "release": Move((QUARANTINED,), (_PM, _CEO), (PAUSED,), back=True),
    "cancel": Move(OPEN, (_PM, _CEO, _SYSTEM), (CANCELLED,)),
}
# The frequent moves that change neither who works on a task nor whose turn it is.
PAPERWORK = ("plan", "progress", "handoff")


def tool_for(action: str) -> str:
    return "roboco_task_create_handoff" if action == "handoff" else f"roboco_task_{action}"


def is_turn_of(task: pb.Task, slug: str, role: Role, cell: str | None) -> bool:
    if role == Role.DEVELOPER and cell and task.turn.actor == developers_of(cell):
        return not task.allowed_agents or slug in task.allowed_agents
    return task.turn.actor == slug
