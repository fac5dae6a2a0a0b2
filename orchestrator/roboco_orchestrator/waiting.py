"""An agent's own calls: waiting for news at no cost, and going idle."""

from datetime import timedelta

from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.orchestrator_events_pb2 import AgentWentIdle, WaitStarted
from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco.orchestrator.v1.run_pb2 import AGENT_STATE_STOPPING, AGENT_STATE_WAITING_SHORT
from roboco_common.errors import Refused
from roboco_common.guidance import STEPS
from roboco_common.identity import Caller
from roboco_common.lifecycle import is_turn_of
from roboco_orchestrator import wakes
from roboco_orchestrator.office import Office, checked_wait
from roboco_orchestrator.records import get_run, run_number, set_state
from roboco_orchestrator.supervision import working_state
from roboco_orchestrator.tables import waits


class Waiting:
    def __init__(self, office: Office) -> None:
        self._office = office
        self._db = office.db

    async def wait(self, request: pb.WaitRequest, caller: Caller) -> pb.WaitResponse:
        seconds = min(checked_wait(request.wait_seconds), self._office.settings.short_wait_seconds)
        number = run_number(caller.run_id) if caller.run_id else None
        if number:
            await self._record(number, request.waiting_for, caller)
        news: list[str] = []

        async def look() -> bool:
            nonlocal news
            async with self._db.transaction() as tx:
                run = await get_run(tx, number) if number else None
                if run and (run.state == AGENT_STATE_STOPPING or run.ended_at):
                    return True
                news = await wakes.deliver(tx, caller.slug, run)
            return bool(news)

        await self._office.until(look, seconds)
        if number:
            async with self._db.transaction() as tx:
                await set_state(
                    tx, number, working_state(await get_run(tx, number)) if news else AGENT_STATE_STOPPING
                )
        self._office.announce()
        return pb.WaitResponse(news=news)

    async def _record(self, number: int, waiting_for: str, caller: Caller) -> None:
        """The wait is durable from its start, so it outlives a crash. Wakes are durable too, so none is missed."""
        async with self._db.transaction() as tx:
            deadline = tx.now + timedelta(minutes=self._office.settings.long_wait_minutes)
            values = {"waiting_for": waiting_for, "started_at": tx.now, "deadline": deadline}
            await set_state(tx, number, AGENT_STATE_WAITING_SHORT)
            upsert = insert(waits).values(agent=caller.slug, task_id=caller.task_id, **values)
            [wait] = await tx.rows(upsert.on_conflict_do_update(waits.primary_key, set_=values).returning(waits))
            started = WaitStarted(agent=caller.slug, wait=wakes.wait_message(wait))
            tx.emit(started, task_id=caller.task_id, key=caller.slug)
            tx.after_commit(self._office.changed)

    async def go_idle(self, request: pb.GoIdleRequest, caller: Caller) -> pb.GoIdleResponse:
        if caller.task_id:
            task = await self._office.task(caller.task_id)
            if is_turn_of(task, caller.slug, caller.role, caller.cell):
                raise Refused("TASK_NEEDS_YOU", f"{task.id} is your turn. {STEPS[task.turn.action].guidance}")
        async with self._db.transaction() as tx:
            if caller.run_id:
                await set_state(tx, run_number(caller.run_id), AGENT_STATE_STOPPING)
            tx.emit(AgentWentIdle(agent=caller.slug))
            return tx.answer(pb.GoIdleResponse())
