"""The MCP endpoint: stateless streamable HTTP, with a bearer token on every request."""

from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult, TextContent
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from roboco_common.company import Role
from roboco_common.errors import Refused, Unauthenticated
from roboco_common.process import Process
from roboco_mcp.gateway import Gateway
from roboco_mcp.replies import INSTRUCTIONS, encode, rejection
from roboco_mcp.tools import tools_of
from roboco_mcp.trail import Trail


@cache
def _tool_list(role: Role) -> ListToolsResult:
    tools = [tool.listing(role) for tool in tools_of(role)]
    return ListToolsResult.model_validate({"tools": tools, "cacheScope": "private"})


def _scope_of(context: ServerRequestContext[Any]) -> Scope:
    assert isinstance(context.request, Request)
    return context.request.scope


class Endpoint:
    def __init__(self, process: Process) -> None:
        self._authenticate = process.authenticate
        self._trail = Trail(process)
        self._gateway = Gateway(process, self._trail)
        server = Server(
            "roboco",
            version=version("roboco"),
            instructions=INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            # No argument is mirrored in a header. Without this, the SDK lists the tools at every call to find out.
            get_tool_input_schema=lambda _: None,
        )
        # The gateway opens its own spans, under the run's trace.
        server.middleware.clear()
        hosts = ("127.0.0.1", "localhost", "[::1]", urlsplit(process.endpoints.mcp_url).netloc.rsplit(":", 1)[0])
        # No web page has business here, so every Origin is refused.
        self._security = TransportSecuritySettings(allowed_hosts=[*hosts, *(f"{host}:*" for host in hosts)])
        self.sessions = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, security_settings=self._security
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        authorization = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
        try:
            scope["caller"] = await self._authenticate(authorization)
        except Refused as refusal:
            answer = JSONResponse(rejection(refusal), 503)
            if isinstance(refusal, Unauthenticated):
                await self._trail.record(None, "request", refusal)
                answer = JSONResponse(rejection(refusal), 401, {"WWW-Authenticate": "Bearer"})
            foreign = await TransportSecurityMiddleware(self._security).validate_request(Request(scope))
            await (foreign or answer)(scope, receive, send)
            return
        scope["token"] = authorization.split()[-1]
        await self.sessions.handle_request(scope, receive, send)

    async def _list_tools(self, context: ServerRequestContext[Any], _: Any) -> ListToolsResult:
        return _tool_list(_scope_of(context)["caller"].role)

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: CallToolRequestParams
    ) -> CallToolResult:
        scope = _scope_of(context)
        answer = await self._gateway.call(
            scope["caller"], scope["token"], params.name, params.arguments or {}, params.meta or {}
        )
        return CallToolResult(content=[TextContent(text=encode(answer))], is_error=answer["status"] == "rejected")


def application(process: Process) -> Router:
    endpoint = Endpoint(process)
    routes = [Route("/mcp", endpoint), Route("/health", PlainTextResponse("ok"))]
    return Router(routes, lifespan=lambda _: endpoint.sessions.run())
