"""Agents' checkouts, as the task service and the orchestrator use them."""

from roboco.project.v1 import checkout_pb2 as pb
from roboco.project.v1.project_pb2 import WorkSession
from roboco.project.v1.work_pb2 import TaskRef, Work
from roboco_common.errors import Invalid, Refused
from roboco_common.identity import Caller
from roboco_common.redaction import captured, clip
from roboco_common.service import Service
from roboco_project import fields
from roboco_project.catalog import Catalog
from roboco_project.git.branches import (
    branch_of,
    fork_point,
    is_parent,
    keep_head,
    last_dropped,
    target_of,
    target_tip,
    transplant,
)
from roboco_project.git.command import OBJECT_NAME
from roboco_project.git.desk import Desk, Purpose
from roboco_project.git.folders import locked
from roboco_project.git.mirror import Change
from roboco_project.git.repository import Repository
from roboco_project.git.scrutiny import concerns_of
from roboco_project.git.unlandable import refuse_pointers, refuse_private_files
from roboco_project.jobs import Job, Jobs, Order
from roboco_project.saves import Saves, shown
from roboco_project.sessions import begin_session, edit_session, latest_session

MAX_FILES, MAX_UNTRACKED = 200, 10_000
PURPOSES: dict[int, Purpose] = {
    pb.PURPOSE_BUILD: "build",
    pb.PURPOSE_REVIEW: "review",
    pb.PURPOSE_DOCUMENT: "document",
}


