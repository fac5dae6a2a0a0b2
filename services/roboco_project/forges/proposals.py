"""What the merge queue and the follower both do with a task's pull request."""

from dataclasses import replace

from roboco.project.v1.project_pb2 import Project
from roboco.project.v1.work_pb2 import LANDING_OUTCOME_MERGED
from roboco.task.v1.task_pb2 import Task
from roboco.task.v1.task_service_pb2 import GetTaskRequest
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_common.service import Service
from roboco_project.catalog import Catalog
from roboco_project.forges.connections import Connections
from roboco_project.forges.forge import Pull
from roboco_project.forges.proposal import Proposal, Record
from roboco_project.git.remote import Unreachable
from roboco_project.merge_queue import Entry, Queue, Result
from roboco_project.receipts import NOTIFIES, Receipts


class Proposals:
    def __init__(
        self, service: Service, catalog: Catalog, connections: Connections, queue: Queue, receipts: Receipts
    ) -> None:
        self._service = service
        self._clients = service.process.clients
        self._catalog = catalog
        self._connections = connections
        self._queue = queue
        self._receipts = receipts

    async def task(self, task_id: str) -> Task:
        return (await self._clients(TaskServiceStub).GetTask(GetTaskRequest(task_id=task_id))).task

    async def of(self, project: Project, task_id: str, *, is_revert: bool = False) -> tuple[Task, Proposal] | None:
        """None if the project has no forge."""
        if (forge := await self._connections.forge_of(project)) is None:
            return None
        task = await self.task(task_id)
        record = await Record.of(self._service.db, task, is_revert=is_revert)
        return task, Proposal(self._service, forge, await self._catalog.repository(project), record)

    async def is_wanted(self, project: Project, proposal: Proposal) -> bool:
        if proposal.record.number or project.pr_required or not project.HasField("pr_required"):
            return True
        return await proposal.forge.needs_pull_request(project.default_branch)

    async def text_of(self, task: Task, proposal: Proposal) -> tuple[str, str]:
        title = inert(f"{task.id}: {task.title}")
        if proposal.record.is_revert:
            return f"Revert {title}", f"Undoes {task.id}, at the request of RoboCo's CEO. {task.pr_url}"
        source = (
            f"\nImported from {task.source_url}\n" if task.source_url.isprintable() and task.source_url else ""
        )
        return title, (await self._receipts.receipt_of(task)).markdown + source

    async def merged(self, entry: Entry, proposal: Proposal, pull: Pull) -> Result:
        """The forge's word is not enough: the merge must be in git, and the checks are run on its tree."""
        found = await proposal.merge_in_git(pull, await self._catalog.sync(entry.repository))
        if found is None:
            raise Unreachable(
                "MERGE_NOT_IN_GIT", f"The forge calls it merged, but {entry.target} lacks the merge: {pull.url}"
            )
        result = await self._queue.found_merged(entry, *found)
        return replace(result, outcome=LANDING_OUTCOME_MERGED) if entry.job.pushing else result


def inert(text: str) -> str:
    """One line that mentions nobody and closes no issue."""
    return NOTIFIES.sub("\\1\N{WORD JOINER}", " ".join(text.split()))[:240]
