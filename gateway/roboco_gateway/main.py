"""Wires the gateway. The web application is loaded by its first request, so that it costs nothing until then."""

import asyncio
from importlib import import_module
from typing import Any

from roboco_common.http import serve_http
from roboco_common.process import Process


class LazyApp:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._app: Any = None

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return
        if self._app is None:
            # In a thread, since agents' tool calls may share this event loop.
            module = await asyncio.to_thread(import_module, "roboco_gateway.app")
            self._app = self._app or module.create_app(self._process)
        await self._app(scope, receive, send)


async def start(process: Process) -> None:
    await serve_http(process, LazyApp(process), process.endpoints.dashboard_url, "http_port")
