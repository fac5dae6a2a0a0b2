"""Editing a task, and giving it to an agent."""

from itertools import count

from sqlalchemy import update

from roboco.events.v1.task_events_pb2 import TaskUpdated
from roboco.task.v1 import task_pb2 as pb
from roboco.task.v1 import task_service_pb2 as rpc
from roboco_common import lifecycle as lc
from roboco_common.company import PM_ROLES, Agent, Role
from roboco_common.database import Transaction
from roboco_common.errors import Denied, Invalid, Refused
from roboco_common.identity import Caller
from roboco_common.lifecycle import Party
from roboco_common.taskids import task_number
from roboco_task import dependencies, detours, gates, placement, turns
from roboco_task.change import Change, basic_view
from roboco_task.filing import numbered, one_line
from roboco_task.store import Store, children_of
from roboco_task.tables import tasks

SPECIFIERS = {Party.PM, Party.CEO}
PLANNERS = SPECIFIERS | {Party.PLANNER}
EDITORS = {
    "priority": PLANNERS,
    "dev_notes": {Party.AUTHOR},
    "quick_context": {Party.AUTHOR},
    "auditor_notes": {Party.AUDITOR},
}
COPIED = ("title", "description", "priority", "estimated_complexity", "major", "dev_notes", "quick_context")
UNSTARTED = (lc.BACKLOG, lc.PENDING)
REVIEWED = (lc.AWAITING_DOCS, *lc.APPROVING)


class Editing:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._company = store.company

    async def update_task(self, request: rpc.UpdateTaskRequest, caller: Caller) -> rpc.UpdateTaskResponse:
        given = {
            field.name: value
            for field, value in request.ListFields()
            if field.name not in ("task_id", "request_id")
        }
        if not given or given.get("title") == "":
            raise Invalid("INVALID_ARGUMENT", "Give at least one field to change. A title cannot be empty.")
        async with self._store.db.transaction() as tx:
            if request.add_dependencies:
                await dependencies.lock_graph(tx)
            async with self._store.locked(tx, request.task_id, caller) as change:
                task = change.task
                self._require_rights(change, list(given), request)
                if "auditor_notes" in given:
                    await self._annotate(tx, task, request.auditor_notes)
                    return tx.answer(rpc.UpdateTaskResponse(task=task))
                for name in given.keys() & COPIED:
                    setattr(task, name, one_line(given[name]) if name == "title" else given[name])
                change.words_changed = "title" in given or "description" in given
                if "deadline" in given:
                    task.deadline.CopyFrom(request.deadline)
                    task.bookkeeping.deadline_missed = False
                dependencies.remove_dependencies(task, request.remove_dependencies)
                await self._add_dependencies(tx, change, list(request.add_dependencies))
                _finish_edit(change, list(request.acceptance_criteria), ", ".join(given))
                return tx.answer(rpc.UpdateTaskResponse(task=task))

    def _require_rights(self, change: Change, names: list[str], request: rpc.UpdateTaskRequest) -> None:
        task = change.task
        if change.caller.role != Role.AUDITOR:
            change.require("update")
        parties = gates.parties_of(task, change.caller, self._company)
        specifiers = PLANNERS if task.status == lc.BACKLOG else SPECIFIERS
        denied = [name for name in names if parties.isdisjoint(EDITORS.get(name, specifiers))]
        if task.major and "major" in names and not request.major and Party.CEO not in parties:
            denied.append("major")
        if denied:
            guidance = (
                "PMs edit the specification, the Product Owner the backlog and priorities, and an author its notes. "
                "Only the CEO lifts `major`. Leave these out."
            )
            raise Denied("NOT_YOUR_FIELD", guidance, denied)
        if task.landing.queued and (request.acceptance_criteria or request.major):
            raise Refused(
                "LANDING", f"{task.id} is approved, and the merge queue has it. File a new task instead."
            )

    @staticmethod
    async def _annotate(tx: Transaction, task: pb.Task, notes: str) -> None:
        """Changes neither the version nor the history, which agents can see."""
        await tx.execute(update(tasks).where(tasks.c.number == task_number(task.id)).values(auditor_notes=notes))
        tx.emit(TaskUpdated(task=basic_view(task), action="audit", note=notes), task_id=task.id)
        task.auditor_notes = notes

    async def _add_dependencies(self, tx: Transaction, change: Change, names: list[str]) -> None:
        if not names:
            return
        task = change.task
        if task.status not in UNSTARTED:
            raise Refused("WRONG_STATUS", f"{task.id} has begun. To make it wait, block it on the other task.")
        await dependencies.add_dependencies(tx, task, names)
        for child in await children_of(tx, task.id):
            for name in names:
                await dependencies.refuse_cycle(tx, child.id, name)
            async with self._store.locked(tx, child.id, change.caller) as below:
                if below.task.status in UNSTARTED:
                    await self._add_dependencies(tx, below, names)
                    below.record("update", "add_dependencies")

    async def assign_task(self, request: rpc.AssignTaskRequest, caller: Caller) -> rpc.AssignTaskResponse:
        if not request.agent and caller.role != Role.SYSTEM:
            raise Invalid("INVALID_ARGUMENT", "Fix the arguments, and call again.", ["agent is required."])
        slug = (await self._store.get(request.task_id)).project
        project = await placement.get_project(self._store.process.clients, slug) if slug else None
        async with self._store.changing(request.task_id, caller, "assign") as (tx, change):
            task = change.task
            agent = self._company.member(request.agent) if request.agent else self._peer_for(task)
            if agent is None:
                reason = f"{request.reason} No peer of {task.assigned_to} can take over."
                if task.status != lc.BLOCKED:
                    detours.block(change, reason, "Mend the cause and unblock it, or cancel it.")
            elif agent.slug != task.assigned_to:
                _require_peer(task, agent, request.reason, caller)
                placement.place(task, project, "", agent, self._company)
                placement.refuse_other_cell(task, caller)
                placement.refuse_barren_parent(task, change.settings)
                _hand_over(change, request.reason)
            return tx.answer(rpc.AssignTaskResponse(task=task))

    def _peer_for(self, task: pb.Task) -> Agent | None:
        developers = [] if task.is_parent else turns.developers_for(task, self._company)
        peers = [slug for slug in developers if slug != task.assigned_to]
        # One who has not yet tried goes first.
        return self._company.agents[min(peers, key=lambda slug: slug in task.participants)] if peers else None


