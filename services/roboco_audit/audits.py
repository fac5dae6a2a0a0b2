"""Audits: the only work for which the auditor's model is started. Each ends with a report to the CEO."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, func, insert, select, update

from roboco.audit.v1 import audit_pb2 as model
from roboco.audit.v1 import audit_service_pb2 as pb
from roboco.events.v1.audit_events_pb2 import AuditEnded, AuditOpened
from roboco_audit import briefs
from roboco_audit.tables import audits, marks
from roboco_common.company import Role
from roboco_common.database import Queries, Transaction
from roboco_common.errors import NotFound, Refused
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import timestamp
from roboco_common.service import Service
from roboco_common.statements import AnyRow

OPEN = audits.c.status == model.AUDIT_STATUS_OPEN


class Audits:
    # Wakes whoever starts the auditor and tells the CEO.
    deliver: Callable[[], None]

    def __init__(self, service: Service) -> None:
        self._db = service.db
        self._process = service.process

    async def open(self, tx: Transaction, audit: model.Audit) -> model.Audit:
        """Without facts of its own, an audit gets those of the time since the last regular one."""
        since = await tx.value(select(marks.c.position).filter_by(name="audit")) or 0
        [row] = await tx.rows(
            insert(audits).returning(audits),
            trigger=audit.trigger,
            area=audit.area,
            status=model.AUDIT_STATUS_OPEN,
            instructions=audit.instructions,
            flag_id=audit.flag_id,
            task_id=audit.task_id,
            facts=list(audit.facts) or await briefs.facts_since(tx, since),
            created_at=tx.now,
        )
        tx.emit(AuditOpened(audit=audit_of(row)), task_id=audit.task_id, key="audits")
        tx.after_commit(self.deliver)
        return audit_of(row)

    async def is_open(self, db: Queries, trigger: model.AuditTrigger.ValueType) -> bool:
        return bool(await db.row(select(audits.c.id).where(OPEN, audits.c.trigger == trigger).limit(1)))

    async def investigate(self, tx: Transaction, flag: model.Flag, asked: str | None) -> model.Audit | None:
        """While one critical flag is being looked into, further ones go to the CEO and start nothing."""
        trigger = model.AUDIT_TRIGGER_CRITICAL_FLAG if asked is None else model.AUDIT_TRIGGER_INVESTIGATION
        if asked is None and await self.is_open(tx, trigger):
            return None
        facts = [briefs.line_of(flag), *(f"Evidence: {' '.join(item.split())}" for item in flag.evidence[:5])]
        audit = model.Audit(
            trigger=trigger, instructions=asked or "", flag_id=flag.id, task_id=flag.task_id, facts=facts
        )
        return await self.open(tx, audit)

    async def expire(self) -> None:
        hours = self._process.settings.audit_deadline_hours
        summary = f"The auditor did not report within {hours:g} hours. These are the facts that RoboCo gathered."
        if not self._process.company.first(Role.AUDITOR):
            hours, summary = 0, "The company has no auditor. These are the facts that RoboCo gathered."
        async with self._db.transaction() as tx:
            overdue = OPEN & (audits.c.created_at <= tx.now - timedelta(hours=hours))
            await self._end(tx, overdue, status=model.AUDIT_STATUS_EXPIRED, summary=summary)

    async def request_audit(self, request: pb.RequestAuditRequest, _: Caller) -> pb.RequestAuditResponse:
        audit = model.Audit(
            trigger=model.AUDIT_TRIGGER_CEO_REQUEST,
            area=request.area,
            instructions=request.instructions,
            task_id=request.task_id,
        )
        async with self._db.transaction() as tx:
            return tx.answer(pb.RequestAuditResponse(audit=await self.open(tx, audit)))

    async def list_audits(self, request: pb.ListAuditsRequest, _: Caller) -> pb.ListAuditsResponse:
        page = Page.of(request)
        query = select(audits).where(audits.c.id < page.before, *([OPEN] if request.only_open else []))
        found = [
            audit_of(row) for row in await self._db.rows(query.order_by(audits.c.id.desc()).limit(page.limit))
        ]
        listed, token = page.cut(found, lambda audit: audit.id, lambda audit: audit.ByteSize())
        return pb.ListAuditsResponse(audits=listed, next_page_token=token)

    async def get_audit(self, request: pb.GetAuditRequest, _: Caller) -> pb.GetAuditResponse:
        return pb.GetAuditResponse(audit=await _find(self._db, request.id))

    async def submit_audit_report(
        self, request: pb.SubmitAuditReportRequest, _: Caller
    ) -> pb.SubmitAuditReportResponse:
        async with self._db.transaction() as tx:
            number = request.audit_id or await tx.value(select(func.min(audits.c.id)).where(OPEN))
            if not number:
                raise Refused(
                    "NO_OPEN_AUDIT", "No audit is open. Raise a flag for what the CEO should know, and stop."
                )
            ended = await self._end(
                tx,
                (audits.c.id == number) & (audits.c.status != model.AUDIT_STATUS_REPORTED),
                status=model.AUDIT_STATUS_REPORTED,
                summary=request.summary,
                findings=list(request.findings),
                recommendations=list(request.recommendations),
            )
            if not ended:
                await _find(tx, number)
                raise Refused("AUDIT_REPORTED", f"Audit {number} has its report already. Do not try again.")
            return tx.answer(pb.SubmitAuditReportResponse(audit=ended[0]))

    async def _end(self, tx: Transaction, which: ColumnElement[bool], **values: Any) -> list[model.Audit]:
        rows = await tx.rows(update(audits).where(which).values(**values, ended_at=tx.now).returning(audits))
        ended = [audit_of(row) for row in rows]
        for audit in ended:
            tx.emit(AuditEnded(audit=audit), task_id=audit.task_id, key="audits")
            tx.after_commit(self.deliver)
        return ended


async def _find(db: Queries, number: int) -> model.Audit:
    if row := await db.row(select(audits).filter_by(id=number)):
        return audit_of(row)
    raise NotFound("AUDIT_NOT_FOUND", f"There is no audit {number}. List the audits to find its number.")


def audit_of(row: AnyRow) -> model.Audit:
    audit = model.Audit(
        id=row.id,
        trigger=row.trigger,
        area=row.area,
        status=row.status,
        instructions=row.instructions,
        flag_id=row.flag_id,
        task_id=row.task_id,
        facts=row.facts,
        summary=row.summary,
        findings=row.findings,
        recommendations=row.recommendations,
        create_time=timestamp(row.created_at),
        end_time=timestamp(row.ended_at),
    )
    if audit.status == model.AUDIT_STATUS_OPEN:
        audit.brief = briefs.brief_of(audit)
    return audit
