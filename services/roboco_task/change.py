"""One caller's changes to one task, with the events that tell of them. No I/O."""

from dataclasses import dataclass, field
from datetime import datetime

from google.protobuf.message import Message

from roboco.events.v1.task_events_pb2 import TaskCreated, TaskMoved, TaskUpdated
from roboco.project.v1.work_pb2 import TaskRef
from roboco.task.v1 import task_pb2 as pb
from roboco_common import lifecycle as lc
from roboco_common.company import Company, Role
from roboco_common.identity import Caller
from roboco_common.protodata import enum_label, timestamp
from roboco_common.redaction import clip
from roboco_common.settings import Settings
from roboco_task import gates, turns

DETAILS = [field.name for field in pb.Task.DESCRIPTOR.fields if field.number >= 30]
# Being set aside or sent back is no step forward, even the first time.
NO_STAGE = (lc.BLOCKED, lc.PAUSED, lc.QUARANTINED, lc.NEEDS_REVISION)
LONGEST_NOTE = 5000


def basic_view(task: pb.Task) -> pb.Task:
    basic = pb.Task()
    basic.CopyFrom(task)
    for name in DETAILS:
        basic.ClearField(name)  # type: ignore[arg-type]
    return basic


def ref_of(task: pb.Task) -> TaskRef:
    reason = enum_label(pb.BranchReason, task.branch_reason)
    return TaskRef(
        task_id=task.id, project=task.project, title=task.title, lineage=task.lineage, branch_reason=reason
    )


@dataclass
class Change:
    """Edit `task`, then call `move` or `record`. Edits that neither follows are not saved."""

    task: pb.Task
    caller: Caller
    now: datetime
    company: Company
    settings: Settings
    events: list[Message] = field(default_factory=list)
    history: dict[int, pb.HistoryEntry] = field(default_factory=dict)
    words_changed: bool = False

    def __post_init__(self) -> None:
        self._assignee = self.task.assigned_to

    def require(self, action: str) -> None:
        gates.require(action, self.task, self.caller, self.company)

    def note(self, text: str) -> pb.Note:
        return pb.Note(author=self.caller.slug, time=timestamp(self.now), text=text)

    def created(self) -> None:
        self.words_changed = True
        self._advance("create", pb.TASK_STATUS_UNSPECIFIED, "")
        self.events.append(TaskCreated(task=basic_view(self.task)))

    def move(self, action: str, to: lc.Status, note: str = "") -> None:
        task, move = self.task, lc.MOVES[action]
        before = task.status
        if before not in move.allowed_from or not (to in move.to or move.back):
            raise ValueError(f"The table has no {action} from {lc.status_label(before)} to {lc.status_label(to)}.")
        task.status = to
        note, previous = self._advance(action, before, note)
        self.events.append(
            TaskMoved(
                task=basic_view(task), action=action, from_status=before, note=note, previous_assignee=previous
            )
        )

    def record(self, action: str, note: str = "") -> None:
        """A change that keeps the status."""
        note, previous = self._advance(action, self.task.status, note)
        self.events.append(
            TaskUpdated(task=basic_view(self.task), action=action, note=note, previous_assignee=previous)
        )

    def _advance(self, action: str, before: lc.Status, note: str) -> tuple[str, str]:
        task, note = self.task, clip(note, LONGEST_NOTE)
        task.version += 1
        task.update_time.FromDatetime(self.now)
        if task.status not in NO_STAGE and task.status not in task.bookkeeping.stages_reached:
            task.bookkeeping.stages_reached.append(task.status)
            task.advances += 1
        elif self.caller.role == Role.CEO:
            task.advances += 1
        if self.caller.role not in (Role.CEO, Role.SYSTEM) and self.caller.slug not in task.participants:
            task.participants.append(self.caller.slug)
        self._pass_turn(moved=task.status != before)
        self.history[task.version] = pb.HistoryEntry(
            time=task.update_time,
            actor=self.caller.slug,
            action=action,
            from_status=before,
            to_status=task.status,
            note=note,
        )
        previous, self._assignee = self._assignee, task.assigned_to
        return note, previous if previous != task.assigned_to else ""

    def _pass_turn(self, *, moved: bool) -> None:
        task = self.task
        if task.status in lc.ENDED:
            task.ClearField("turn")
            if moved:
                task.end_time.CopyFrom(task.update_time)
            return
        turn = turns.turn_of(task, self.company)
        if not moved and (turn.actor, turn.action, turn.wait) == (
            task.turn.actor,
            task.turn.action,
            task.turn.wait,
        ):
            task.turn.description = turn.description
            return
        task.turn.CopyFrom(turn)
        task.turn.start_time.CopyFrom(task.update_time)
        task.turn.deadline.FromDatetime(self.now + turns.patience(task, self.settings))
        if turn.actor in self.company.agents and turn.actor not in task.participants:
            task.participants.append(turn.actor)
