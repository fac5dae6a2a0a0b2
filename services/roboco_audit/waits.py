"""The times in which somebody could not act. They do not count towards a rule's limit."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlalchemy import bindparam, func, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.orchestrator_events_pb2 import HoldLifted, HoldPlaced, WaitEnded, WaitStarted
from roboco_audit.tables import waits
from roboco_common.database import Queries, Transaction
from roboco_common.protodata import moment

# A scope is the company, a task's id or an agent's slug.
COMPANY = ""
# An agent's own wait, as opposed to a hold that was put on it.
WAITING = "waiting"

_BEGIN = insert(waits).on_conflict_do_nothing()
_END = (
    update(waits)
    .where(waits.c.scope == bindparam("of"), waits.c.cause == bindparam("why"), waits.c.ended_at.is_(None))
    .values(ended_at=bindparam("at"))
)


async def begin(tx: Transaction, scope: str, cause: str, at: datetime) -> None:
    await tx.execute(_BEGIN, scope=scope, cause=cause, started_at=at)


async def end(tx: Transaction, scope: str, cause: str, at: datetime) -> None:
    await tx.execute(_END, of=scope, why=cause, at=at)


async def on_wait(tx: Transaction, event: Event, wait: WaitStarted | WaitEnded) -> None:
    await (begin if isinstance(wait, WaitStarted) else end)(tx, wait.agent, WAITING, moment(event.time))


async def on_hold(tx: Transaction, event: Event, change: HoldPlaced | HoldLifted) -> None:
    step = begin if isinstance(change, HoldPlaced) else end
    await step(tx, change.hold.agent, f"hold {change.hold.kind}", moment(event.time))


async def time_spent(db: Queries, scopes: Iterable[str], start: datetime, now: datetime) -> timedelta:
    """The time since `start` in which none of the scopes was waiting."""
    still = or_(waits.c.ended_at.is_(None), waits.c.ended_at > start)
    query = select(waits.c.started_at, func.coalesce(waits.c.ended_at, now)).where(
        waits.c.scope.in_(scopes), still
    )
    return outside([(row[0], row[1]) for row in await db.rows(query)], start, now)


def outside(spans: Iterable[tuple[datetime, datetime]], start: datetime, now: datetime) -> timedelta:
    """How much of the time from `start` to `now` lies in none of the spans, which may overlap."""
    total, reached = timedelta(), start
    for began, ended in [*sorted(spans), (now, now)]:
        total += max(timedelta(), min(began, now) - reached)
        reached = max(reached, began, ended)
    return total
