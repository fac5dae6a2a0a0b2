"""Draws a share of the recently completed tasks at random, and examines them with plain code."""

import math
from datetime import timedelta
from fractions import Fraction

from sqlalchemy import func, select, update

from roboco.audit.v1 import audit_service_pb2 as pb
from roboco.audit.v1.audit_pb2 import SpotCheck
from roboco.events.v1.audit_events_pb2 import SpotChecked
from roboco_audit import work_rules
from roboco_audit.flags import Flags
from roboco_audit.records import Records
from roboco_audit.rules import Finding
from roboco_audit.tables import completions
from roboco_common.errors import Refused
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import timestamp
from roboco_common.service import Service
from roboco_common.statements import AnyRow

# So that a call stays short. What is left over is drawn the next time.
MOST_AT_ONCE = 50

_number = completions.c.check_number


def sample_size(completed: int, rate: float) -> int:
    """Rounds up. In floating point, 0.07 of 100 would round up to 8."""
    return math.ceil(completed * Fraction(str(rate)))


class SpotChecks:
    def __init__(self, service: Service, flags: Flags, records: Records) -> None:
        self._db = service.db
        self._process = service.process
        self._flags = flags
        self._records = records

    async def draw(self) -> list[SpotCheck]:
        """Tasks that were checked before count towards the share, so drawing twice finds nothing more to do."""
        settings = self._process.settings
        recent = completions.c.completed_at >= self._process.clock.now() - timedelta(days=settings.spot_check_days)
        [(completed, checked)] = await self._db.rows(select(func.count(), func.count(_number)).where(recent))
        wanted = min(MOST_AT_ONCE, max(0, sample_size(completed, settings.spot_check_rate) - checked))
        sample = select(completions.c.task_id).where(recent, _number.is_(None)).order_by(func.random())
        return [await self._check(task_id) for task_id in await self._db.values(sample.limit(wanted))]

    async def run_spot_checks(self, request: pb.RunSpotChecksRequest, _: Caller) -> pb.RunSpotChecksResponse:
        checks = [await self._check(request.task_id)] if request.task_id else await self.draw()
        async with self._db.transaction() as tx:
            return tx.answer(pb.RunSpotChecksResponse(spot_checks=checks))

    async def list_spot_checks(self, request: pb.ListSpotChecksRequest, _: Caller) -> pb.ListSpotChecksResponse:
        page = Page.of(request)
        query = select(completions).where(_number < page.before).order_by(_number.desc()).limit(page.limit)
        rows, token = page.cut(await self._db.rows(query), lambda row: row.check_number)
        return pb.ListSpotChecksResponse(spot_checks=map(_spot_check, rows), next_page_token=token)

    async def _check(self, task_id: str) -> SpotCheck:
        task, this = await self._records.task(task_id), select(completions).filter_by(task_id=task_id)
        if not await self._db.row(this):
            raise Refused(
                "NOT_COMPLETED", f"Spot checks are for completed tasks without children, and {task_id} is none."
            )
        issues = work_rules.spot_check(task, await self._records.patch(task), await self._records.journal(task))
        async with self._db.transaction() as tx:
            [row] = await tx.rows(this.with_for_update())
            if row.check_number is None:
                number = select(func.coalesce(func.max(_number), 0) + 1).correlate(None).scalar_subquery()
                result = update(completions).values(check_number=number, checked_at=tx.now, issues=issues)
                [row] = await tx.rows(result.filter_by(task_id=task_id).returning(completions))
                tx.emit(SpotChecked(spot_check=_spot_check(row)), task_id=task_id)
                if issues:
                    description = f"A spot check of {task_id} found: {' '.join(issues)}"
                    await self._flags.record(
                        tx, Finding("spot_check", task_id, description, issues, task_id, task.assigned_to)
                    )
            return _spot_check(row)


def _spot_check(row: AnyRow) -> SpotCheck:
    return SpotCheck(task_id=row.task_id, time=timestamp(row.checked_at), issues=row.issues)
