"""Server-sent events."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from fastapi import Response
from fastapi.sse import EventSourceResponse, format_sse_event

from roboco_common.errors import Refused
from roboco_gateway.visit import refusal_data


async def event_stream(source: AsyncGenerator[str, None]) -> Response:
    """A refusal at the start gets its HTTP status. A later one is the stream's last event, named `refused`."""
    first = await anext(source, "")

    async def events() -> AsyncIterator[bytes]:
        async with aclosing(source):
            try:
                yield format_sse_event(data_str=first)
                async for data in source:
                    yield format_sse_event(data_str=data)
            except Refused as refusal:
                yield format_sse_event(event="refused", data_str=json.dumps(refusal_data(refusal)))

    # nginx would otherwise hold the events back.
    return EventSourceResponse(events(), headers={"X-Accel-Buffering": "no"})
