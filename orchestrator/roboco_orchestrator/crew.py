"""The runs of this replica, and their leases. A run whose lease has run out is ended by any replica."""

import asyncio
import contextvars
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy import func, select, update

from roboco.orchestrator.v1 import run_pb2 as pb
from roboco_common.statements import AnyRow
from roboco_orchestrator.budgets import Budgets
from roboco_orchestrator.endings import Endings, Verdict
from roboco_orchestrator.identity import Identity
from roboco_orchestrator.machine import Machine
from roboco_orchestrator.office import REPLICA_DELAY, Office
from roboco_orchestrator.records import LIVE
from roboco_orchestrator.run import Run
from roboco_orchestrator.supervision import Supervision
from roboco_orchestrator.tables import runs

# The supervisor kills a process that takes much longer to stop.
SHUTDOWN_SECONDS = 5


class Crew:
    def __init__(self, office: Office, identity: Identity, budgets: Budgets, endings: Endings, machine: Machine):
        self._office = office
        self._identity = identity
        self._budgets = budgets
        self._endings = endings
        self._machine = machine
        self._live: dict[int, tuple[Supervision, asyncio.Task[None]]] = {}
        # The trace of the latest event about a task or for an agent, which its next run continues.
        self.causes: dict[str, str] = {}
        self.on_launch: Callable[[], None] = lambda: None

    def launch(self, record: AnyRow) -> None:
        assert self._machine.runner
        supervision = Supervision(self._office, self._budgets, record)
        run = Run(self._office, self._identity, self._endings, self._machine.runner, supervision)
        cause = self.causes.get(record.task_id) or self.causes.pop(record.agent, "")
        task = asyncio.create_task(run.carry_out(cause), context=contextvars.Context())
        self._live[record.number] = (supervision, task)
        task.add_done_callback(lambda _: self._live.pop(record.number))
        self.on_launch()

    async def keep_leases(self) -> float | None:
        """Renews this replica's leases, passes on requests to stop, and ends the runs of dead replicas."""
        db, mine = self._office.db, dict(self._live)
        if mine:
            until = func.clock_timestamp() + timedelta(seconds=self._office.settings.run_lease_seconds)
            renewal = update(runs).where(runs.c.number.in_(mine)).values(lease_until=until)
            for run in await db.rows(renewal.returning(runs.c.number, runs.c.stop, runs.c.ended_at)):
                if run.stop or run.ended_at:
                    mine[run.number][0].interrupt(run.stop or "Its lease ran out.")
        live = await db.rows(select(runs.c.number, runs.c.lease_until < func.clock_timestamp()).where(LIVE))
        for number, expired in live:
            if expired and number not in self._live:
                await self._endings.end(number, Verdict(pb.OUTCOME_STOPPED, "Its orchestrator died."))
        return min(REPLICA_DELAY, self._office.settings.run_lease_seconds / 4) if live else None

    async def close(self) -> None:
        live = list(self._live.values())
        for supervision, _ in live:
            supervision.interrupt("RoboCo was stopped.")
        if tasks := [task for _, task in live]:
            await asyncio.wait(tasks, timeout=SHUTDOWN_SECONDS)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
