"""Passes on the refusals that no service has seen: a bad token, an unknown tool, arguments that cannot be read."""

import asyncio
from contextlib import suppress

from roboco.audit.v1.audit_service_pb2 import RecordRefusalRequest
from roboco.audit.v1.audit_service_pb2_grpc import AuditServiceStub
from roboco_common.errors import Refused
from roboco_common.identity import Caller
from roboco_common.process import Process
from roboco_common.refusals import RECORDED_REFUSALS_PER_MINUTE, STRANGER
from roboco_common.rpc.ratelimit import RateLimit

# A caller must get its refusal even while the audit service is down.
PATIENCE_SECONDS = 2


class Trail:
    def __init__(self, process: Process) -> None:
        self._audit = process.clients(AuditServiceStub)
        self._recording = RateLimit(RECORDED_REFUSALS_PER_MINUTE)

    async def record(self, caller: Caller | None, what: str, refusal: Refused) -> None:
        actor, task_id = (caller.slug, caller.task_id) if caller else (STRANGER, "")
        if self._recording.allows(actor):
            request = RecordRefusalRequest(
                actor=actor,
                task_id=task_id,
                method=f"mcp/{what}",
                reason=refusal.reason,
                guidance=refusal.guidance,
                missing=refusal.missing[:20],
            )
            with suppress(Refused, TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self._audit.RecordRefusal(request)
