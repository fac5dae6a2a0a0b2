"""Takes in the refusals of a gateway, which has no outbox of its own."""

from roboco.audit.v1.audit_service_pb2 import RecordRefusalRequest, RecordRefusalResponse
from roboco_common.errors import Refused
from roboco_common.identity import Caller
from roboco_common.refusals import refusal_event
from roboco_common.service import Service


class Refusals:
    def __init__(self, service: Service) -> None:
        self._db = service.db

    async def record_refusal(self, request: RecordRefusalRequest, caller: Caller) -> RecordRefusalResponse:
        refused = refusal_event(request.method, Refused(request.reason, request.guidance, request.missing))
        async with self._db.transaction() as tx:
            tx.emit(refused, task_id=request.task_id, key=request.actor, actor=request.actor)
            return tx.answer(RecordRefusalResponse())
