"""An agent's checkout of a task, and what RoboCo reads from it."""

from roboco.project.v1 import checkout_pb2 as git
from roboco.project.v1.checkout_pb2_grpc import CheckoutServiceStub
from roboco.task.v1 import task_service_pb2 as rpc
from roboco.task.v1.task_pb2 import Task
from roboco_common import lifecycle as lc
from roboco_common.company import Company, Role
from roboco_common.errors import Denied, Invalid
from roboco_common.identity import Caller
from roboco_task import gates
from roboco_task.change import ref_of
from roboco_task.store import Store
from roboco_task.view import render_view

LONGEST_WAIT = 300.0
PURPOSES = {Role.DEVELOPER: git.PURPOSE_BUILD, Role.DOCUMENTER: git.PURPOSE_DOCUMENT}


def acting(caller: Caller, agent: str, company: Company) -> Caller:
    """The system may act for an agent, and the CEO may look as one."""
    if not agent or agent == caller.slug:
        return caller
    if caller.role not in (Role.SYSTEM, Role.CEO):
        raise Invalid("INVALID_ARGUMENT", "You act for yourself alone. Leave `agent` out.")
    member = company.member(agent)
    return Caller(member.slug, member.role, member.cell)


class Workspaces:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._checkouts = store.process.clients(CheckoutServiceStub)

    async def open_workspace(self, request: rpc.OpenWorkspaceRequest, caller: Caller) -> rpc.OpenWorkspaceResponse:
        agent = acting(caller, request.agent, self._store.company)
        task = await self._store.get(request.task_id)
        parties = gates.parties_of(task, agent, self._store.company)
        may_open = lc.Party.AUTHOR in parties if agent.role == Role.DEVELOPER else bool(parties)
        if not may_open:
            raise Denied(
                "NOT_YOUR_TASK", f"You neither build nor review {task.id}. Call roboco_task_scan for yours."
            )
        checkout = await self.prepare(task, agent, min(request.wait_seconds, LONGEST_WAIT))
        return rpc.OpenWorkspaceResponse(task=task, checkout=checkout)

    async def prepare(self, task: Task, agent: Caller, wait_seconds: float) -> git.Checkout | None:
        """Also brings `task` up to date with its author's checkout. An epic has none."""
        if not task.project:
            return None
        # While its children land, a parent's branch moves on from what was last submitted.
        head_sha = "" if task.is_parent and task.status not in lc.IN_REVIEW else task.work.head_sha
        request = git.PrepareCheckoutRequest(
            task=ref_of(task),
            agent=agent.slug,
            purpose=PURPOSES.get(agent.role, git.PURPOSE_REVIEW),
            head_sha=head_sha,
            view=render_view(task),
            wait_seconds=wait_seconds,
        )
        checkout = (await self._checkouts.PrepareCheckout(request)).checkout
        known = (task.workspace, task.work_session_id) == (checkout.path, checkout.work_session_id)
        if checkout.ready and agent.slug == task.assigned_to and not known:
            async with self._store.changing(task.id, agent) as (_, change):
                if change.task.assigned_to == agent.slug and change.task.status not in lc.ENDED:
                    change.task.workspace, change.task.work_session_id = checkout.path, checkout.work_session_id
                    change.task.branch_name = checkout.branch
                    change.record("checkout", checkout.branch)
            task.CopyFrom(change.task)
        return checkout

    async def read(self, task: Task, agent: str, since_sha: str = "") -> git.ReadWorkResponse:
        """What is at HEAD of the agent's checkout, or with no agent at the tip of a parent's branch."""
        if not task.project:
            return git.ReadWorkResponse()
        return await self._checkouts.ReadWork(
            git.ReadWorkRequest(task=ref_of(task), agent=agent, since_sha=since_sha)
        )

    async def merge_dependency(self, task: Task, sha: str) -> list[str]:
        """The files that conflict."""
        request = git.MergeDependencyRequest(task=ref_of(task), sha=sha)
        return list((await self._checkouts.MergeDependency(request)).conflicting_files)

    async def withdraw_landing(self, task: Task, caller: Caller) -> None:
        """Takes the task back from the merge queue, or is refused because something may have been pushed."""
        if not task.landing.queued:
            return
        attempt = task.bookkeeping.landing_attempt
        await self._checkouts.CancelLanding(git.CancelLandingRequest(task=ref_of(task), attempt=attempt))
        async with self._store.changing(task.id, caller) as (_, change):
            if change.task.landing.queued and change.task.bookkeeping.landing_attempt == attempt:
                change.task.ClearField("landing")
                change.record("landing_withdrawn")
