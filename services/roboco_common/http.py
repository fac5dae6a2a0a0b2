"""Serves an ASGI app inside a process's own event loop."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import uvicorn

from roboco_common.errors import SetupError
from roboco_common.process import Process


class HostedServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        """Renews the Date header each second. Uvicorn's ten ticks a second would be much of an idle company's CPU."""
        while not (self.stopping.is_set() or await self.on_tick(0)):
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), 1)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process that hosts the server handles the signals."""
        yield


def _is_worth_a_line(record: logging.LogRecord) -> bool:
    """A stop cancels the calls that are still open. That is no fault, and their callers try again."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


async def serve_http(process: Process, app: Any, url: str, port_setting: str) -> None:
    """Listens on the port of `url` until the process stops. `port_setting` is what a user changes if it is taken."""
    address = (process.settings.host, urlsplit(url).port or 80)
    try:
        listener = socket.create_server(address, backlog=1024)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on port {address[1]}: {error.strerror}. Set {port_setting} to a free port, or to 0."
        ) from None
    # Accepted sockets inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=120,
        timeout_graceful_shutdown=1,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_worth_a_line)
    server = HostedServer(config)
    serving = asyncio.create_task(server.serve([listener]))

    async def stop() -> None:
        server.stopping.set()
        await serving

    process.on_stop.push_async_callback(stop)
