"""Lets callers that ask the same thing at the same time share one remote call, with no stale answer."""

import asyncio
from collections.abc import Awaitable, Callable


class SharedLookup[T]:
    """Each caller gets the answer to a call that began after it asked."""

    def __init__(self, look_up: Callable[[str], Awaitable[T]]) -> None:
        self._look_up = look_up
        self._running: dict[str, asyncio.Task[T]] = {}
        self._queued: dict[str, asyncio.Task[T]] = {}

    async def __call__(self, key: str) -> T:
        if key not in self._queued:
            self._queued[key] = asyncio.create_task(self._after_the_running_one(key))
        return await asyncio.shield(self._queued[key])

    async def _after_the_running_one(self, key: str) -> T:
        if running := self._running.get(key):
            await asyncio.wait([running])
        self._running[key] = self._queued.pop(key)
        try:
            return await self._look_up(key)
        finally:
            del self._running[key]
