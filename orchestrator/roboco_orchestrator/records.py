"""The records of runs, and the lock under which they start and end."""

import re

from sqlalchemy import ColumnElement, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.orchestrator_events_pb2 import AgentStateChanged, AlertRaised
from roboco.orchestrator.v1 import run_pb2 as pb
from roboco_common.database import Queries, Transaction
from roboco_common.errors import Invalid, NotFound
from roboco_common.protodata import timestamp
from roboco_common.statements import AnyRow
from roboco_orchestrator.tables import marks, runs

FAILURES = (pb.OUTCOME_QUIT_EARLY, pb.OUTCOME_CRASHED, pb.OUTCOME_STUCK)
LIVE = runs.c.ended_at.is_(None)

_LOCK = select(func.pg_advisory_xact_lock(func.hashtext(func.current_schema()), 1))
_RUN = select(runs).where(runs.c.number == bindparam("number"))
_MARK = insert(marks).on_conflict_do_nothing()


async def lock_company(tx: Transaction) -> None:
    """Slots, holds and budgets are company-wide, so replicas change them in turn. Take it before any row."""
    await tx.execute(_LOCK)


def run_id(number: int) -> str:
    return f"RUN-{number}"


def run_number(typed: str) -> int:
    if match := re.fullmatch(r"(?:run[\s_-]?)?([0-9]{1,15})", typed, re.IGNORECASE):
        return int(match[1])
    raise Invalid("INVALID_ARGUMENT", f"{typed!r} names no run. Write it like RUN-12.")


async def get_run(db: Queries, number: int, lock: bool = False) -> AnyRow:
    if run := await db.row(_RUN.with_for_update() if lock else _RUN, number=number):
        return run
    raise NotFound("UNKNOWN_RUN", f"There is no {run_id(number)}. `roboco runs` lists them.")


def run_message(run: AnyRow) -> pb.Run:
    return pb.Run(
        id=run_id(run.number),
        start_time=timestamp(run.started_at),
        end_time=timestamp(run.ended_at),
        **{name: value for name, value in run._asdict().items() if name in pb.Run.DESCRIPTOR.fields_by_name},
    )


async def set_state(tx: Transaction, number: int, state: pb.AgentState.ValueType) -> None:
    """A run that is stopping stays so."""
    changeable = (runs.c.number == number, LIVE, runs.c.state.not_in([state, pb.AGENT_STATE_STOPPING]))
    if run := await tx.row(update(runs).where(*changeable).values(state=state).returning(runs)):
        tx.emit(AgentStateChanged(agent=run.agent, state=state), task_id=run.task_id, key=run.agent)


async def stop_runs(tx: Transaction, why: str, *conditions: ColumnElement[bool]) -> None:
    """Whichever replica has the runs interrupts them."""
    stopped = update(runs).where(LIVE, runs.c.stop.is_(None), *conditions).values(stop=why)
    for number in await tx.values(stopped.returning(runs.c.number)):
        await set_state(tx, number, pb.AGENT_STATE_STOPPING)


async def first_time(tx: Transaction, name: str) -> bool:
    return bool(await tx.execute(_MARK, name=name, at=tx.now))


async def set_mark(tx: Transaction, name: str) -> None:
    upsert = insert(marks).values(name=name, at=tx.now)
    await tx.execute(upsert.on_conflict_do_update(index_elements=[marks.c.name], set_={"at": tx.now}))


def alert(tx: Transaction, kind: str, subject: str, text: str, *recipients: str | None, task_id: str = "") -> None:
    people = dict.fromkeys(filter(None, recipients))
    tx.emit(AlertRaised(kind=kind, subject=subject, text=text, recipients=people), task_id=task_id)
