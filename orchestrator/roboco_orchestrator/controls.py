"""The CEO's controls over agents."""

from sqlalchemy import select, update

from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco.orchestrator.v1 import run_pb2
from roboco_common.company import CEO
from roboco_common.database import Transaction
from roboco_common.errors import Invalid, Refused
from roboco_common.identity import Caller
from roboco_orchestrator import holds, wakes
from roboco_orchestrator.ladder import close_breaker
from roboco_orchestrator.office import Office, checked_wait
from roboco_orchestrator.records import LIVE, lock_company, set_state, stop_runs
from roboco_orchestrator.schedules import convene_board
from roboco_orchestrator.status import Status
from roboco_orchestrator.tables import runs, waits
from roboco_orchestrator.tables import wakes as wakes_table

# The dispatcher lifts these itself once their cause has gone, and the CEO's word does not remove the cause.
FACTS = (run_pb2.HOLD_KIND_DAY_BUDGET, run_pb2.HOLD_KIND_DISK, run_pb2.HOLD_KIND_SETUP)


class Controls:
    def __init__(self, office: Office, status: Status) -> None:
        self._office = office
        self._status = status

    async def _begin(self, tx: Transaction, agent: str = "") -> None:
        if agent == CEO:
            raise Invalid("INVALID_ARGUMENT", "The CEO is a person, and has no runs. Name an agent.")
        await lock_company(tx)
        tx.after_commit(self._office.changed)

    async def _describe(self, tx: Transaction, slug: str) -> tuple[run_pb2.Agent, str]:
        """The agent, and what keeps it from starting."""
        status = await self._status.now(tx)
        agent = next(agent for agent in status.agents if agent.slug == slug)
        causes = [hold.detail for hold in status.holds if hold.agent in (holds.COMPANY, slug)]
        if not status.spawns_agents:
            causes.append("RoboCo was started with --no-agents.")
        if agent.in_use_by_person:
            causes.append(f"A person is working as {slug}.")
        return agent, " ".join(causes)

    async def spawn_agent(self, request: pb.SpawnAgentRequest, caller: Caller) -> pb.SpawnAgentResponse:
        slug = request.agent
        async with self._office.db.transaction() as tx:
            await self._begin(tx, slug)
            if caller.slug == CEO:
                await holds.lift(tx, agent=slug)
            running = await tx.row(select(runs.c.number).where(LIVE, runs.c.agent == slug, runs.c.stop.is_(None)))
            if request.prompt or not running:
                reason = "spawn" if caller.slug == CEO else request.reason or "spawn"
                await wakes.add(self._office, tx, slug, reason, request.prompt, caller.slug)
            agent, held_by = await self._describe(tx, slug)
            return tx.answer(pb.SpawnAgentResponse(agent=agent, held_by=held_by))

    async def stop_agent(self, request: pb.StopAgentRequest, caller: Caller) -> pb.StopAgentResponse:
        slug = request.agent
        async with self._office.db.transaction() as tx:
            await self._begin(tx, slug)
            detail = f"The CEO stopped {slug}. `roboco agent spawn {slug}` lets it work again."
            await holds.place(tx, run_pb2.HOLD_KIND_PAUSED, detail, agent=slug)
            await stop_runs(tx, "The CEO stopped it.", runs.c.agent == slug)
            return tx.answer(pb.StopAgentResponse(agent=(await self._describe(tx, slug))[0]))

    async def restart_agent(self, request: pb.RestartAgentRequest, caller: Caller) -> pb.RestartAgentResponse:
        slug = request.agent
        async with self._office.db.transaction() as tx:
            await self._begin(tx, slug)
            await holds.lift(tx, agent=slug)
            await stop_runs(tx, "The CEO restarted it.", runs.c.agent == slug)
            await tx.execute(update(runs).where(runs.c.agent == slug, ~runs.c.pruned).values(resumable=False))
            await wakes.end_waits(tx, waits.c.agent == slug)
            await wakes.add(self._office, tx, slug, "spawn", "", CEO)
            agent, held_by = await self._describe(tx, slug)
            return tx.answer(pb.RestartAgentResponse(agent=agent, held_by=held_by))

    async def pause(self, request: pb.PauseRequest, caller: Caller) -> pb.PauseResponse:
        slug = request.agent
        async with self._office.db.transaction() as tx:
            await self._begin(tx, slug)
            detail = f"The CEO paused {slug or 'the company'}. `{f'roboco resume {slug}'.strip()}` ends the pause."
            await holds.place(tx, run_pb2.HOLD_KIND_PAUSED, detail, agent=slug)
            for run in await tx.rows(select(runs).where(LIVE, runs.c.state == run_pb2.AGENT_STATE_WAITING_SHORT)):
                if slug in (holds.COMPANY, run.agent):
                    await set_state(tx, run.number, run_pb2.AGENT_STATE_STOPPING)
            return tx.answer(pb.PauseResponse())

    async def resume(self, request: pb.ResumeRequest, caller: Caller) -> pb.ResumeResponse:
        async with self._office.db.transaction() as tx:
            await self._begin(tx, request.agent)
            if not request.agent:
                await close_breaker(tx)
            for hold in await holds.current(tx):
                no_credential = hold.kind == run_pb2.HOLD_KIND_LOGIN and hold.retry_at is None
                if request.agent in ("", hold.agent) and hold.kind not in FACTS and not no_credential:
                    await holds.lift(tx, [hold.kind], hold.agent)
            left = [hold for hold in await holds.current(tx) if hold.agent in (holds.COMPANY, request.agent)]
            return tx.answer(pb.ResumeResponse(holds=map(holds.hold_message, left)))

    async def steer_agent(self, request: pb.SteerAgentRequest, caller: Caller) -> pb.SteerAgentResponse:
        checked_wait(request.wait_seconds)
        async with self._office.db.transaction() as tx:
            await self._begin(tx, request.agent)
            wake = await wakes.add(self._office, tx, request.agent, "steer", request.text, CEO)
            tx.answer(pb.SteerAgentResponse(wake=wakes.wake_message(wake)))
        delivered = select(wakes_table).where(wakes_table.c.number == wake.number, ~wakes.UNDELIVERED)
        seen = await self._office.until(lambda: self._office.db.row(delivered), request.wait_seconds)
        return pb.SteerAgentResponse(wake=wakes.wake_message(seen or wake))

    async def call_board_meeting(
        self, request: pb.CallBoardMeetingRequest, caller: Caller
    ) -> pb.CallBoardMeetingResponse:
        async with self._office.db.transaction() as tx:
            attendees = await convene_board(self._office, tx, request.agenda, CEO)
            if not attendees:
                raise Refused("NO_BOARD", "company.toml has no product_owner and no head_marketing to meet.")
            return tx.answer(pb.CallBoardMeetingResponse(attendees=attendees))