class Checkouts:
    def __init__(self, service: Service, catalog: Catalog, jobs: Jobs, saves: Saves) -> None:
        self._db = service.db
        self._catalog = catalog
        self._jobs = jobs
        self._saves = saves
        jobs.handle("prepare", self._prepare)

    async def prepare_checkout(
        self, request: pb.PrepareCheckoutRequest, caller: Caller
    ) -> pb.PrepareCheckoutResponse:
        slug, task_id = (await self._catalog.get(request.task.project)).slug, request.task.task_id
        lane = f"{task_id} {request.agent}"
        order = Order("prepare", f"{lane} {request.purpose} {request.head_sha}", slug, lane, request, task_id)
        job = await self._jobs.ask(order, request.wait_seconds)
        if job.finished_at:
            return pb.PrepareCheckoutResponse(checkout=pb.Checkout.FromString(job.result))
        path = self._catalog.folder_of(slug) / "tasks" / task_id / request.agent
        return pb.PrepareCheckoutResponse(checkout=pb.Checkout(path=str(path), branch=branch_of(task_id)))

    async def _prepare(self, job: Job) -> pb.Checkout:
        request = pb.PrepareCheckoutRequest.FromString(job.request)
        project = await self._catalog.settled(job.project)
        repository = await self._catalog.repository(project)
        task, purpose = request.task, PURPOSES[request.purpose]
        desk, target = Desk(repository, task.task_id, request.agent), target_of(repository, task.lineage)
        remarks = await self._fetch(repository, needed=purpose == "build")
        tip = await target_tip(repository, task.lineage)
        head = await _known(repository, request.head_sha) if request.head_sha else None
        if (purpose == "build" or not head) and await is_parent(repository, task.task_id):
            head = await repository.mirror.tip(branch_of(task.task_id))
        session_id = ""
        if purpose == "build":
            remarks += await self._open_to_build(desk, target, tip, head)
            async with self._db.transaction() as tx:
                session_id = await begin_session(tx, project.slug, task.task_id, request.agent, target)
        else:
            async with locked(desk.lock):
                if not desk.is_at(purpose, head or tip):
                    await self._saves.save(desk)
                remarks += await desk.open_at(purpose, head or tip)
        remarks += await desk.furnish(project.tasks_path, request.view)
        self._catalog.used(repository)
        return pb.Checkout(
            ready=True,
            path=str(desk.checkout.path),
            branch=branch_of(task.task_id),
            readable_paths=map(str, desk.checkout.readable),
            writable_paths=[str(desk.checkout.home)],
            environment=desk.checkout.variables(),
            work_session_id=session_id,
            target_ref=f"origin/{target}",
            remarks=map(captured, remarks),
        )

    async def _fetch(self, repository: Repository, *, needed: bool) -> list[str]:
        """Work can go on from the last fetch while the remote is away."""
        mirrored = await repository.mirror.tip(repository.default_branch)
        try:
            if needed or not mirrored:
                await self._catalog.sync(repository)
        except Refused as error:
            if not mirrored:
                raise
            return [f"{repository.default_branch} may be out of date. {clip(error.guidance, 300)}"]
        return []

    async def _open_to_build(self, desk: Desk, target: str, tip: str, head: str | None) -> list[str]:
        session = await latest_session(self._db, desk.task_id)
        draft_of = session.agent if session and session.agent != desk.agent else None
        if draft_of:
            await self._saves.lock_and_save(Desk(desk.repository, desk.task_id, draft_of))
        async with locked(desk.lock):
            if (memo := desk.memo) and (draft_of or memo.purpose != "build"):
                await self._saves.save(desk)
                draft_of = draft_of or desk.agent
            return await desk.open_to_build(target, tip, head, draft_of)

    async def read_work(self, request: pb.ReadWorkRequest, caller: Caller) -> pb.ReadWorkResponse:
        project, task = await self._catalog.get(request.task.project), request.task
        repository = await self._catalog.repository(project)
        mirror, target = repository.mirror, target_of(repository, task.lineage)
        tip = await target_tip(repository, task.lineage)
        since = await _known(repository, request.since_sha) if request.since_sha else None
        if request.agent:
            found = await self._read(Desk(repository, task.task_id, request.agent), since)
            head, uncommitted, untracked = found or (since or tip, [], [])
        else:
            head, uncommitted, untracked = await target_tip(repository, [*task.lineage, task.task_id]), [], []
        dropped = await last_dropped(repository, tip, head) if since or not request.agent else None
        if dropped and not since:
            head, dropped = await transplant(repository, task.task_id, target, tip, head, dropped), None
        # No reviewer can mend a history that was rewritten under the work. The landing sends it to whoever can.
        base = dropped or await fork_point(repository, target, tip, head)
        await refuse_private_files(repository, base, head, f"{project.tasks_path}/active/{task.task_id}")
        if request.agent and head != since:
            await refuse_pointers(repository, base, head)
        changes = await mirror.changes(base, head)
        work = await _describe(repository, task, base, head, changes)
        if await keep_head(repository, task.task_id, head):
            async with self._db.transaction() as tx:
                await edit_session(tx, task.task_id, lambda session: _note_work(session, work))
        untracked = untracked[:MAX_UNTRACKED]
        not_docs = set(fields.outside_docs(project, untracked))
        since_then = await mirror.changes(since, head) if since else []
        return pb.ReadWorkResponse(
            work=work,
            uncommitted_files=map(captured, uncommitted[:MAX_FILES]),
            untracked_files=map(captured, untracked[:MAX_FILES]),
            untracked_docs=[captured(path) for path in untracked if path not in not_docs][:MAX_FILES],
            changed_outside_docs=fields.outside_docs(project, (change.path for change in since_then))[:MAX_FILES],
            needs_ceo=fields.needs_ceo(project, target),
        )

    async def _read(self, desk: Desk, since: str | None) -> tuple[str, list[str], list[str]] | None:
        async with locked(desk.lock):
            found, memo = await desk.read(), desk.memo
            # A documenter that did not open its checkout again after a rework still stands on the old head.
            behind = memo and memo.purpose == "document" and since and not desk.is_at("document", since)
            if since and behind and found and not any(found[1:]):
                await self._saves.save(desk)
                await desk.open_at("document", since)
                return await desk.read()
            return found

    async def merge_dependency(
        self, request: pb.MergeDependencyRequest, caller: Caller
    ) -> pb.MergeDependencyResponse:
        repository = await self._catalog.repository(await self._catalog.get(request.task.project))
        mirror, lineage = repository.mirror, request.task.lineage
        target = target_of(repository, lineage)
        while True:
            tip = await target_tip(repository, lineage)
            if await mirror.contains(tip, sha := await _known(repository, request.sha)):
                return pb.MergeDependencyResponse()
            if not lineage:
                raise Refused("DEPENDENCY_NOT_LANDED", f"{sha[:12]} is not in {target} yet. Wait for it to land.")
            merge = await mirror.merge(tip, sha)
            if merge.conflicts:
                return pb.MergeDependencyResponse(conflicting_files=merge.conflicts[:MAX_FILES])
            if not await mirror.contains(sha, tip):
                sha = await mirror.commit(merge.tree, [tip, sha], f"Merge what {request.task.task_id} depends on")
            await mirror.move_branch(target, sha, expected=tip)


async def _known(repository: Repository, sha: str) -> str:
    if OBJECT_NAME.fullmatch(sha) and await repository.mirror.resolve(f"{sha}^{{commit}}"):
        return sha
    raise Invalid("UNKNOWN_COMMIT", f"RoboCo's mirror of {repository.folder.name} has no commit {sha[:64]!r}.")


async def _describe(repository: Repository, task: TaskRef, base: str, head: str, changes: list[Change]) -> Work:
    return Work(
        branch=branch_of(task.task_id),
        target_branch=target_of(repository, task.lineage),
        base_sha=base,
        head_sha=head,
        commits=map(shown, await repository.mirror.commits(head, f"^{base}")),
        files=[clip(captured(change.path), 300) for change in changes[:MAX_FILES]],
        concerns=map(captured, await concerns_of(repository, base, head, changes)),
    )


def _note_work(session: WorkSession, work: Work) -> None:
    session.commits[:] = [commit.sha for commit in work.commits]
    session.files_modified[:] = work.files
