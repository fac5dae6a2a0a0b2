"""Serves the gateway's tools on stdio, so that a person's Claude Code needs neither its address nor a token."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated, Any

import httpx
import typer
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from roboco.orchestrator.v1.identity_pb2 import IssueTokenRequest, RevokeTokenRequest
from roboco.orchestrator.v1.identity_pb2_grpc import IdentityServiceStub
from roboco_cli import connection
from roboco_common.company import CEO, plain_name
from roboco_common.errors import Refused, SetupError, Unavailable
from roboco_common.home import Home
from roboco_mcp.replies import INSTRUCTIONS, encode, rejection

# An agent counts as in use while its token is, and a person may think for a long time between two calls.
HEARTBEAT_SECONDS = 30
HEADERS = {"Accept": "application/json", "MCP-Protocol-Version": "2025-11-25"}
DOWN = "The company does not answer. `roboco up` must be running; then try again."


class Upstream:
    def __init__(self, http: httpx.AsyncClient, token: Callable[[], str]) -> None:
        self._http = http
        self._token = token

    async def ask(self, method: str, **params: Any) -> Any:
        try:
            # Read each time, since a company that restarts may listen elsewhere.
            response = await self._http.post(
                Home.locate().read_endpoints().mcp_url,
                json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params},
                headers=HEADERS | {"Authorization": f"Bearer {self._token()}"},
            )
        except httpx.TransportError, SetupError:
            raise Unavailable("SERVICE_UNAVAILABLE", DOWN) from None
        if response.status_code in (401, 503):
            raise Refused(response.json()["reason"], response.json()["guidance"])
        if response.is_error or "result" not in (answer := response.json()):
            raise Refused("INVALID_ARGUMENT", f"The gateway refused the call: {response.text[:300]}")
        return answer["result"]

    async def list_tools(self, *_: Any) -> types.ListToolsResult:
        try:
            return types.ListToolsResult.model_validate(await self.ask("tools/list"))
        except Refused as refusal:
            raise MCPError(code=types.INTERNAL_ERROR, message=refusal.guidance) from None

    async def call_tool(self, _: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        meta = {key: value for key, value in (params.meta or {}).items() if key.startswith("claudecode/")}
        try:
            result = await self.ask("tools/call", name=params.name, arguments=params.arguments or {}, _meta=meta)
        except Refused as refusal:
            return types.CallToolResult(
                content=[types.TextContent(text=encode(rejection(refusal)))], is_error=True
            )
        return types.CallToolResult.model_validate(result)

    async def keep_in_use(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(Refused):
                await self.ask("ping")


async def _serve(upstream: Upstream, who: str) -> None:
    server = Server(
        "roboco",
        version=version("roboco"),
        instructions=f"You act as {who} in RoboCo, a software company of agents. {INSTRUCTIONS}",
        on_list_tools=upstream.list_tools,
        on_call_tool=upstream.call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def bridge(
    agent: Annotated[
        str, typer.Argument(metavar="[AGENT]", help="Whom to work as. Default: the CEO, or ROBOCO_TOKEN's holder.")
    ] = "",
) -> None:
    """Serve the company's tools on stdio: `claude mcp add roboco -- roboco mcp`.

    While you work as an agent, RoboCo does not start that agent.
    """
    identity, issued = connection.call(IdentityServiceStub), None
    if plain_name(agent) not in ("", CEO):
        issued = await identity.IssueToken(IssueTokenRequest(agent=agent))
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with httpx.AsyncClient(timeout=httpx.Timeout(360, connect=5), trust_env=False) as http:
        upstream = Upstream(http, (lambda: issued.secret) if issued else connection.token)
        try:
            await upstream.ask("ping")
            who = issued.token.agent if issued else "a member" if os.environ.get("ROBOCO_TOKEN") else "the CEO"
            serving = asyncio.create_task(_serve(upstream, who))
            others = [asyncio.create_task(stopping.wait()), asyncio.create_task(upstream.keep_in_use())]
            await asyncio.wait([serving, *others], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if issued:
                with suppress(Refused):
                    await identity.RevokeToken(RevokeTokenRequest(id=issued.token.id))
    if not serving.done():
        # A thread is blocked reading stdin, and an orderly exit would wait for it.
        os._exit(0)
    serving.result()
