"""Lands approved tasks through the merge queue, one at a time for each target branch, and reverts them."""

from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.project_events_pb2 import LandingFinished, TaskReverted
from roboco.events.v1.task_events_pb2 import LandingRequested
from roboco.project.v1.checkout_pb2 import CancelLandingRequest, CancelLandingResponse
from roboco.project.v1.evidence_pb2 import RevertTaskRequest, RevertTaskResponse
from roboco.project.v1.project_pb2 import WORK_SESSION_STATUS_COMPLETED
from roboco.project.v1.work_pb2 import (
    LANDING_OUTCOME_CONFLICT,
    LANDING_OUTCOME_EMPTY,
    LANDING_OUTCOME_REFUSED,
    LandingOutcome,
    TaskRef,
)
from roboco.task.v1.task_service_pb2 import GetTaskRequest
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_common.database import Queries, Transaction
from roboco_common.errors import Refused
from roboco_common.identity import Caller
from roboco_common.lifecycle import IN_REVIEW
from roboco_common.protodata import enum_label
from roboco_common.redaction import captured, clip
from roboco_common.service import Service
from roboco_common.statements import AnyRow
from roboco_project.catalog import Catalog
from roboco_project.fields import slug_of
from roboco_project.git.branches import target_tip
from roboco_project.jobs import Job, Jobs, Order
from roboco_project.merge_queue import MERGED, Entry, Queue, Result
from roboco_project.sessions import end_session
from roboco_project.tables import jobs as jobs_table
from roboco_project.tables import landings


async def landing_of(queries: Queries, task_id: str) -> AnyRow | None:
    return await queries.row(select(landings).where(landings.c.task_id == task_id))


async def require_landing(queries: Queries, task_id: str) -> AnyRow:
    if row := await landing_of(queries, task_id):
        return row
    raise Refused(
        "NOT_LANDED", f"{task_id} has landed no commit. `roboco task why {task_id}` says where it stands."
    )


async def lineage_now(queries: Queries, lineage: Sequence[str]) -> list[str]:
    """The ancestors on whose branch a landed child's work now is: it moves up with each one that lands."""
    left = list(lineage)
    while left and await landing_of(queries, left[-1]):
        left.pop()
    return left


async def record(tx: Transaction, task: TaskRef, head: str, attempt: int, target: str, result: Result) -> None:
    """Publishes how a landing ended. The first merged outcome of a task is kept for its receipt."""
    finished = _finished(task.task_id, attempt, target, result)
    if result.outcome in MERGED:
        what = {"head_sha": head, "before_sha": result.before_sha, "data": finished.SerializeToString()}
        row = {"task_id": task.task_id, "project": slug_of(task.project), "landed_at": tx.now, **what}
        await tx.execute(insert(landings).values(row).on_conflict_do_nothing())
        await end_session(tx, task.task_id, WORK_SESSION_STATUS_COMPLETED)
    tx.emit(finished, task_id=task.task_id)


