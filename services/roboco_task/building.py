"""What an author does between the claim and the review."""

from roboco.journal.v1.journal_pb2 import AddTaskEntriesRequest
from roboco.journal.v1.journal_pb2_grpc import JournalServiceStub
from roboco.project.v1.checkout_pb2 import ReadWorkResponse
from roboco.task.v1 import task_pb2 as pb
from roboco.task.v1 import task_service_pb2 as rpc
from roboco_common import lifecycle as lc
from roboco_common.database import Transaction
from roboco_common.errors import Refused
from roboco_common.identity import Caller
from roboco_task import evidence, gates
from roboco_task.change import Change
from roboco_task.claiming import require_free_slot
from roboco_task.store import Store
from roboco_task.workspaces import Workspaces

UPDATES_KEPT = 5


class Building:
    def __init__(self, store: Store, workspaces: Workspaces) -> None:
        self._store = store
        self._workspaces = workspaces
        self._journal = store.process.clients(JournalServiceStub)

    async def plan_task(self, request: rpc.PlanTaskRequest, caller: Caller) -> rpc.PlanTaskResponse:
        async with self._store.changing(request.task_id, caller, "plan") as (tx, change):
            change.task.plan.CopyFrom(pb.Plan(approach=request.approach, sub_tasks=request.sub_tasks))
            change.record("plan", request.approach)
            if request.start and change.task.status != lc.IN_PROGRESS:
                await _start(tx, change)
            return tx.answer(rpc.PlanTaskResponse(task=change.task))

    async def start_task(self, request: rpc.StartTaskRequest, caller: Caller) -> rpc.StartTaskResponse:
        async with self._store.changing(request.task_id, caller, "start") as (tx, change):
            await _start(tx, change)
            return tx.answer(rpc.StartTaskResponse(task=change.task))

    async def report_progress(
        self, request: rpc.ReportProgressRequest, caller: Caller
    ) -> rpc.ReportProgressResponse:
        async with self._store.changing(request.task_id, caller, "progress") as (tx, change):
            change.task.progress_updates.append(change.note(request.update))
            del change.task.progress_updates[:-UPDATES_KEPT]
            change.record("progress", request.update)
            return tx.answer(rpc.ReportProgressResponse(task=change.task))

    async def save_handoff(self, request: rpc.SaveHandoffRequest, caller: Caller) -> rpc.SaveHandoffResponse:
        async with self._store.changing(request.task_id, caller, "handoff") as (tx, change):
            if change.task.docs_complete:
                raise Refused("DOCS_DONE", f"The docs of {change.task.id} are done, so its handoff is final.")
            _hand_off(change.task, request.handoff)
            change.record("handoff", request.handoff)
            return tx.answer(rpc.SaveHandoffResponse(task=change.task))

    async def submit_verification(
        self, request: rpc.SubmitVerificationRequest, caller: Caller
    ) -> rpc.SubmitVerificationResponse:
        task = await self._store.get(request.task_id)
        gates.require("submit_verification", task, caller, self._store.company)
        read = await self._workspaces.read(task, caller.slug)
        _refuse_incomplete(read, [])
        async with self._store.changing(task.id, caller, "submit_verification") as (tx, change):
            evidence.verify(change, "submit_verification", read.work, trial=True)
            return tx.answer(rpc.SubmitVerificationResponse(task=change.task))

    async def submit_qa(self, request: rpc.SubmitQaRequest, caller: Caller) -> rpc.SubmitQaResponse:
        task = await self._store.get(request.task_id)
        gates.require("submit_qa", task, caller, self._store.company)
        read = await self._workspaces.read(task, caller.slug)
        _refuse_incomplete(read, await self._missing_paperwork(task, request))
        # Only now that nothing is missing, so that a refusal writes nothing.
        if request.journal:
            key = request.request_id and f"{caller.slug} {request.request_id}"[-200:]
            await self._journal.AddTaskEntries(
                AddTaskEntriesRequest(task_id=task.id, agent=caller.slug, contents=request.journal, request_id=key)
            )
        async with self._store.changing(task.id, caller, "submit_qa") as (tx, change):
            change.task.dev_notes = request.dev_notes or change.task.dev_notes
            _hand_off(change.task, request.handoff)
            evidence.verify(change, "submit_qa", read.work)
            return tx.answer(rpc.SubmitQaResponse(task=change.task, untracked_files=read.untracked_files))

    async def _missing_paperwork(self, task: pb.Task, request: rpc.SubmitQaRequest) -> list[str]:
        needed, entries = self._store.process.settings.min_journal_entries, len(request.journal)
        if entries < needed:
            counted = await self._journal.AddTaskEntries(
                AddTaskEntriesRequest(task_id=task.id, agent=task.assigned_to)
            )
            entries += counted.task_entry_count
        present = {
            "dev_notes: what you did, and why": request.dev_notes or task.dev_notes,
            "handoff: what the documenter needs to know": request.handoff or task.handoff.text,
            f"journal: {needed} entries are needed, and there are {entries}": entries >= needed,
        }
        return [item for item, there in present.items() if not there]

    async def submit_up(self, request: rpc.SubmitUpRequest, caller: Caller) -> rpc.SubmitUpResponse:
        task = await self._store.get(request.task_id)
        gates.require("submit_up", task, caller, self._store.company)
        read = await self._workspaces.read(task, "")
        async with self._store.changing(task.id, caller, "submit_up") as (tx, change):
            if change.task.child_counts != task.child_counts:
                raise Refused("CHILDREN_OPEN", f"The children of {task.id} changed just now. Look at them again.")
            evidence.submit_up(change, read.work, request.notes)
            return tx.answer(rpc.SubmitUpResponse(task=change.task))


async def _start(tx: Transaction, change: Change) -> None:
    task = change.task
    if not task.HasField("plan"):
        raise Refused("NO_PLAN", f"{task.id} has no plan. Call roboco_task_plan with start=true.", ["plan"])
    await require_free_slot(tx, task, task.assigned_to)
    change.move("start", lc.IN_PROGRESS)


def _hand_off(task: pb.Task, text: str) -> None:
    if text and text != task.handoff.text:
        task.handoff.CopyFrom(pb.Handoff(version=task.handoff.version + 1, text=text))


def _refuse_incomplete(read: ReadWorkResponse, missing: list[str]) -> None:
    if read.uncommitted_files:
        missing.insert(0, f"a commit of your changes to {', '.join(read.uncommitted_files[:10])}")
    if not read.work.files:
        loose = f" Not in git: {', '.join(read.untracked_files[:10])}." if read.untracked_files else ""
        missing.insert(0, f"commits: the diff against the target branch is empty.{loose}")
    if missing:
        reason = "MISSING_ARTIFACTS" if read.work.files else "EMPTY_DIFF"
        raise Refused(reason, "Nothing was submitted. Supply what is missing, and call again.", missing)
