"""Taking a task, setting it aside and giving it back: all that uses or frees an agent's one slot."""

from sqlalchemy import bindparam, select

from roboco.project.v1.checkout_pb2 import Checkout
from roboco.task.v1 import task_service_pb2 as rpc
from roboco.task.v1.task_pb2 import WAIT_DEPENDENCY, Task
from roboco_common import lifecycle as lc
from roboco_common.company import Role
from roboco_common.database import Transaction
from roboco_common.errors import Denied, Refused
from roboco_common.guidance import next_step
from roboco_common.identity import Caller
from roboco_task import gates, turns
from roboco_task.related import related_to
from roboco_task.store import Store, active_task_of
from roboco_task.tables import tasks
from roboco_task.workspaces import Workspaces, acting

# Together they stay within a call's deadline.
CATCH_UP_SECONDS, CHECKOUT_SECONDS = 10.0, 35.0
CHECKPOINTS_KEPT = 3

_PAUSED = select(tasks.c.basic).where(tasks.c.next_actor == bindparam("agent"), tasks.c.status == "paused")


async def require_free_slot(tx: Transaction, task: Task, agent: str) -> None:
    """The unique index settles a race. This only finds the words for the refusal."""
    if not task.is_parent and (active := await active_task_of(tx, agent)) and active.id != task.id:
        raise Refused("SLOT_TAKEN", f"You are working on {active.id}. Submit it or call roboco_task_pause first.")


class Claiming:
    def __init__(self, store: Store, workspaces: Workspaces) -> None:
        self._store = store
        self._workspaces = workspaces

    async def claim_task(self, request: rpc.ClaimTaskRequest, caller: Caller) -> rpc.ClaimTaskResponse:
        agent = acting(caller, request.agent, self._store.company)
        task = await self._caught_up(await self._store.get(request.task_id))
        reviews = task.status in lc.IN_REVIEW and task.turn.actor == agent.slug
        if not reviews:
            self._require_claimable(task, agent)
            related = [] if task.bookkeeping.reserved else await related_to(self._store, task)
            task = await self._claim(task.id, agent, related, reserve=caller.role == Role.SYSTEM)
        if caller.role == Role.SYSTEM:
            return rpc.ClaimTaskResponse(task=task)
        try:
            checkout = await self._workspaces.prepare(task, agent, CHECKOUT_SECONDS)
        except Refused as refusal:
            # The claim stands, so this is no refusal.
            checkout = Checkout(remarks=[refusal.guidance])
        if checkout and not checkout.ready and not reviews:
            # So that the author can claim again, for its checkout.
            async with self._store.changing(task.id, agent) as (_, change):
                change.task.bookkeeping.reserved = True
                change.record("checkout", "It is not ready yet.")
        return rpc.ClaimTaskResponse(task=task, checkout=checkout)

    async def _caught_up(self, task: Task) -> Task:
        """A task hears of a dependency's end through an event, and a claim may come sooner than that."""
        waited = turns.unmet(task) if task.status == lc.PENDING else []
        if not waited or any([(await self._store.get(name)).status != lc.COMPLETED for name in waited]):
            return task
        return await self._store.until(task.id, lambda task: task.turn.wait != WAIT_DEPENDENCY, CATCH_UP_SECONDS)

    async def _claim(self, name: str, agent: Caller, related: list[str], *, reserve: bool) -> Task:
        async with self._store.changing(name, agent) as (tx, change):
            task = change.task
            self._require_claimable(task, agent)
            if task.status == lc.PENDING:
                await require_free_slot(tx, task, agent.slug)
                for paused in map(Task.FromString, await tx.values(_PAUSED, agent=agent.slug)):
                    if task.priority >= paused.priority:
                        guidance = (
                            f"Only a higher priority goes before your paused {paused.id}. Call roboco_task_resume."
                        )
                        raise Refused("PAUSED_TASK_FIRST", guidance)
                task.assigned_to = agent.slug
                task.proactive_context[:] = related
                task.bookkeeping.reserved = reserve
                change.move("claim", lc.CLAIMED)
            else:
                task.bookkeeping.reserved = reserve
                change.record("claim")
            return tx.answer(rpc.ClaimTaskResponse(task=task)).task

    def _require_claimable(self, task: Task, agent: Caller) -> None:
        if task.assigned_to == agent.slug and task.status in lc.BEING_BUILT:
            if task.status == lc.CLAIMED and task.bookkeeping.reserved:
                return
            place = f" Your checkout is {task.workspace}." if task.workspace else ""
            raise Refused(
                "ALREADY_CLAIMED", f"You already hold {task.id}.{place} {next_step(task, agent).guidance}"
            )
        if task.assigned_to not in ("", agent.slug) and task.status not in lc.ENDED:
            raise Refused(
                "TASK_TAKEN", f"{task.id} belongs to {task.assigned_to}. Call roboco_task_scan for another."
            )
        if task.status == lc.PENDING and (waited := turns.unmet(task)):
            raise Refused(
                "DEPENDENCY_OPEN", f"{task.id} waits for other tasks. Call roboco_task_scan for another.", waited
            )
        if task.status == lc.PENDING and not lc.is_turn_of(task, agent.slug, agent.role, agent.cell):
            who = ", ".join(task.allowed_agents) or f"the {task.team} developers"
            raise Denied("WRONG_TEAM", f"{task.id} is for {who}. Call roboco_task_scan for yours.")
        gates.require("claim", task, agent, self._store.company)

    async def unclaim_task(self, request: rpc.UnclaimTaskRequest, caller: Caller) -> rpc.UnclaimTaskResponse:
        async with self._store.changing(request.task_id, caller, "unclaim") as (tx, change):
            task = change.task
            task.assigned_to = task.assigned_to if task.is_parent else ""
            task.workspace = task.work_session_id = ""
            task.bookkeeping.reserved = False
            change.move("unclaim", lc.PENDING, request.reason)
            return tx.answer(rpc.UnclaimTaskResponse(task=task))

    async def pause_task(self, request: rpc.PauseTaskRequest, caller: Caller) -> rpc.PauseTaskResponse:
        async with self._store.changing(request.task_id, caller, "pause") as (tx, change):
            if request.checkpoint:
                change.task.checkpoints.append(change.note(request.checkpoint))
                del change.task.checkpoints[:-CHECKPOINTS_KEPT]
            change.move("pause", lc.PAUSED, request.checkpoint)
            return tx.answer(rpc.PauseTaskResponse(task=change.task))

    async def resume_task(self, request: rpc.ResumeTaskRequest, caller: Caller) -> rpc.ResumeTaskResponse:
        agent = acting(caller, request.agent, self._store.company)
        async with self._store.changing(request.task_id, agent, "resume") as (tx, change):
            task = change.task
            await require_free_slot(tx, task, task.assigned_to)
            change.move("resume", lc.IN_PROGRESS if task.HasField("plan") else lc.CLAIMED)
            return tx.answer(rpc.ResumeTaskResponse(task=task))
