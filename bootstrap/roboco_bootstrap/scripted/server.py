"""A loopback server that answers `POST /v1/messages` from a script, and keeps what it was asked."""

import asyncio
import inspect
import json
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from roboco_bootstrap.scripted.messages import Answer, Fault, Hang, ModelRequest, Reply
from roboco_common.http import HostedServer

log = logging.getLogger(__name__)

type Script = Callable[[ModelRequest], Answer | Awaitable[Answer]]
DUMMY_KEY = "scripted-model-needs-no-key"


@asynccontextmanager
async def serve(app: ASGIApp, port: int = 0) -> AsyncIterator[int]:
    """Serves on loopback and yields the port. On the way out, open connections are cut."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = HostedServer(
            uvicorn.Config(app, interface="asgi3", lifespan="off", ws="none", log_config=None, access_log=False)
        )
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            server.force_exit = True
            server.stopping.set()
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await serving


class ScriptedModel:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.requests: list[ModelRequest] = []
        self.url = ""

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point a company at this model."""
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": DUMMY_KEY}

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[ScriptedModel]:
        async with serve(self._serve) as port:
            self.url = f"http://127.0.0.1:{port}"
            yield self

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except ClientDisconnect:
            response = Response(status_code=400)
        await response(scope, receive, send)

    async def _respond(self, http: Request) -> Response:
        if (http.method, http.url.path) != ("POST", "/v1/messages"):
            return _error(Fault(404, "not_found_error", "The scripted model serves only /v1/messages."))
        body = await http.body()
        request = ModelRequest(json.loads(body), dict(http.headers), len(body))
        self.requests.append(request)
        try:
            decided = self.script(request)
            answer = await decided if inspect.isawaitable(decided) else decided
        except Exception as error:
            log.exception("The script failed")
            answer = Fault(400, "invalid_request_error", f"The script failed: {error!r}")
        if isinstance(answer, Fault):
            return _error(answer)
        if isinstance(answer, Reply) and not request.body.get("stream"):
            return JSONResponse(answer.message(request.body["model"]))
        return StreamingResponse(_events(answer, request.body["model"]), media_type="text/event-stream")


async def _events(answer: Reply | Hang, model: str) -> AsyncIterator[str]:
    reply = answer if isinstance(answer, Reply) else Reply()
    frames = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in reply.stream(model)]
    if isinstance(answer, Hang):
        yield frames[0]
        await asyncio.Future()
    yield "".join(frames)


def _error(fault: Fault) -> Response:
    body = {"type": "error", "error": {"type": fault.kind, "message": fault.message}}
    return JSONResponse(body, fault.status, fault.headers)
