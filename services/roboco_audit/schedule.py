"""The regular audit. If nothing has happened since the last one, it opens none, and so no model is started."""

from datetime import timedelta

from sqlalchemy import func, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from roboco.audit.v1.audit_pb2 import AUDIT_TRIGGER_SCHEDULE, Audit
from roboco_audit.audits import Audits
from roboco_audit.rules import AUDITOR_FINDING, INFO
from roboco_audit.search import Search
from roboco_audit.spot_checks import SpotChecks
from roboco_audit.tables import flags, marks, trail
from roboco_audit.trail import last_position
from roboco_common.database import Queries
from roboco_common.service import Service
from roboco_common.statements import AnyRow

_MARK = select(marks).filter_by(name="audit")


class Schedule:
    def __init__(self, service: Service, audits: Audits, spot_checks: SpotChecks, search: Search) -> None:
        self._db = service.db
        self._process = service.process
        self._audits = audits
        self._spot_checks = spot_checks
        self._search = search

    async def step(self) -> None:
        await self._audits.expire()
        now, hours = self._process.clock.now(), self._process.settings.audit_interval_hours
        if (last := await self._db.row(_MARK)) is None:
            await self._db.execute(insert(marks).on_conflict_do_nothing(), name="audit", time=now)
            return
        if not hours or now < last.time + timedelta(hours=hours):
            return
        await self._search.flag_tampering()
        await self._spot_checks.draw()
        async with self._db.transaction() as tx:
            if await tx.row(_MARK.with_for_update()) != last:
                return
            moved = update(marks).filter_by(name="audit").values(time=now)
            if await _has_news(tx, last) and not await self._audits.is_open(tx, AUDIT_TRIGGER_SCHEDULE):
                newest_flag = await tx.value(select(func.max(flags.c.id))) or 0
                moved = moved.values(position=await last_position(tx), flag_id=newest_flag)
                await self._audits.open(tx, Audit(trigger=AUDIT_TRIGGER_SCHEDULE))
            await tx.execute(moved)


async def _has_news(db: Queries, last: AnyRow) -> bool:
    """Only work and the rules' flags count. Runs, notices and the auditor's own doings would feed on themselves."""
    moves = select(trail).where(trail.c.kind == "TaskMoved", trail.c.position > last.position)
    flagged = select(flags).where(
        flags.c.id > last.flag_id, flags.c.severity > INFO, flags.c.rule != AUDITOR_FINDING
    )
    return bool(await db.value(select(or_(moves.exists(), flagged.exists()))))
