"""Turns a tool call into an RPC with the caller's own token, and its answer into a reply."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from hashlib import blake2b
from secrets import token_hex
from typing import Any

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from roboco.task.v1.task_service_pb2 import GetTaskRequest
from roboco_common.errors import Internal, Invalid, Refused, Unavailable, did_you_mean
from roboco_common.identity import Caller
from roboco_common.process import Process
from roboco_common.rpc.client import Clients
from roboco_common.rpc.contract import roles_for
from roboco_common.tracing import span
from roboco_mcp.arguments import BadCall, problem, read_arguments
from roboco_mcp.replies import Reply, rejection
from roboco_mcp.tool import Call, Tool, method_of
from roboco_mcp.tools import TOOLS, tools_of
from roboco_mcp.trail import Trail

log = logging.getLogger(__name__)

current_token: ContextVar[str] = ContextVar("current_token")


class Gateway:
    def __init__(self, process: Process, trail: Trail) -> None:
        self._trail = trail
        self._company = process.company
        self._clients = Clients(process.endpoints.grpc, current_token.get, tls=process.endpoints.tls_authority)
        self._rpcs: dict[type[Message], Callable[[Message], Awaitable[Any]]] = {}
        process.resources.push_async_callback(self._clients.close)

    async def call(
        self, caller: Caller, token: str, name: str, given: Mapping[str, Any], meta: Mapping[str, Any]
    ) -> Reply:
        current_token.set(token)
        try:
            tool = _find(name, caller)
            with span(
                tool.name, caller.traceparent, agent=caller.slug, run_id=caller.run_id, task_id=caller.task_id
            ):
                return await self._run(tool, caller, given, meta.get("claudecode/toolUseId"))
        except Refused as refusal:
            if isinstance(refusal, BadCall):
                await self._trail.record(caller, name if name in TOOLS else "call", refusal)
            return rejection(refusal)
        except Exception:
            log.exception("%s failed", name[:100])
            return rejection(Internal("INTERNAL", "RoboCo failed on this call, and its log has the cause."))

    async def _run(self, tool: Tool, caller: Caller, given: Mapping[str, Any], tool_use: Any) -> Reply:
        if caller.role not in roles_for(tool.method):
            # The service refuses the call and records it, whatever its arguments are.
            await self._send(tool.build(_readable(tool, given)))
        arguments = read_arguments(given, tool.arguments)
        if caller.task_id and "task_id" in tool.arguments and tool.arguments["task_id"].required:
            arguments.setdefault("task_id", caller.task_id)
        if missing := [f"{name} is required." for name in tool.renamed if name not in arguments]:
            raise problem(missing=missing)
        if (named := arguments.get("task_id", "")) != caller.task_id and named.strip():
            await self._require_task(tool, named)
        request = tool.build(arguments)
        if hasattr(request, "request_id"):
            request.request_id = _request_id(caller, tool_use, request)
        return await tool.run(Call(caller, self._company, arguments, self._send), request)

    async def _require_task(self, tool: Tool, name: str) -> None:
        """Other services take a task's name on trust, and would link a message or an entry to no task."""
        if tool.method.containing_service.name != "TaskService":
            try:
                await self._send(GetTaskRequest(task_id=name))
            except Invalid, Unavailable:
                # The tool's own service lists a malformed name with the other problems, and works without this one.
                return

    def _send(self, request: Message) -> Awaitable[Any]:
        kind = type(request)
        if kind not in self._rpcs:
            method = method_of(kind)
            self._rpcs[kind] = self._clients.unary_unary(
                f"/{method.containing_service.full_name}/{method.name}",
                request_serializer=kind.SerializeToString,
                response_deserializer=GetMessageClass(method.output_type).FromString,
            )
        return self._rpcs[kind](request)


def _find(name: str, caller: Caller) -> Tool:
    if tool := TOOLS.get(name) or TOOLS.get(name.strip().lower().removeprefix("mcp__roboco__")):
        return tool
    nearest = did_you_mean(name, (tool.name for tool in tools_of(caller.role)))
    raise BadCall("UNKNOWN_TOOL", f"There is no tool {name[:60]!r}. {nearest}")


def _readable(tool: Tool, given: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return read_arguments(given, tool.arguments)
    except Invalid:
        return {}


def _request_id(caller: Caller, tool_use: Any, request: Message) -> str:
    """The same for a call that a client sends again. Not every model provider makes its tool-use ids unique."""
    if not tool_use:
        return token_hex(16)
    return blake2b(
        f"{caller.token_id} {tool_use!a} ".encode() + request.SerializeToString(), digest_size=16
    ).hexdigest()