def _replace_criteria(task: pb.Task, texts: list[str]) -> None:
    earlier = {criterion.text: (criterion.id, criterion.evidence) for criterion in task.acceptance_criteria}
    books = task.bookkeeping
    books.highest_criterion = max(books.highest_criterion, *(number for number, _ in earlier.values()), 0)
    unused = count(books.highest_criterion + 1)
    in_review = not {task.status, *books.return_to}.isdisjoint((lc.AWAITING_QA, lc.AWAITING_PR))
    task.ClearField("acceptance_criteria")
    task.acceptance_criteria.extend(numbered(texts))
    for criterion in task.acceptance_criteria:
        number, criterion.evidence = earlier.get(criterion.text, (0, ""))
        # A verdict may be on its way, and its evidence for a number must not count for another text.
        if in_review:
            criterion.id = number or next(unused)


def _finish_edit(change: Change, criteria: list[str], fields: str) -> None:
    task = change.task
    if criteria:
        _replace_criteria(task, criteria)
    to_review = (
        criteria and task.work.files and not all(criterion.evidence for criterion in task.acceptance_criteria)
    )
    review = lc.AWAITING_PR if task.is_parent else lc.AWAITING_QA
    returns = task.bookkeeping.return_to
    if to_review:
        task.ClearField("approvals")
        task.ClearField("landing")
        task.docs_complete = False
        returns[:] = [review if status in REVIEWED else status for status in returns]
    if to_review and task.status in REVIEWED:
        change.move("update", review, "A criterion changed, so QA reviews it again.")
    else:
        change.record("update", fields)


def _require_peer(task: pb.Task, agent: Agent, reason: str, caller: Caller) -> None:
    if task.assigned_to and not reason:
        raise Invalid(
            "REASON_REQUIRED", f"{task.id} belongs to {task.assigned_to}. Say why it changes hands.", ["reason"]
        )
    if task.blocker.needs_ceo and caller.role != Role.CEO:
        raise Denied("NEEDS_CEO", f"{task.id} waits for the CEO. Stop.")
    fixed = bool(task.child_counts.ListFields()) or (
        lc.CLAIMED in task.bookkeeping.stages_reached and not task.is_parent
    )
    if fixed and (agent.role in PM_ROLES) != task.is_parent:
        raise Invalid(
            "NOT_ELIGIBLE", f"{task.id} has begun, and needs a {'PM' if task.is_parent else 'developer'}."
        )


def _hand_over(change: Change, reason: str) -> None:
    task, books = change.task, change.task.bookkeeping
    books.reserved = False
    task.workspace = task.work_session_id = ""
    if reason and lc.CLAIMED in books.stages_reached:
        detours.tell(
            task, change.caller.slug, f"Reassigned to you: {reason} Go on from the commits and the checkpoint."
        )
    if task.status in lc.BEING_BUILT or (task.status == lc.BLOCKED and books.return_to[-1] in lc.BEING_BUILT):
        task.ClearField("blocker")
        books.ClearField("return_to")
        change.move("assign", lc.PENDING, reason)
    else:
        change.record("assign", reason)
