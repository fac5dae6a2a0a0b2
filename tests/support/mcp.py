"""Calls the gateway's tools over HTTP, and holds every reply to the gateway's promises."""

import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from roboco_mcp.tools import tools_of
from tests.support.company import eventually

REVISION = "2026-07-28"
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": REVISION, "io.modelcontextprotocol/clientCapabilities": {}}
TOOL_NAME = re.compile(
    r"\broboco_(?:task|channel|message|session|notify|journal|project|agent|audit|initiative|work|company)_[a-z_]+"
)


def http_client(token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False, verify=False)


@asynccontextmanager
async def sdk_client(url, token, **options):
    """The official client. `mode="legacy"` speaks the revisions that begin with a handshake."""
    async with (
        http_client(token) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


class Seat:
    """One member's view of the gateway: `await dev.task_claim(task_id="TASK-1")` gives the reply as a dict."""

    def __init__(self, url, token, role):
        self.url = url
        self.token = token
        self.role = role
        self.last_size = 0

    async def post(self, method, params=None, meta=None, headers=None):
        routing = {"MCP-Protocol-Version": REVISION, "Mcp-Method": method, "Accept": "application/json"}
        if params and "name" in params:
            routing["Mcp-Name"] = params["name"]
        params = {**(params or {}), "_meta": ENVELOPE | (meta or {})}
        async with http_client(self.token) as http:
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return await http.post(self.url, json=body, headers=routing | (headers or {}))

    async def tools(self):
        return (await self.post("tools/list")).json()["result"]["tools"]

    async def call(self, tool, arguments=None, meta=None):
        """The reply, whether it is a refusal or not."""
        response = await self.post("tools/call", {"name": tool, "arguments": arguments or {}}, meta)
        assert response.status_code == 200, response.text
        result = response.json()["result"]
        [block] = result["content"]
        reply = json.loads(block["text"])
        self.last_size = len(block["text"].encode())
        assert self.last_size <= 16_000
        assert reply["next_step"] and reply["guidance"], reply
        assert result.get("isError", False) == (reply["status"] == "rejected")
        assert reply.get("reason") != "INTERNAL", reply
        if reply.get("reason") != "UNKNOWN_TOOL":
            named = set(TOOL_NAME.findall(" ".join([reply["guidance"], *reply.get("missing", [])])))
            assert named <= {tool.name for tool in tools_of(self.role)}, f"Not a {self.role}'s tools: {reply}"
        return reply

    async def refused(self, reason, tool, /, **arguments):
        """`await dev.refused("WRONG_ROLE", "task_qa_pass", task_id=...)`. A reason of None stands for any."""
        reply = await self.call(f"roboco_{tool}", arguments)
        assert reply["status"] == "rejected" and reason in (None, reply["reason"]), reply
        return reply

    def __getattr__(self, tool):
        async def accepted(**arguments):
            reply = await self.call(f"roboco_{tool}", arguments)
            assert reply["status"] != "rejected", reply
            return reply

        return accepted


async def seat(company, slug):
    person = company.ceo if slug == "ceo" else await company.agent(slug)
    return Seat(company.endpoints.mcp_url, person.token, company.process.company.everyone[slug].role)


async def begin(dev, task_id):
    """Claims, plans and starts a task, and returns its checkout."""
    workspace = (await dev.task_claim(task_id=task_id))["workspace"]
    await dev.task_plan(task_id=task_id, approach="Write it.", sub_tasks=["Write it."], start=True)
    return Path(workspace)


async def notices(member, kind, task_id=None):
    """Waits until the member has open notifications of this type, and returns them."""

    async def arrived():
        listed = (await member.notify_list())["notifications"]
        return [notice for notice in listed if notice["type"] == kind and task_id in (None, notice.get("task_id"))]

    return await eventually(arrived)


async def news(member):
    """Waits, as an agent does, for what it is told next."""

    async def told():
        return "\n".join((await member.agent_wait(waiting_for="an answer")).get("news", []))

    return await eventually(told)
