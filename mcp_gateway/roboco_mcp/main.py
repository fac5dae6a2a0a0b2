"""Wires the gateway."""

from roboco_common.http import serve_http
from roboco_common.process import Process
from roboco_mcp.server import application


async def start(process: Process) -> None:
    await serve_http(process, application(process), process.endpoints.mcp_url, "mcp_port")
