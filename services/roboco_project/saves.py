"""Work is never discarded: saving checkouts, clearing them away once a task has ended, and getting work back."""

import asyncio
import logging
import shlex
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.project_events_pb2 import CommitsRecorded
from roboco.events.v1.task_events_pb2 import TaskMoved
from roboco.project.v1 import evidence_pb2 as pb
from roboco.project.v1.checkout_pb2 import SaveCheckoutRequest, SaveCheckoutResponse
from roboco.project.v1.project_pb2 import WORK_SESSION_STATUS_ABANDONED, WORK_SESSION_STATUS_COMPLETED
from roboco.project.v1.work_pb2 import Commit
from roboco.task.v1.task_pb2 import TASK_STATUS_CANCELLED, TASK_STATUS_COMPLETED, Task
from roboco_common.database import Transaction
from roboco_common.errors import NotFound, Refused
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import timestamp
from roboco_common.redaction import captured, redact
from roboco_common.service import Service
from roboco_common.statements import AnyRow
from roboco_project.catalog import Catalog
from roboco_project.fields import slug_of
from roboco_project.git import mirror as mirrors
from roboco_project.git.branches import PREFIX, retire
from roboco_project.git.desk import Desk, Save, desks_of
from roboco_project.git.folders import locked
from roboco_project.git.remote import Moved
from roboco_project.git.repository import Repository
from roboco_project.jobs import Job, Jobs, Later, Order
from roboco_project.sessions import end_session, latest_session
from roboco_project.tables import jobs as jobs_table
from roboco_project.tables import saves

log = logging.getLogger(__name__)

ENDINGS = {
    TASK_STATUS_COMPLETED: WORK_SESSION_STATUS_COMPLETED,
    TASK_STATUS_CANCELLED: WORK_SESSION_STATUS_ABANDONED,
}
PARTLY_SAVED = "it holds a file or a nested repository that git cannot read"
SEARCHED_FOR_SECRETS = 2_000_000


def shown(commit: mirrors.Commit) -> Commit:
    return Commit(sha=commit.sha, subject=captured(commit.subject), author=captured(commit.author))


