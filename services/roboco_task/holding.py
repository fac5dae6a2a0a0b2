"""Blocking, quarantining and cancelling tasks."""

from roboco.task.v1 import task_service_pb2 as rpc
from roboco.task.v1.task_pb2 import Blocker, Task
from roboco_common import lifecycle as lc
from roboco_common.company import CEO, SYSTEM, Role
from roboco_common.database import Transaction
from roboco_common.errors import Denied, Invalid
from roboco_common.identity import SYSTEM_CALLER, Caller
from roboco_task import dependencies, detours, evidence, gates
from roboco_task.change import Change
from roboco_task.store import Store, active_task_of, children_of, held
from roboco_task.workspaces import Workspaces


class Holding:
    def __init__(self, store: Store, workspaces: Workspaces) -> None:
        self._store = store
        self._workspaces = workspaces

    async def block_task(self, request: rpc.BlockTaskRequest, caller: Caller) -> rpc.BlockTaskResponse:
        by_system = caller.role == Role.SYSTEM
        async with self._store.db.transaction() as tx:
            if request.blocking_task_id:
                await dependencies.lock_graph(tx)
                if (blocking := await held(tx, request.blocking_task_id)).status in lc.ENDED:
                    raise Invalid("ALREADY_ENDED", f"{blocking.id} has ended, so it blocks nothing. Leave it out.")
                await dependencies.refuse_cycle(tx, request.task_id, blocking.id)
            async with self._store.locked(tx, request.task_id, caller) as change:
                task = change.task
                if by_system and task.status == lc.BLOCKED:
                    # Whoever was to resolve the blocker cannot run either.
                    if task.blocker.resolver != CEO or request.needs_ceo > task.blocker.needs_ceo:
                        detours.escalate(change, request.reason, needs_ceo=request.needs_ceo)
                    return tx.answer(rpc.BlockTaskResponse(task=task))
                _require_turn(change)
                blocker = Blocker(
                    who_can_help=request.who_can_help,
                    blocking_task_id=request.blocking_task_id,
                    needs_ceo=request.needs_ceo and by_system,
                )
                detours.block(change, request.reason, request.what_needed, blocker)
                return tx.answer(rpc.BlockTaskResponse(task=task))

    async def escalate_task(self, request: rpc.EscalateTaskRequest, caller: Caller) -> rpc.EscalateTaskResponse:
        async with self._store.changing(request.task_id, caller, "escalate") as (tx, change):
            detours.escalate(change, request.reason)
            return tx.answer(rpc.EscalateTaskResponse(task=change.task))

    async def unblock_task(self, request: rpc.UnblockTaskRequest, caller: Caller) -> rpc.UnblockTaskResponse:
        async with self._store.changing(request.task_id, caller, "unblock") as (tx, change):
            task = change.task
            if task.blocker.needs_ceo and caller.role not in (Role.CEO, Role.SYSTEM):
                raise Denied("NEEDS_CEO", f"Only the CEO can release {task.id}. Stop.")
            if task.blocker.raised_by == SYSTEM and caller.role == Role.DEVELOPER:
                raise Denied(
                    "NEEDS_PM", f"RoboCo blocked {task.id}, and {task.blocker.resolver} releases it. Stop."
                )
            was_approved = evidence.landing_is_blocked(task)
            await _come_back(tx, change, "unblock", request.resolution)
            if was_approved:
                evidence.land(change, "land_again", "")
            return tx.answer(rpc.UnblockTaskResponse(task=task))

    async def quarantine_task(
        self, request: rpc.QuarantineTaskRequest, caller: Caller
    ) -> rpc.QuarantineTaskResponse:
        async with self._store.changing(request.task_id, caller, "quarantine") as (tx, change):
            task, needed = change.task, "Find the cause, then release it or cancel it."
            task.blocker.CopyFrom(
                Blocker(
                    reason=request.reason,
                    what_needed=needed,
                    raised_by=SYSTEM,
                    resolver=CEO,
                    needs_ceo=task.blocker.needs_ceo,
                )
            )
            # After the release it is approved anew, so an earlier approval must not land it.
            task.ClearField("landing")
            task.bookkeeping.return_to.append(task.status)
            change.move("quarantine", lc.QUARANTINED, request.reason)
            return tx.answer(rpc.QuarantineTaskResponse(task=task))

    async def release_task(self, request: rpc.ReleaseTaskRequest, caller: Caller) -> rpc.ReleaseTaskResponse:
        async with self._store.changing(request.task_id, caller, "release") as (tx, change):
            if change.task.blocker.needs_ceo and caller.role != Role.CEO:
                raise Denied("NEEDS_CEO", f"Only the CEO can release {change.task.id}. Stop.")
            await _come_back(tx, change, "release", request.notes)
            return tx.answer(rpc.ReleaseTaskResponse(task=change.task))

    async def cancel_task(self, request: rpc.CancelTaskRequest, caller: Caller) -> rpc.CancelTaskResponse:
        task = await self._store.get(request.task_id)
        gates.require("cancel", task, caller, self._store.company, landing_withdrawn=True)
        await self._withdraw_landings(task, caller)
        async with self._store.changing(task.id, caller, "cancel") as (tx, change):
            await self._cancel(tx, change, request.reason)
            return tx.answer(rpc.CancelTaskResponse(task=change.task))

    async def _withdraw_landings(self, task: Task, caller: Caller) -> None:
        await self._workspaces.withdraw_landing(task, caller)
        for child in await children_of(self._store.db, task.id) if task.is_parent else ():
            if child.status not in lc.ENDED:
                await self._withdraw_landings(await self._store.get(child.id), caller)

    async def _cancel(self, tx: Transaction, change: Change, reason: str) -> None:
        task = change.task
        task.cancel_reason = reason
        task.ClearField("blocker")
        for child in await children_of(tx, task.id) if task.is_parent else ():
            async with self._store.locked(tx, child.id, SYSTEM_CALLER) as below:
                if below.task.status not in lc.ENDED:
                    below.require("cancel")
                    await self._cancel(tx, below, f"Its parent {task.id} was cancelled: {reason}"[:2000])
        change.move("cancel", lc.CANCELLED, reason)


def _require_turn(change: Change) -> None:
    """An agent blocks only what is in its own hands."""
    change.require("block")
    task, caller = change.task, change.caller
    holds = task.turn.actor == caller.slug or (task.assigned_to == caller.slug and task.status in lc.BEING_BUILT)
    if caller.role != Role.SYSTEM and not holds:
        raise Denied("NOT_YOUR_TURN", f"{task.id} is not in your hands. {task.turn.description}")


async def _come_back(tx: Transaction, change: Change, action: str, note: str) -> None:
    slot_taken = await active_task_of(tx, change.task.assigned_to) is not None
    detours.come_back(change, action, note, slot_taken=slot_taken)
