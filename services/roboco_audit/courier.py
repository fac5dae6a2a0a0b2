"""Carries flags and reports to the CEO's inbox, and audits to the auditor. Every call is safe to repeat."""

from sqlalchemy import select, update

from roboco.audit.v1 import audit_pb2 as model
from roboco.notification.v1 import notification_pb2 as notices
from roboco.notification.v1.notification_pb2_grpc import NotificationServiceStub
from roboco.orchestrator.v1.orchestrator_pb2 import SpawnAgentRequest
from roboco.orchestrator.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from roboco_audit.audits import audit_of
from roboco_audit.briefs import report_of
from roboco_audit.rules import CRITICAL
from roboco_audit.tables import audits, flags
from roboco_common.company import Role
from roboco_common.service import Service
from roboco_common.statements import AnyRow

_FLAGS = select(flags).where(flags.c.for_inbox != flags.c.in_inbox).order_by("id").limit(1)
_AUDITS = select(audits).where(audits.c.status != audits.c.delivered_status).order_by("id").limit(1)


class Courier:
    def __init__(self, service: Service) -> None:
        self._db = service.db
        self._clients = service.process.clients
        self._auditor = service.process.company.first(Role.AUDITOR)

    async def deliver(self) -> None:
        while flag := await self._db.row(_FLAGS):
            await self._deliver_flag(flag)
            await self._db.execute(update(flags).filter_by(id=flag.id).values(in_inbox=flag.for_inbox))
        while audit := await self._db.row(_AUDITS):
            await self._deliver_audit(audit_of(audit))
            await self._db.execute(update(audits).filter_by(id=audit.id).values(delivered_status=audit.status))

    async def _deliver_flag(self, flag: AnyRow) -> None:
        key, inbox = f"flag:{flag.id}", self._clients(NotificationServiceStub)
        if not flag.for_inbox:
            await inbox.CloseNotice(notices.CloseNoticeRequest(key=key))
            return
        notice = notices.OpenNoticeRequest(
            key=key,
            type=notices.NOTIFICATION_TYPE_AUDIT_FLAG,
            urgency=notices.URGENCY_URGENT if flag.severity == CRITICAL else notices.URGENCY_HIGH,
            subject=f"Flag {flag.id}: {flag.rule.replace('_', ' ')}, {flag.subject}",
            content=flag.description,
            task_id=flag.task_id,
            reference=str(flag.id),
        )
        await inbox.OpenNotice(notice)

    async def _deliver_audit(self, audit: model.Audit) -> None:
        key = f"audit:{audit.id}:{audit.status}"
        if audit.status != model.AUDIT_STATUS_OPEN:
            notice = notices.OpenNoticeRequest(
                key=key,
                type=notices.NOTIFICATION_TYPE_REPORT,
                subject=f"Audit {audit.id}: {audit.summary}",
                content=report_of(audit),
                reference=str(audit.id),
                request_id=key,
            )
            await self._clients(NotificationServiceStub).OpenNotice(notice)
        elif self._auditor:
            start = SpawnAgentRequest(agent=self._auditor, reason="audit", prompt=audit.brief, request_id=key)
            await self._clients(OrchestratorServiceStub).SpawnAgent(start)
