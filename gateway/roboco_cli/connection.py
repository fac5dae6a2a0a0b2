"""Calls to the running company, as the CEO or as the holder of ROBOCO_TOKEN."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from functools import cache
from typing import Any

from roboco_common.errors import SetupError
from roboco_common.home import Home
from roboco_common.paging import LARGEST_SIZE
from roboco_common.rpc.client import Clients

# Long enough for a process that died to be restarted.
PATIENCE_SECONDS = 3.0
# One round of a wait that goes on until the work is done.
WAIT_SECONDS = 30.0


def token() -> str:
    if given := os.environ.get("ROBOCO_TOKEN", "").strip():
        if not (given.isascii() and given.isprintable()):
            raise SetupError("ROBOCO_TOKEN is not a token. Unset it, or set it to what `roboco token ceo` prints.")
        return given
    home = Home.locate()
    try:
        return home.ceo_token_file.read_text(encoding="utf-8")
    except FileNotFoundError:
        raise SetupError(
            f"The company in {home.path} is not ready. Start it with `roboco up`, or wait for it."
        ) from None


@cache
def clients() -> Clients:
    endpoints = Home.locate().read_endpoints()
    return Clients(endpoints.grpc, token, PATIENCE_SECONDS, endpoints.tls_authority)


def call[Stub](stub: Callable[[Any], Stub]) -> Stub:
    return clients()(stub)


async def disconnect() -> None:
    if clients.cache_info().currsize:
        await clients().close()
        clients.cache_clear()


def run_connected(command: Coroutine[Any, Any, None]) -> None:
    async def run() -> None:
        try:
            await command
        finally:
            await disconnect()

    asyncio.run(run())


async def pages(
    method: Callable[[Any], Awaitable[Any]],
    request: Any,
    field: str,
    limit: int = 0,
    until: Callable[[Any], bool] = lambda _: False,
) -> list[Any]:
    """The items of a paged list: up to `limit` or all of them, and none from the first that `until` accepts."""
    items: list[Any] = []
    request.page_token = ""
    while True:
        request.page_size = min(limit - len(items), LARGEST_SIZE) if limit else LARGEST_SIZE
        response = await method(request)
        for item in getattr(response, field):
            if until(item):
                return items
            items.append(item)
        if not response.next_page_token or 0 < limit <= len(items):
            return items
        request.page_token = response.next_page_token