class Saves:
    def __init__(self, service: Service, catalog: Catalog, jobs: Jobs) -> None:
        self._db = service.db
        self._clock = service.process.clock
        self._kept = timedelta(minutes=service.process.settings.keep_checkouts_minutes)
        self._catalog = catalog
        self._jobs = jobs
        jobs.handle("clear", self._clear)
        service.consumer.on(
            TaskMoved, self._on_ended, lambda it: it.task.status in ENDINGS and bool(it.task.project)
        )

    async def save(self, desk: Desk) -> Save | None:
        """The caller holds the desk's lock."""
        save = await desk.save()
        if save is None or not save.ref:
            return save
        commits = save.new_commits
        written = await desk.repository.mirror.written_in(commits, SEARCHED_FOR_SECRETS) if commits else ""
        secret_found = await asyncio.to_thread(redact, written) != written
        where = {"project": desk.repository.folder.name, "task_id": desk.task_id, "agent": desk.agent}
        what = {"ref": save.ref, "sha": save.commit, "head_sha": save.head, "dirty": save.dirty}
        async with self._db.transaction() as tx:
            await tx.execute(insert(saves).on_conflict_do_nothing(), **where, **what, saved_at=tx.now)
            if commits:
                recorded = CommitsRecorded(
                    task_id=desk.task_id, agent=desk.agent, commits=map(shown, commits), secret_found=secret_found
                )
                tx.emit(recorded, task_id=desk.task_id, actor=desk.agent)
        return save

    async def lock_and_save(self, desk: Desk) -> Save | None:
        async with locked(desk.lock):
            return await self.save(desk)

    async def save_checkout(self, request: SaveCheckoutRequest, caller: Caller) -> SaveCheckoutResponse:
        for memo in self._catalog.root.glob(f"*/tasks/{request.task_id}/{request.agent}.json"):
            repository = await self._repository(memo.parents[2].name)
            if save := await self.lock_and_save(Desk(repository, request.task_id, request.agent)):
                return SaveCheckoutResponse(head_sha=save.head, new_commits=bool(save.new_commits))
        return SaveCheckoutResponse()

    async def save_all_work(self, request: pb.SaveAllWorkRequest, caller: Caller) -> pb.SaveAllWorkResponse:
        response = pb.SaveAllWorkResponse()
        for folder in sorted(self._catalog.root.glob("*/tasks/*")):
            for desk in desks_of(await self._repository(folder.parents[1].name), folder.name):
                response.checkouts += 1
                if problem := await self._problem_saving(desk):
                    response.problems.append(f"{desk.checkout.path}: {problem}")
        return response

    async def list_saved_work(self, request: pb.ListSavedWorkRequest, caller: Caller) -> pb.ListSavedWorkResponse:
        page = Page.of(request)
        query = select(saves).where(saves.c.id < page.before).order_by(saves.c.id.desc()).limit(page.limit)
        if request.task_id:
            query = query.where(saves.c.task_id == request.task_id)
        rows, token = page.cut(await self._db.rows(query), lambda row: row.id)
        return pb.ListSavedWorkResponse(saved_work=map(self._saved_work, rows), next_page_token=token)

    async def recover_work(self, request: pb.RecoverWorkRequest, caller: Caller) -> pb.RecoverWorkResponse:
        session = await latest_session(self._db, request.task_id)
        by_author = saves.c.agent == (session.agent if session else "")
        query = (
            select(saves).where(saves.c.task_id == request.task_id).order_by(by_author.desc(), saves.c.id.desc())
        )
        row = await self._db.row(query.where(saves.c.id == request.id) if request.id else query.limit(1))
        if row is None:
            which = f"number {request.id}" if request.id else "at all"
            raise NotFound("NO_SAVED_WORK", f"{request.task_id} has no saved work {which}.")
        saved, branch = self._saved_work(row), _branch_for(row)
        repository = await self._repository(row.project)
        try:
            if branch not in (await repository.remote.branches())[1]:
                await repository.remote.advance(repository.mirror, branch, _tip_of(row), expected=None)
        except Moved:
            pass  # A repeat of this call was quicker.
        except Refused as error:
            raise Refused(error.reason, captured(error.guidance), [f"Instead: {saved.fetch_command}"]) from None
        return pb.RecoverWorkResponse(saved_work=saved, branch=branch)

    def _saved_work(self, row: AnyRow) -> pb.SavedWork:
        mirror = self._catalog.mirror_of(row.project).path
        return pb.SavedWork(
            **{
                name: getattr(row, name)
                for name in ("id", "project", "task_id", "agent", "sha", "head_sha", "dirty")
            },
            time=timestamp(row.saved_at),
            fetch_command=shlex.join(
                ["git", "fetch", str(mirror), f"{_tip_of(row)}:refs/heads/{_branch_for(row)}"]
            ),
        )

    async def _on_ended(self, tx: Transaction, event: Event, moved: TaskMoved) -> None:
        task_id = moved.task.id
        await end_session(tx, task_id, ENDINGS[moved.task.status])
        await self._jobs.cancel(tx, jobs_table.c.task_id == task_id, jobs_table.c.kind.in_(["checks", "prepare"]))
        await self._jobs.add(tx, Order("clear", task_id, slug_of(moved.task.project), task_id, Task(), task_id))

    async def _clear(self, job: Job) -> Task:
        """Saves an ended task's checkouts at once, and again before they go: its agents may still be stopping."""
        repository = await self._repository(job.project)
        desks = desks_of(repository, job.task_id)
        left = (job.created_at + self._kept - self._clock.now()).total_seconds()
        problems = {desk: await self._problem_saving(desk) for desk in desks}
        if left > 0:
            raise Later(left)
        for desk, problem in problems.items():
            if problem:
                log.warning("%s stays on disk: %s", desk.checkout.path, problem)
            else:
                desk.clear()
        if not any(problems.values()):
            repository.discard(repository.folder / "tasks" / job.task_id)
        if repository.mirror.path.exists():
            await retire(repository, job.task_id)
        self._catalog.used(repository)
        return Task()

    async def _problem_saving(self, desk: Desk) -> str:
        try:
            save = await self.lock_and_save(desk)
        except Refused as error:
            return captured(error.guidance)
        return PARTLY_SAVED if save and not save.whole else ""

    async def _repository(self, slug: str) -> Repository:
        return await self._catalog.repository(await self._catalog.get(slug))


def _branch_for(row: AnyRow) -> str:
    return f"{PREFIX}/saved/{row.task_id.lower()}-{row.id}"


def _tip_of(row: AnyRow) -> str:
    return str(row.sha if row.dirty else row.head_sha)
