"""A task's receipt, its diff, and holding the receipt against git."""

import asyncio
import re
from contextlib import suppress

from roboco.events.v1.project_events_pb2 import LandingFinished
from roboco.orchestrator.v1.orchestrator_pb2 import GetTaskBudgetsRequest
from roboco.orchestrator.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from roboco.project.v1 import evidence_pb2 as pb
from roboco.project.v1.evidence_pb2 import Receipt
from roboco.project.v1.project_pb2 import Project
from roboco.project.v1.work_pb2 import CHECK_OUTCOME_PASSED
from roboco.task.v1.task_pb2 import Task
from roboco.task.v1.task_service_pb2 import GetTaskRequest
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_common.company import Role
from roboco_common.errors import Refused
from roboco_common.family import family_of
from roboco_common.identity import Caller
from roboco_common.redaction import captured
from roboco_common.service import Service
from roboco_project.catalog import Catalog
from roboco_project.checks import NO_TESTS, Checks
from roboco_project.fields import outside_docs
from roboco_project.git.branches import target_of, target_tip
from roboco_project.git.command import GitFailed
from roboco_project.git.mirror import Mirror
from roboco_project.git.repository import Repository
from roboco_project.jobs import Job, Jobs, Order
from roboco_project.landing import landing_of, lineage_now, require_landing

MAX_PATCH = 1_000_000
# What could make a link, an image, HTML, a mention or a reference to an issue.
MARKUP = re.compile(r"([\\`*_\[\]<>|~&!])")
NOTIFIES = re.compile(r"([@#])(?=\w)")


class Receipts:
    def __init__(self, service: Service, catalog: Catalog, jobs: Jobs, checks: Checks) -> None:
        self._db = service.db
        self._clients = service.process.clients
        self._catalog = catalog
        self._jobs = jobs
        self._checks = checks
        jobs.handle("verify", self._verify)

    async def get_diff(self, request: pb.GetDiffRequest, caller: Caller) -> pb.GetDiffResponse:
        task = await self._task(request.task_id)
        base, head = task.work.base_sha, task.work.head_sha
        if not head:
            return pb.GetDiffResponse()
        patch, truncated = await self._catalog.mirror_of(task.project).patch(base, head, MAX_PATCH, "-M")
        return pb.GetDiffResponse(
            base_sha=base, head_sha=head, patch=await asyncio.to_thread(captured, patch), truncated=truncated
        )

    async def get_receipt(self, request: pb.GetReceiptRequest, caller: Caller) -> pb.GetReceiptResponse:
        return pb.GetReceiptResponse(receipt=await self.receipt_of(await self._task(request.task_id)))

    async def verify_task(self, request: pb.VerifyTaskRequest, caller: Caller) -> pb.VerifyTaskResponse:
        task = await self._task(request.task_id)
        landing = await require_landing(self._db, task.id)
        job = await self._jobs.ask(
            Order("verify", task.id, landing.project, task.id, request, task.id), request.wait_seconds
        )
        return pb.VerifyTaskResponse.FromString(job.result or b"")

    async def receipt_of(self, task: Task) -> Receipt:
        receipt = Receipt(
            task_id=task.id, title=task.title, project=task.project, work=task.work, checks=task.checks
        )
        for criterion in task.acceptance_criteria:
            receipt.criteria.add(id=criterion.id, text=criterion.text, evidence=criterion.evidence)
        for approval in task.approvals:
            receipt.approvals.add(
                approver=approval.approver, role=approval.role, sha=approval.sha, time=approval.time
            )
        if row := await landing_of(self._db, task.id):
            landed = LandingFinished.FromString(row.data)
            receipt.checks.CopyFrom(landed.report)
            receipt.outcome, receipt.target_branch = landed.outcome, landed.target_branch
            receipt.merge_sha, receipt.revert_sha = landed.merge_sha, row.revert_sha
            receipt.land_time.FromDatetime(row.landed_at)
        if NO_TESTS in receipt.checks.summary:
            receipt.remarks.append(NO_TESTS)
        receipt.remarks.extend([*task.checks.remarks, *task.work.concerns])
        with suppress(Refused):
            get_task = self._clients(TaskServiceStub).GetTask
            family = await family_of(task, lambda *requests: asyncio.gather(*map(get_task, requests)))
            found = await self._clients(OrchestratorServiceStub).GetTaskBudgets(
                GetTaskBudgetsRequest(task_ids=family)
            )
            receipt.cost_usd = sum(budget.spent_usd for budget in found.budgets.values())
        receipt.markdown = markdown_of(receipt)
        return receipt

    async def _task(self, task_id: str) -> Task:
        return (await self._clients(TaskServiceStub).GetTask(GetTaskRequest(task_id=task_id))).task

    async def _verify(self, job: Job) -> pb.VerifyTaskResponse:
        task, project = await self._task(job.task_id), await self._catalog.get(job.project)
        receipt, repository = await self.receipt_of(task), await self._catalog.repository(project)
        await self._catalog.sync(repository)
        problems = await self._not_in_git(repository, task, receipt)
        problems += await _gaps_in_review(project, repository.mirror, receipt)
        checks = await self._checks.run(repository, receipt.merge_sha, again=True)
        if checks.outcome != CHECK_OUTCOME_PASSED:
            problems.append(f"The checks now fail on {receipt.merge_sha[:12]}. {checks.summary}")
        return pb.VerifyTaskResponse(
            finished=True, verified=not problems, problems=problems, checks=checks, receipt=receipt
        )

    async def _not_in_git(self, repository: Repository, task: Task, receipt: Receipt) -> list[str]:
        mirror, problems = repository.mirror, []
        lineage = await lineage_now(self._db, task.lineage)
        # A child whose ancestor was squashed is in the target by way of that ancestor's commit.
        carriers = [await require_landing(self._db, it) for it in (task.id, *task.lineage[len(lineage) :][:1])]
        tip = await target_tip(repository, lineage)
        if not any([await mirror.contains(tip, LandingFinished.FromString(it.data).merge_sha) for it in carriers]):
            problems.append(f"{target_of(repository, lineage)} no longer holds {receipt.merge_sha[:12]}.")
        if receipt.revert_sha:
            problems.append(f"The task was reverted by {receipt.revert_sha[:12]}.")
        if carriers[0].head_sha != receipt.work.head_sha:
            problems.append(
                f"{carriers[0].head_sha[:12]} landed, but the task's work is {receipt.work.head_sha[:12]}."
            )
        if receipt.checks.tree != await mirror.tree(receipt.merge_sha):
            problems.append("The checks were not run on the tree that landed.")
        elif receipt.checks.outcome != CHECK_OUTCOME_PASSED:
            problems.append(f"The tree that landed did not pass its checks. {receipt.checks.summary}")
        return problems


