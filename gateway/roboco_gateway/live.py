"""Server-sent events."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from fastapi import Response
from fastapi.sse import EventSourceResponse, format_sse_event

from roboco_common.errors import Refused


def refusal_data(refusal: Refused) -> dict[str, object]:
    return {"reason": refusal.reason, "guidance": refusal.guidance, "missing": refusal.missing}


class Streams:
    """The open streams. They never end by themselves, so they would hold up the server's stopping."""

    def __init__(self) -> None:
        self._waits: set[asyncio.Timeout] = set()

    def end_all(self) -> None:
        for wait in self._waits:
            wait.reschedule(0)

    async def respond(self, source: AsyncGenerator[str]) -> Response:
        """A refusal at the start gets its HTTP status. A later one is the stream's last event, named `refused`."""
        events = self._events(await self._next(source), source)
        # nginx would otherwise hold the events back.
        return EventSourceResponse(events, headers={"X-Accel-Buffering": "no"})

    async def _events(self, data: str | None, source: AsyncGenerator[str]) -> AsyncIterator[bytes]:
        async with aclosing(source):
            try:
                while data is not None:
                    yield format_sse_event(data_str=data)
                    data = await self._next(source)
            except Refused as refusal:
                yield format_sse_event(event="refused", data_str=json.dumps(refusal_data(refusal)))

    async def _next(self, source: AsyncGenerator[str]) -> str | None:
        self._waits.add(wait := asyncio.timeout(None))
        try:
            async with wait:
                return await anext(source, None)
        except TimeoutError:
            return None
        finally:
            self._waits.remove(wait)
