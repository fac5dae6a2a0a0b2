"""QA's verdict, the docs, and the approvals of the PM and the CEO."""

from typing import NamedTuple

from roboco.project.v1.checkout_pb2 import ReadWorkResponse
from roboco.project.v1.work_pb2 import Work
from roboco.task.v1 import task_service_pb2 as rpc
from roboco.task.v1.task_pb2 import Task
from roboco_common import lifecycle as lc
from roboco_common.database import Transaction
from roboco_common.errors import Invalid, Refused
from roboco_common.identity import Caller
from roboco_task import detours, evidence, gates
from roboco_task.change import Change
from roboco_task.store import Store, active_task_of
from roboco_task.workspaces import Workspaces

SHORTEST_SHA = 7
# Faults in an author's late commits. A reviewer cannot mend them, so to refuse the reviewer would strand the task.
FOR_THE_AUTHOR = ("UNRELATED_HISTORY", "PRIVATE_FILE_COMMITTED", "NESTED_REPOSITORY", "LFS_FILE_CHANGED")


class SinceReview(NamedTuple):
    """What has become of a task's work since QA saw it."""

    read: ReadWorkResponse
    stands: bool
    fault: str = ""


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
        documented = await self._documented(task, caller) if authored.stands else task.work
        async with self._store.changing(task.id, caller, "submit_docs") as (tx, change):
            if await _verdict_holds(tx, change, task, authored):
                change.task.work.CopyFrom(documented)
                change.task.documentation, change.task.docs_complete = request.documentation, True
                change.move("submit_docs", lc.AWAITING_PM, request.documentation)
            return tx.answer(rpc.SubmitDocsResponse(task=change.task))

    async def _documented(self, task: Task, documenter: Caller) -> Work:
        docs = await self._workspaces.read(task, documenter.slug, since_sha=task.work.head_sha)
        problems = [f"{name} is not a doc: undo your change to it" for name in docs.changed_outside_docs[:20]]
        problems += [f"{name} is not committed" for name in [*docs.uncommitted_files, *docs.untracked_docs][:20]]
        if problems:
            reason = "NOT_DOCS" if docs.changed_outside_docs else "UNCOMMITTED_CHANGES"
            raise Refused(reason, "Commit changes to docs alone, and call again.", problems)
        if not docs.work.files and docs.work.head_sha != task.work.head_sha:
            raise Refused("EMPTY_DIFF", f"Your commits undo all of {task.id}. Restore its work, and call again.")
        return docs.work

    async def complete_task(self, request: rpc.CompleteTaskRequest, caller: Caller) -> rpc.CompleteTaskResponse:
        task, authored = await self._reviewed("complete", request.task_id, caller)
        part_of_major = await self._lands_for_a_major_task(task)
        async with self._store.changing(task.id, caller, "complete") as (tx, change):
            if await _verdict_holds(tx, change, task, authored):
                evidence.sign(change, request.notes)
                # A child's concerns come before the CEO once, with its root.
                guarded = task.work.files and (
                    authored.read.needs_ceo or part_of_major or (task.work.concerns and not task.lineage)
                )
                if guarded or change.task.major:
                    change.move("complete", lc.AWAITING_CEO, request.notes)
                else:
                    evidence.land(change, "complete", request.notes)
            return tx.answer(rpc.CompleteTaskResponse(task=change.task))

    async def _lands_for_a_major_task(self, task: Task) -> bool:
        """A child with no ancestor in its project lands by itself, before the CEO could approve its parent."""
        if task.lineage:
            return False
        while task.parent_id and not task.major:
            task = await self._store.get(task.parent_id)
        return task.major

    async def request_changes(
        self, request: rpc.RequestChangesRequest, caller: Caller
    ) -> rpc.RequestChangesResponse:
        async with self._store.changing(request.task_id, caller, "request_changes") as (tx, change):
            detours.send_back(change, "request_changes", request.issues)
            return tx.answer(rpc.RequestChangesResponse(task=change.task))

    async def approve_task(self, request: rpc.ApproveTaskRequest, caller: Caller) -> rpc.ApproveTaskResponse:
        async with self._store.changing(request.task_id, caller) as (tx, change):
            if not (was_approved := evidence.landing_is_blocked(change.task)):
                change.require("approve")
            _require_head(change.task, request.sha)
            if was_approved:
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

    async def _reviewed(self, action: str, name: str, caller: Caller) -> tuple[Task, SinceReview]:
        task = await self._store.get(name)
        gates.require(action, task, caller, self._store.company)
        try:
            read = await self._workspaces.read(
                task, "" if task.is_parent else task.assigned_to, task.submitted_sha
            )
        except Refused as refusal:
            if refusal.reason not in FOR_THE_AUTHOR:
                raise
            return task, SinceReview(ReadWorkResponse(), stands=False, fault=str(refusal))
        changed = read.work.head_sha != task.work.head_sha if task.is_parent else read.changed_outside_docs
        return task, SinceReview(read, stands=not changed)


def _require_head(task: Task, sha: str) -> None:
    if 0 < len(sha) < SHORTEST_SHA:
        raise Invalid("INVALID_ARGUMENT", f"Give at least {SHORTEST_SHA} characters of the commit.", ["sha"])
    if not (head := task.work.head_sha).startswith(sha.lower()):
        now = f"is at {head[:12]}" if head else "has no commit of its own"
        raise Refused("HEAD_MOVED", f"{task.id} {now}, and you approved {sha[:12]}. Review it again.")


async def _verdict_holds(tx: Transaction, change: Change, seen: Task, authored: SinceReview) -> bool:
    """Sends the task back if what QA reviewed is no longer what would land."""
    task = change.task
    if task.work.head_sha != seen.work.head_sha:
        raise Refused("HEAD_MOVED", f"{task.id} changed just now. Review it again.")
    if authored.fault:
        evidence.return_to_author(change, authored.fault)
    elif not authored.stands:
        slot_taken = await active_task_of(tx, task.assigned_to) is not None
        evidence.void_verdict(change, authored.read.work, slot_taken=slot_taken)
    return authored.stands
