"""A durable job for each task that has a pull request: it opens it, watches it, and tidies up when the task ends."""

import logging

from sqlalchemy import delete, select, update

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.task_events_pb2 import TaskMoved
from roboco.notification.v1.notification_pb2 import CloseNoticeRequest, OpenNoticeRequest
from roboco.notification.v1.notification_pb2_grpc import NotificationServiceStub
from roboco.project.v1.project_pb2 import Project
from roboco.project.v1.work_pb2 import TaskRef
from roboco.task.v1.task_pb2 import Task
from roboco_common import lifecycle as lc
from roboco_common.database import Transaction
from roboco_common.errors import Refused, Unavailable
from roboco_common.service import Service
from roboco_project.catalog import Catalog
from roboco_project.forges.api import RateLimited
from roboco_project.forges.forge import Pull, State
from roboco_project.forges.issues import close_imported_issue
from roboco_project.forges.proposal import ForeignCommits, Proposal
from roboco_project.forges.proposals import Proposals
from roboco_project.git.remote import Moved
from roboco_project.jobs import Job, Jobs, Later, Order
from roboco_project.landing import landing_of, lane_of, record
from roboco_project.merge_queue import Entry
from roboco_project.tables import forges, pull_requests
from roboco_project.tables import jobs as jobs_table

log = logging.getLogger(__name__)

KIND = "pull_request"
# A refusal needs a person, and a forge may ban a client that keeps making refused calls.
POLLS_AFTER_A_REFUSAL = 10


class Follower:
    def __init__(self, service: Service, catalog: Catalog, jobs: Jobs, proposals: Proposals) -> None:
        self._db = service.db
        self._clients = service.process.clients
        self._poll = service.process.settings.forge_poll_seconds
        self._catalog = catalog
        self._jobs = jobs
        self._proposals = proposals
        jobs.handle(KIND, self._follow)
        service.consumer.on(TaskMoved, self._on_moved, _matters)

    async def _on_moved(self, tx: Transaction, event: Event, moved: TaskMoved) -> None:
        task = moved.task
        if not await tx.row(select(forges.c.url).limit(1)):
            return
        if moved.from_status == lc.BLOCKED and task.status not in lc.ENDED:
            # Unblocking a task whose pull request was closed asks for a new one.
            closed = update(pull_requests).filter_by(task_id=task.id, is_revert=False, state=State.CLOSED)
            await tx.execute(closed.values(number=0, state=""))
        mine = jobs_table.c.key == f"{KIND} {task.id}"
        await tx.execute(delete(jobs_table).where(mine, jobs_table.c.finished_at.is_not(None)))
        # The new fence stops a run that is under way from putting the job off, or ending it, on older news.
        await tx.execute(update(jobs_table).where(mine).values(due_at=tx.now, fence=jobs_table.c.fence + 1))
        # It shares the lane of the default branch's landings, so the two never touch a pull request at once.
        await self._jobs.add(tx, Order(KIND, task.id, task.project, lane_of(TaskRef()), TaskRef(), task.id))

    async def _follow(self, job: Job) -> TaskRef:
        try:
            goes_on = await self._step(job)
        except RateLimited as limit:
            raise Later(limit.seconds) from None
        except (Unavailable, Moved) as error:
            log.info("The pull request of %s is put off: %s", job.task_id, error)
            raise Later(self._poll) from None
        except Refused as refusal:
            await self._tell_ceo(job, refusal.guidance)
            raise Later(self._poll * POLLS_AFTER_A_REFUSAL) from None
        await self._tell_ceo(job, "")
        if goes_on:
            raise Later(self._poll)
        return TaskRef()

    async def _step(self, job: Job) -> bool:
        """Whether there is anything left to watch."""
        project = await self._catalog.get(job.project)
        if (found := await self._proposals.of(project, job.task_id)) is None or found[0].lineage:
            return False
        task, proposal = found
        if task.status in lc.ENDED:
            await self._tidy(task, proposal)
            return False
        if task.landing.queued or await landing_of(self._db, task.id):
            return True
        pull = await proposal.look()
        if pull and pull.state == State.MERGED:
            await self._complete(job, project, task, proposal, pull)
        elif pull is None or pull.state == State.OPEN:
            await self._attend(project, task, proposal, pull)
        return bool(proposal.record.number)

    async def _attend(self, project: Project, task: Task, proposal: Proposal, pull: Pull | None) -> None:
        """While the work is being rebuilt, what is said waits: an author who has started might never see it."""
        if task.status not in lc.APPROVING or proposal.stands_faulted(task):
            return
        # A push starts the forge's CI, with its secrets. Changed CI files and the like wait for the CEO's approval.
        if task.work.concerns:
            return
        if not (task.work.files and project.head_commit and await self._proposals.is_wanted(project, proposal)):
            return
        try:
            pull = await proposal.publish(pull, task.work.head_sha, *await self._proposals.text_of(task, proposal))
        except ForeignCommits as error:
            await proposal.send_back([str(error)])
            return
        if pull.head == await proposal.tip():
            await proposal.hear(pull, await proposal.forge.checks(pull.head, pull.number))

    async def _complete(self, job: Job, project: Project, task: Task, proposal: Proposal, pull: Pull) -> None:
        """A person has merged it. Git is the truth, whatever stage the task is at."""
        ref, head = TaskRef(task_id=task.id, project=project.slug, title=task.title), proposal.record.head_sha
        entry = Entry(job, project, await self._catalog.repository(project), ref, head, "")
        result = await self._proposals.merged(entry, proposal, pull)
        async with self._db.transaction() as tx:
            await record(tx, ref, head, 0, entry.target, result)

    async def _tidy(self, task: Task, proposal: Proposal) -> None:
        if proposal.record.number:
            await proposal.describe(*await self._proposals.text_of(task, proposal))
            await proposal.retire(await proposal.forge.pull(proposal.record.number))
        if task.status == lc.COMPLETED:
            await close_imported_issue(self._db, proposal.forge, task)

    async def _tell_ceo(self, job: Job, trouble: str) -> None:
        """One notice for as long as the trouble lasts."""
        if bool(trouble) == bool(job.waiting_for):
            return
        notices, key = self._clients(NotificationServiceStub), f"forge:{job.task_id}"
        if trouble:
            subject = f"RoboCo cannot work on the forge for {job.task_id}"
            await notices.OpenNotice(
                OpenNoticeRequest(key=key, subject=subject, content=f"{trouble}\nRoboCo keeps trying.")
            )
        else:
            await notices.CloseNotice(CloseNoticeRequest(key=key))
        await self._jobs.write(self._db, job, waiting_for=trouble)


def _matters(moved: TaskMoved) -> bool:
    status = moved.task.status
    return bool(moved.task.project) and (status in (*lc.APPROVING, *lc.ENDED) or moved.from_status == lc.BLOCKED)
