"""QA's verdict, the docs, and the approvals of the PM and the CEO."""

from roboco.project.v1.checkout_pb2 import ReadWorkResponse
from roboco.task.v1 import task_service_pb2 as rpc
from roboco.task.v1.task_pb2 import Task
from roboco_common import lifecycle as lc
from roboco_common.database import Transaction
from roboco_common.errors import Refused
from roboco_common.identity import Caller
from roboco_task import detours, evidence, gates
from roboco_task.change import Change
from roboco_task.store import Store, active_task_of
from roboco_task.workspaces import Workspaces


class Reviewing:
    def __init__(self, store: Store, workspaces: Workspaces) -> None:
        self._store = store
        self._workspaces = workspaces

    async def pass_qa(self, request: rpc.PassQaRequest, caller: Caller) -> rpc.PassQaResponse:
        async with self._store.changing(request.task_id, caller, "qa_pass") as (tx, change):
            evidence.give_verdict(change, request.notes, request.criteria)
            change.move("qa_pass", lc.AWAITING_DOCS, request.notes)
            return tx.answer(rpc.PassQaResponse(task=change.task))

    async def fail_qa(self, request: rpc.FailQaRequest, caller: Caller) -> rpc.FailQaResponse:
        async with self._store.changing(request.task_id, caller, "qa_fail") as (tx, change):
            severity = [f"Severity: {request.severity}"] if request.severity else []
            change.task.qa_notes = "\n".join([*request.issues, *severity])
            detours.send_back(change, "qa_fail", request.issues)
            return tx.answer(rpc.FailQaResponse(task=change.task))

    async def pass_pr(self, request: rpc.PassPrRequest, caller: Caller) -> rpc.PassPrResponse:
        async with self._store.changing(request.task_id, caller, "pr_pass") as (tx, change):
            evidence.give_verdict(change, request.notes, request.criteria)
            change.move("pr_pass", lc.AWAITING_PM, request.notes)
            return tx.answer(rpc.PassPrResponse(task=change.task))

    async def fail_pr(self, request: rpc.FailPrRequest, caller: Caller) -> rpc.FailPrResponse:
        async with self._store.changing(request.task_id, caller, "pr_fail") as (tx, change):
            change.task.qa_notes = "\n".join(request.issues)
            detours.send_back(change, "pr_fail", request.issues)
            return tx.answer(rpc.FailPrResponse(task=change.task))

    async def submit_docs(self, request: rpc.SubmitDocsRequest, caller: Caller) -> rpc.SubmitDocsResponse:
        task, authored = await self._reviewed("submit_docs", request.task_id, caller)
        docs = await self._workspaces.read(task, caller.slug, since_sha=task.work.head_sha)
        problems = [f"{name} is not a doc: undo your change to it" for name in docs.changed_outside_docs[:20]]
        problems += [f"{name} is not committed" for name in [*docs.uncommitted_files, *docs.untracked_docs][:20]]
        if problems and not authored.changed_outside_docs:
            reason = "NOT_DOCS" if docs.changed_outside_docs else "UNCOMMITTED_CHANGES"
            raise Refused(reason, "Commit changes to docs alone, and call again.", problems)
        async with self._store.changing(task.id, caller, "submit_docs") as (tx, change):
            if await _verdict_holds(tx, change, task, authored):
                change.task.work.CopyFrom(docs.work)
                change.task.documentation, change.task.docs_complete = request.documentation, True
                change.move("submit_docs", lc.AWAITING_PM, request.documentation)
            return tx.answer(rpc.SubmitDocsResponse(task=change.task))

    async def complete_task(self, request: rpc.CompleteTaskRequest, caller: Caller) -> rpc.CompleteTaskResponse:
        task, authored = await self._reviewed("complete", request.task_id, caller)
        async with self._store.changing(task.id, caller, "complete") as (tx, change):
            if await _verdict_holds(tx, change, task, authored):
                evidence.sign(change, request.notes)
                # A child's concerns come before the CEO once, with its root.
                guarded = task.work.files and (authored.needs_ceo or (task.work.concerns and not task.lineage))
                if guarded or change.task.major:
                    change.move("complete", lc.AWAITING_CEO, request.notes)
                else:
                    evidence.land(change, "complete", request.notes)
            return tx.answer(rpc.CompleteTaskResponse(task=change.task))

    async def request_changes(
        self, request: rpc.RequestChangesRequest, caller: Caller
    ) -> rpc.RequestChangesResponse:
        async with self._store.changing(request.task_id, caller, "request_changes") as (tx, change):
            detours.send_back(change, "request_changes", request.issues)
            return tx.answer(rpc.RequestChangesResponse(task=change.task))

    async def approve_task(self, request: rpc.ApproveTaskRequest, caller: Caller) -> rpc.ApproveTaskResponse:
        async with self._store.changing(request.task_id, caller) as (tx, change):
            if not change.task.work.head_sha.startswith(request.sha.lower()):
                raise Refused("HEAD_MOVED", f"{change.task.id} has changed since you looked. Review it again.")
            if evidence.landing_is_blocked(change.task):
                detours.come_back(change, "unblock", "", slot_taken=False)
                evidence.land(change, "approve", request.notes)
                return tx.answer(rpc.ApproveTaskResponse(task=change.task))
        task = change.task
        _, authored = await self._reviewed("approve", task.id, caller)
        async with self._store.changing(task.id, caller, "approve") as (tx, change):
            if await _verdict_holds(tx, change, task, authored):
                evidence.sign(change, request.notes)
                evidence.land(change, "approve", request.notes)
            return tx.answer(rpc.ApproveTaskResponse(task=change.task))

    async def reject_task(self, request: rpc.RejectTaskRequest, caller: Caller) -> rpc.RejectTaskResponse:
        task = await self._store.get(request.task_id)
        if task.status == lc.AWAITING_CEO:
            await self._workspaces.withdraw_landing(task, caller)
        async with self._store.changing(task.id, caller) as (tx, change):
            if evidence.landing_is_blocked(change.task):
                detours.come_back(change, "unblock", "", slot_taken=False)
                action = "bounce"
            else:
                change.require(action := "reject")
            detours.send_back(change, action, [request.reason])
            return tx.answer(rpc.RejectTaskResponse(task=change.task))

    async def _reviewed(self, action: str, name: str, caller: Caller) -> tuple[Task, ReadWorkResponse]:
        """The task, and what its author has committed since the review."""
        task = await self._store.get(name)
        gates.require(action, task, caller, self._store.company)
        return task, await self._workspaces.read(
            task, "" if task.is_parent else task.assigned_to, task.submitted_sha
        )


async def _verdict_holds(tx: Transaction, change: Change, seen: Task, authored: ReadWorkResponse) -> bool:
    """Sends the task through its checks and QA again if its author changed more than docs after the review."""
    task = change.task
    if task.work.head_sha != seen.work.head_sha:
        raise Refused("HEAD_MOVED", f"{task.id} changed just now. Review it again.")
    if task.is_parent or not authored.changed_outside_docs:
        return True
    evidence.void_verdict(change, authored.work, slot_taken=await active_task_of(tx, task.assigned_to) is not None)
    return False
