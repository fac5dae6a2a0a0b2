"""One request: what it asks for, the services that it may call, and the page or refusal that it gets."""

import asyncio
import json
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from roboco.notification.v1.notification_pb2 import ListInboxRequest
from roboco.orchestrator.v1.orchestrator_pb2 import GetStatusRequest
from roboco_common.errors import Internal, Invalid, Refused, Unauthenticated, Unavailable
from roboco_common.process import Process
from roboco_common.protodata import from_data
from roboco_gateway.live import Streams, refusal_data
from roboco_gateway.rendering import render
from roboco_gateway.services import Services, method_of

# A page does not wait longer than this for a service that has frozen.
PAGE_SECONDS = 8
HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "FAILED_PRECONDITION": 409,
    "ALREADY_EXISTS": 409,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.process: Process = request.app.state.process
        self.services: Services = request.app.state.services
        self.streams: Streams = request.app.state.streams
        self.query = {name: value for name, typed in request.query_params.items() if (value := typed.strip())}
        # What the page's banner says.
        self.outages: set[str] = set()

    async def body(self) -> dict[str, Any]:
        try:
            data = json.loads(await self.request.body() or "{}")
            # Half a surrogate pair is valid JSON, but no text.
            json.dumps(data, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            raise Invalid("INVALID_ARGUMENT", f"The body is not valid JSON: {error}") from None
        if not isinstance(data, dict):
            raise Invalid("INVALID_ARGUMENT", "The body must be a JSON object.")
        return data

    def from_query[M: Message](self, kind: type[M], *, strict: bool = False, **fixed: Any) -> M:
        """A request with the query's values for its fields. Unless `strict`, other parameters are the page's own."""
        fields: Any = kind.DESCRIPTOR.fields_by_name
        data: dict[str, Any] = {name: value for name, value in self.query.items() if strict or name in fields}
        for name in data.keys() & set(fields):
            if fields[name].is_repeated:
                data[name] = self.request.query_params.getlist(name)
            elif fields[name].type == fields[name].TYPE_BOOL:
                data[name] = _FLAGS.get(data[name].lower(), data[name])
        return from_data(kind, data | fixed)

    async def ask(self, request: Message) -> Any:
        """For what a page cannot do without."""
        return await self.services.call(request, PAGE_SECONDS)

    async def ask_around(self, *requests: Message) -> list[Any]:
        """Asks all at once. A service that is down gives an empty response, and a line in the page's banner."""
        return await asyncio.gather(*map(self._ask_or_note, requests))

    async def _ask_or_note(self, request: Message) -> Any:
        try:
            return await self.ask(request)
        except (Unavailable, Internal) as outage:
            self.outages.add(outage.guidance)
            return GetMessageClass(method_of(request).output_type)()

    def html(self, template: str, **context: Any) -> str:
        process = self.process
        return render(
            template,
            company=process.company,
            settings=process.settings,
            now=process.clock.now(),
            path=self.request.scope["path"],
            query=self.query,
            **context,
        )

    async def page(self, template: str, **context: Any) -> Response:
        """A whole page. Its frame shows the company's state and the size of the inbox."""
        status, inbox = await self.ask_around(GetStatusRequest(), ListInboxRequest(page_size=1))
        frame = {"status": status, "inbox_size": inbox.total_size, "outages": sorted(self.outages)}
        return HTMLResponse(self.html(template, **frame, **context))

    async def refusal(self, refusal: Refused) -> Response:
        if self._is_api() or isinstance(refusal, Unauthenticated) or not hasattr(self.request.state, "token_id"):
            return self.turn_away(refusal)
        if isinstance(refusal, Unavailable):
            self.outages.add(refusal.guidance)
        try:
            response = await self.page("refused.html", refusal=refusal)
        except Unauthenticated as expired:
            return self.turn_away(expired)
        response.status_code = HTTP_STATUS[refusal.code]
        return response

    def turn_away(self, refusal: Refused) -> Response:
        """An answer that tells nothing of the company. In a browser that has the key, the door asks again with it."""
        status = HTTP_STATUS[refusal.code]
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        if self._is_api():
            return JSONResponse(refusal_data(refusal), status, headers)
        return HTMLResponse(render("door.html", refusal=refusal), status, headers)

    def _is_api(self) -> bool:
        return bool(self.request.scope["path"].startswith("/api/"))


async def _visit(request: Request) -> Visit:
    """Async, so that FastAPI needs no thread for it."""
    return Visit(request)


Visiting = Annotated[Visit, Depends(_visit)]