async def _gaps_in_review(project: Project, mirror: Mirror, receipt: Receipt) -> list[str]:
    head = receipt.work.head_sha
    problems = [f"Criterion {it.id} has no evidence." for it in receipt.criteria if not it.evidence]
    reviewed = next((it.sha for it in reversed(receipt.approvals) if it.role == Role.QA), None)
    if reviewed is None:
        return [*problems, "QA did not pass the work."]
    try:
        changed = outside_docs(project, (change.path for change in await mirror.changes(reviewed, head)))
    except GitFailed:
        return [*problems, f"QA passed {reviewed[:12]}, which git does not have."]
    if changed:
        problems.append(f"Changed after QA's verdict: {', '.join(changed[:10])}.")
    if not any(it.sha == head for it in receipt.approvals if it.role != Role.QA):
        problems.append(f"No PM or CEO approved {head[:12]}.")
    return problems


def markdown_of(receipt: Receipt) -> str:
    checks = receipt.checks
    lines = [f"## {receipt.task_id}: {_text(receipt.title)}", "", "### Criteria", ""]
    lines += [
        f"- **{it.id}.** {_text(it.text)}  \n  QA: {_text(it.evidence) or 'no verdict'}" for it in receipt.criteria
    ]
    if checks.tree:
        lines += ["", "### Checks", "", f"RoboCo ran these in a clean checkout of tree `{checks.tree}`.", ""]
        lines += [f"- {it.name}: {_text(it.command)} (exit code {it.exit_code})" for it in checks.checks] or [
            "- none"
        ]
    if receipt.remarks:
        lines += ["", "### Remarks", "", *(f"- {_text(remark)}" for remark in receipt.remarks)]
    if receipt.approvals:
        lines += ["", "### Approvals", ""]
        lines += [f"- {it.approver} ({it.role}) approved `{it.sha[:12]}`" for it in receipt.approvals]
    lines.append("")
    if receipt.merge_sha:
        lines.append(f"Landed on {_text(receipt.target_branch)} as `{receipt.merge_sha}`.")
    if receipt.revert_sha:
        lines.append(f"Reverted by `{receipt.revert_sha}`.")
    lines.append(
        f"Cost: ${receipt.cost_usd:.2f} at list price." if receipt.HasField("cost_usd") else "Cost: unknown."
    )
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    return NOTIFIES.sub("\\1\N{WORD JOINER}", MARKUP.sub(r"\\\1", " ".join(text.split())))
