"""What the other services know about a task."""

from collections.abc import Iterator
from contextlib import contextmanager

from roboco.journal.v1.journal_pb2 import ListEntriesRequest
from roboco.journal.v1.journal_pb2_grpc import JournalServiceStub
from roboco.project.v1.checkout_pb2 import ReadWorkRequest
from roboco.project.v1.checkout_pb2_grpc import CheckoutServiceStub
from roboco.project.v1.evidence_pb2 import GetDiffRequest
from roboco.project.v1.evidence_pb2_grpc import EvidenceServiceStub
from roboco.project.v1.work_pb2 import TaskRef
from roboco.task.v1.task_pb2 import BranchReason, Task
from roboco.task.v1.task_service_pb2 import GetTaskRequest
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_common.errors import Internal, Refused, Unavailable
from roboco_common.protodata import enum_label
from roboco_common.rpc.client import Clients


@contextmanager
def unless_absent() -> Iterator[None]:
    """A refusal means that there is no such task, project or checkout. Only an outage is worth asking again."""
    try:
        yield
    except Unavailable, Internal:
        raise
    except Refused:
        pass


class Records:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    async def task(self, task_id: str) -> Task:
        return (await self._clients(TaskServiceStub).GetTask(GetTaskRequest(task_id=task_id))).task

    async def patch(self, task: Task) -> str:
        with unless_absent():
            return (await self._clients(EvidenceServiceStub).GetDiff(GetDiffRequest(task_id=task.id))).patch
        return ""

    async def journal(self, task: Task) -> list[str]:
        """What developers wrote about the task. After a reassignment there are several."""
        response = await self._clients(JournalServiceStub).ListEntries(
            ListEntriesRequest(task_id=task.id, page_size=200)
        )
        reviewers = {approval.approver for approval in task.approvals}
        return [entry.content for entry in response.entries if entry.agent not in reviewers]

    async def last_commit(self, task_id: str, agent: str) -> str:
        """The newest commit of the task's own in an agent's checkout. Empty if there is none."""
        with unless_absent():
            task = await self.task(task_id)
            reason = enum_label(BranchReason, task.branch_reason)
            ref = TaskRef(
                task_id=task.id, project=task.project, title=task.title, lineage=task.lineage, branch_reason=reason
            )
            work = (await self._clients(CheckoutServiceStub).ReadWork(ReadWorkRequest(task=ref, agent=agent))).work
            return work.head_sha if work.commits else ""
        return ""
