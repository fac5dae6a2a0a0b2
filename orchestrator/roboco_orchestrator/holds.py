"""What keeps one agent, or the whole company, from being started."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.orchestrator_events_pb2 import HoldLifted, HoldPlaced
from roboco.orchestrator.v1 import run_pb2 as pb
from roboco_common.database import Queries, Transaction
from roboco_common.protodata import timestamp
from roboco_common.statements import AnyRow
from roboco_orchestrator.tables import holds

type Kind = pb.HoldKind.ValueType

COMPANY = ""
# No run can work while one of these lasts, and any model call that succeeds shows that it is over.
OUTAGES = (pb.HOLD_KIND_PROVIDER_LIMIT, pb.HOLD_KIND_LOGIN, pb.HOLD_KIND_CREDIT, pb.HOLD_KIND_GATEWAY)
# At their retry time these let one trial run start. Any other hold simply ends then.
ENDED_BY_TRIAL = (*OUTAGES, pb.HOLD_KIND_BREAKER)

_ALL = select(holds).order_by(holds.c.placed_at)


async def current(db: Queries) -> Sequence[AnyRow]:
    return await db.rows(_ALL)


def stop_everyone(held: Sequence[AnyRow], now: datetime) -> bool:
    """Whether not even a trial run may start."""
    return any(hold.agent == COMPANY and (hold.retry_at is None or hold.retry_at > now) for hold in held)


async def find(db: Queries, kind: Kind, agent: str = COMPANY) -> AnyRow | None:
    return await db.row(select(holds).where(holds.c.kind == kind, holds.c.agent == agent))


async def place(
    tx: Transaction,
    kind: Kind,
    detail: str,
    *,
    agent: str = COMPANY,
    needs_ceo: bool = False,
    retry_at: datetime | None = None,
) -> None:
    """Places or renews a hold, under `lock_company`. A renewal is announced only if it newly needs the CEO."""
    earlier = await find(tx, kind, agent)
    known = bool(earlier and earlier.needs_ceo)
    changes = {"detail": detail, "needs_ceo": needs_ceo or known, "retry_at": retry_at}
    upsert = insert(holds).values(kind=kind, agent=agent, placed_at=tx.now, **changes)
    [hold] = await tx.rows(upsert.on_conflict_do_update(holds.primary_key, set_=changes).returning(holds))
    if earlier is None or (needs_ceo and not known):
        tx.emit(HoldPlaced(hold=hold_message(hold)), key="holds")


async def lift(tx: Transaction, kinds: Collection[Kind] | None = None, agent: str | None = COMPANY) -> bool:
    """Tells whether there was any. None stands for every kind, or for everyone."""
    statement = delete(holds).returning(holds)
    if kinds is not None:
        statement = statement.where(holds.c.kind.in_(kinds))
    lifted = await tx.rows(statement if agent is None else statement.where(holds.c.agent == agent))
    for hold in lifted:
        tx.emit(HoldLifted(hold=hold_message(hold)), key="holds")
    return bool(lifted)


def hold_message(hold: AnyRow) -> pb.Hold:
    return pb.Hold(
        kind=hold.kind,
        agent=hold.agent,
        detail=hold.detail,
        needs_ceo=hold.needs_ceo,
        start_time=timestamp(hold.placed_at),
        retry_time=timestamp(hold.retry_at),
    )
