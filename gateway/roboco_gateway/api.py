"""The JSON API: every RPC that the CEO may call, at /api/v1/NAME."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from google.protobuf.message_factory import GetMessageClass

from roboco_common.errors import Invalid, NotFound, did_you_mean
from roboco_common.protodata import from_data, to_data
from roboco_gateway.openapi import OFFERED, document, is_read
from roboco_gateway.visit import Visiting

router = APIRouter(prefix="/api")


@router.get("/openapi.json")
async def openapi() -> Response:
    return JSONResponse(document())


@router.api_route("/v1/{name}", methods=["GET", "POST"])
async def call(visit: Visiting, name: str) -> Response:
    if (method := OFFERED.get(name)) is None:
        raise NotFound("UNKNOWN_METHOD", f"The CEO has no call {name[:60]!r}. {did_you_mean(name, OFFERED)}")
    kind = GetMessageClass(method.input_type)
    if visit.request.method == "POST":
        request = from_data(kind, await visit.body())
    elif is_read(method):
        request = visit.from_query(kind, strict=True)
    else:
        raise Invalid("NEEDS_POST", f"{name} may change something. Send it with POST and a JSON body.")
    if method.server_streaming:
        return await visit.streams.respond(_as_json(visit.services.stream(request)))
    return JSONResponse(to_data(await visit.services.call(request), defaults=True))


async def _as_json(responses: AsyncGenerator[Any]) -> AsyncGenerator[str]:
    async with aclosing(responses):
        async for response in responses:
            yield json.dumps(to_data(response, defaults=True))
