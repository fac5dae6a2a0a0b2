"""What every call passes before and after its handler: token, role, rate, limits, retries and the audit trail."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from typing import Any, NoReturn

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from sqlalchemy import bindparam, select

from roboco.events.v1.event_pb2 import SecretRedacted
from roboco_common import metrics
from roboco_common.calls import Call, current_call
from roboco_common.company import Role
from roboco_common.connections import Conflict
from roboco_common.database import Database
from roboco_common.errors import Denied, Exhausted, Internal, Refused, Unavailable
from roboco_common.identity import Authenticator, Caller
from roboco_common.refusals import RECORDED_REFUSALS_PER_MINUTE, STRANGER, refusal_event
from roboco_common.rpc.contract import Cleaner, roles_for
from roboco_common.rpc.ratelimit import RateLimit
from roboco_common.rpc.status import to_status
from roboco_common.schema import answers
from roboco_common.taskids import NUMBERED, task_id, task_number
from roboco_common.tracing import inner_span, span

log = logging.getLogger(__name__)

type Context = grpc.aio.ServicerContext[Any, Any]

_EARLIER_ANSWER = select(answers.c.response).where(answers.c.request_key == bindparam("key"))


def headers_of(context: Context) -> dict[str, Any]:
    return dict(context.invocation_metadata() or ())


async def abort(context: Context, refusal: Refused) -> NoReturn:
    await context.abort(*to_status(refusal))


class Interceptor:
    """A service's handlers reach the server only through `wrap`, so none can be served without it."""

    def __init__(self, db: Database, authenticate: Authenticator, clean: Cleaner, rate: RateLimit) -> None:
        self._db = db
        self._authenticate = authenticate
        self._clean = clean
        self._rate = rate
        self._recording = RateLimit(RECORDED_REFUSALS_PER_MINUTE)

    def wrap(
        self, method: MethodDescriptor, handler: Callable[[Any, Caller], Any]
    ) -> grpc.RpcMethodHandler[Any, Any]:
        name = f"{method.containing_service.full_name}/{method.name}"
        roles = roles_for(method)
        request_type, response_type = GetMessageClass(method.input_type), GetMessageClass(method.output_type)

        async def answer(request: Any, caller: Caller) -> Any:
            call = await self._admit(name, roles, caller, request)
            try:
                return await handler(request, caller)
            except Refused, Conflict:
                # A retry fails a rule or the answers' key. Looking only now keeps the first try quick.
                if call.request_id:
                    earlier = await self._db.value(_EARLIER_ANSWER, key=call.request_key)
                    if earlier is not None:
                        return response_type.FromString(earlier)
                raise

        async def unary(request: Any, context: Context) -> Any:
            headers, started = headers_of(context), time.perf_counter()
            try:
                caller = await self._authenticate(headers.get("authorization"))
            except Exception as error:
                await abort(context, await self._refusal(name, None, request, error))
            parent = headers.get("traceparent") or caller.traceparent
            traced = inner_span if caller.role == Role.SYSTEM else span
            try:
                with traced(name, parent, agent=caller.slug, run_id=caller.run_id, task_id=_named_task(request)):
                    try:
                        return await answer(request, caller)
                    except Exception as error:
                        raise await self._refusal(name, caller, request, error) from None
            except Refused as refusal:
                await abort(context, refusal)
            finally:
                metrics.CALLS.record(time.perf_counter() - started, method=name)

        async def stream(request: Any, context: Context) -> AsyncIterator[Any]:
            authorization, caller = headers_of(context).get("authorization"), None
            try:
                caller = await self._authenticate(authorization)
                await self._admit(name, roles, caller, request)
                async with aclosing(handler(request, caller)) as responses:
                    async for response in responses:
                        # A stream must not outlive its token.
                        await self._authenticate(authorization)
                        yield response
                return
            except Exception as error:
                await abort(context, await self._refusal(name, caller, request, error))

        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(
                stream, request_type.FromString, response_type.SerializeToString
            )
        return grpc.unary_unary_rpc_method_handler(unary, request_type.FromString, response_type.SerializeToString)

    async def _admit(self, name: str, roles: frozenset[Role], caller: Caller, request: Message) -> Call:
        call = Call(caller, name, getattr(request, "request_id", ""))
        current_call.set(call)
        if caller.role not in (Role.SYSTEM, Role.CEO) and not self._rate.allows(caller.slug):
            raise Exhausted("RATE_LIMITED", f"That is over {self._rate.per_minute} calls a minute. Wait a little.")
        if caller.role not in roles:
            allowed = ", ".join(sorted(roles - {Role.SYSTEM, Role.AUDITOR})) or "RoboCo itself"
            raise Denied("WRONG_ROLE", f"This is for {allowed}, and your role is {caller.role}. Do not try again.")
        redacted = await self._clean(request)
        if redacted and caller.role != Role.SYSTEM and self._recording.allows(caller.slug):
            async with self._db.transaction() as tx:
                found = SecretRedacted(method=name, fields=dict.fromkeys(redacted))
                tx.emit(found, task_id=_named_task(request) or caller.task_id)
        return call

    async def _refusal(self, name: str, caller: Caller | None, request: Message, error: Exception) -> Refused:
        metrics.REFUSALS.add(method=name, reason=getattr(error, "reason", type(error).__name__))
        if isinstance(error, Conflict):
            return Unavailable("TRY_AGAIN", "Another call changed the same thing just now. Try again.")
        if not isinstance(error, Refused):
            log.error("%s failed", name, exc_info=error)
            return Internal("INTERNAL", "RoboCo failed on this call, and its log has the cause. Do not try again.")
        actor = caller.slug if caller else STRANGER
        if (
            not isinstance(error, Unavailable)
            and not (caller and caller.role == Role.SYSTEM)
            and self._recording.allows(actor)
        ):
            refused = refusal_event(name, error, str(getattr(request, "channel", "")))
            with suppress(Unavailable):
                async with self._db.transaction() as tx:
                    tx.emit(refused, task_id=_named_task(request), key=actor, actor=actor)
        return error


def _named_task(request: Message) -> str:
    typed = getattr(request, "task_id", "")[:40].strip()
    return task_id(task_number(typed)) if NUMBERED.fullmatch(typed) else ""