class Landings:
    def __init__(self, service: Service, catalog: Catalog, jobs: Jobs, queue: Queue) -> None:
        self._db = service.db
        self._clients = service.process.clients
        self._catalog = catalog
        self._jobs = jobs
        self._queue = queue
        jobs.handle("landing", self._land, self._give_up)
        jobs.handle("revert", self._revert)
        service.consumer.on(LandingRequested, self._on_requested)

    async def cancel_landing(self, request: CancelLandingRequest, caller: Caller) -> CancelLandingResponse:
        task_id = request.task.task_id
        order = _order(LandingRequested(task=request.task, attempt=request.attempt))
        mine = jobs_table.c.key == f"{order.kind} {order.key}"
        async with self._db.transaction() as tx:
            # If the request is still on its way, it will find this job and add none.
            await self._jobs.add(tx, order)
            await self._jobs.cancel(tx, mine)
            under_way = await tx.row(select(jobs_table.c.id).where(mine, jobs_table.c.finished_at.is_(None)))
            if await landing_of(tx, task_id):
                raise Refused(
                    "ALREADY_LANDED", f"{task_id} has landed. To undo it: `roboco task revert {task_id}`."
                )
            if under_way:
                raise Refused(
                    "LANDING_UNDER_WAY", f"{task_id} may have been pushed already. Wait for its outcome."
                )
        return CancelLandingResponse()

    async def revert_task(self, request: RevertTaskRequest, caller: Caller) -> RevertTaskResponse:
        tasks = self._clients(TaskServiceStub)
        task = (await tasks.GetTask(GetTaskRequest(task_id=request.task_id))).task
        row = await require_landing(self._db, task.id)
        lineage = await lineage_now(self._db, task.lineage)
        if lineage and not row.revert_sha:
            holder = (await tasks.GetTask(GetTaskRequest(task_id=lineage[-1]))).task
            # What lands is the commit that was submitted, and a revert on its branch would not be part of it.
            if any(status in IN_REVIEW for status in (holder.status, *holder.bookkeeping.return_to)):
                raise Refused(
                    "PARENT_IN_REVIEW",
                    f"{task.id} is part of {holder.id}, which is in review. Reject that first, or wait until it lands.",
                )
        ref = TaskRef(task_id=task.id, project=row.project, title=task.title, lineage=lineage)
        # The head is what to go back to: the target as it was before the task landed.
        back_to = LandingRequested(task=ref, head_sha=row.before_sha or task.work.base_sha)
        order = Order("revert", task.id, row.project, lane_of(ref), back_to, task.id)
        job = await self._jobs.ask(order, request.wait_seconds)
        return (
            RevertTaskResponse.FromString(job.result)
            if job.finished_at
            else RevertTaskResponse(detail=job.waiting_for)
        )

    async def _on_requested(self, tx: Transaction, event: Event, request: LandingRequested) -> None:
        await self._jobs.add(tx, _order(request))

    async def _entry(self, job: Job, head: str, verb: str) -> Entry:
        request = LandingRequested.FromString(job.request)
        project = await self._catalog.settled(job.project)
        message = f"{verb} {job.task_id}: {' '.join(request.task.title.split())}"
        repository = await self._catalog.repository(project)
        return Entry(job, project, repository, request.task, head, message, request.attempt)

    async def _land(self, job: Job) -> None:
        entry = await self._entry(job, LandingRequested.FromString(job.request).head_sha, "Merge")
        if earlier := await landing_of(self._db, job.task_id):
            was = LandingFinished.FromString(earlier.data)
            result = Result(was.outcome, was.merge_sha, earlier.before_sha, report=was.report)
        else:
            result = await self._queue.land(entry)
        async with self._jobs.finishing(job) as tx:
            await record(tx, entry.task, entry.head, entry.attempt, entry.target, result)

    async def _give_up(self, tx: Transaction, job: Job, refusal: Refused) -> None:
        attempt = LandingRequested.FromString(job.request).attempt
        result = Result(LANDING_OUTCOME_REFUSED, detail=refusal.guidance)
        tx.emit(_finished(job.task_id, attempt, "", result), task_id=job.task_id)

    async def _revert(self, job: Job) -> RevertTaskResponse | None:
        row = await require_landing(self._db, job.task_id)
        landed = LandingFinished.FromString(row.data)
        if landed.outcome == LANDING_OUTCOME_EMPTY:
            raise Refused("NOTHING_TO_REVERT", f"{job.task_id} changed nothing when it landed.")
        entry = await self._entry(job, landed.merge_sha, "Revert")
        if row.revert_sha:
            return RevertTaskResponse(finished=True, target_branch=entry.target, revert_sha=row.revert_sha)
        mirror = entry.repository.mirror
        if not await mirror.contains(await target_tip(entry.repository, entry.task.lineage), landed.merge_sha):
            # An ancestor was squashed, so this commit is no common ground with the target.
            raise Refused(
                "NOT_IN_TARGET", f"{entry.target} does not hold {landed.merge_sha[:12]}. Revert its parent."
            )
        # A commit on top of the landing that goes back to the tree before it. Merging that is a revert.
        tree = await mirror.tree(LandingRequested.FromString(job.request).head_sha)
        message = f"Undo {job.task_id}\n\nThis reverts commit {landed.merge_sha}."
        undo = await mirror.commit(tree, [landed.merge_sha], message, int(job.created_at.timestamp()))
        result = await self._queue.land(await self._entry(job, undo, "Revert"))
        if result.outcome not in MERGED:
            # The queue's own advice is for an author, and a revert has none.
            cause = (
                result.detail.partition("\n")[0] if result.outcome == LANDING_OUTCOME_CONFLICT else result.detail
            )
            raise Refused(
                f"REVERT_{enum_label(LandingOutcome, result.outcome).upper()}",
                f"{job.task_id} was not reverted. File a task to undo it. {result.report.summary or cause}",
            )
        response = RevertTaskResponse(finished=True, target_branch=entry.target, revert_sha=result.merge_sha)
        async with self._jobs.finishing(job, result=response.SerializeToString()) as tx:
            await tx.execute(update(landings).filter_by(task_id=job.task_id).values(revert_sha=result.merge_sha))
            tx.emit(TaskReverted(task_id=job.task_id, revert_sha=result.merge_sha), task_id=job.task_id)
        return None


def lane_of(task: TaskRef) -> str:
    return f"landing {task.lineage[-1] if task.lineage else ''}"


def _order(request: LandingRequested) -> Order:
    task = request.task
    key = f"{task.task_id} {request.attempt}"
    return Order("landing", key, slug_of(task.project), lane_of(task), request, task.task_id)


def _finished(task_id: str, attempt: int, target: str, result: Result) -> LandingFinished:
    return LandingFinished(
        task_id=task_id,
        attempt=attempt,
        outcome=result.outcome,
        target_branch=target,
        merge_sha=result.merge_sha,
        detail=clip(captured(result.detail), 8000),
        report=result.report,
    )
