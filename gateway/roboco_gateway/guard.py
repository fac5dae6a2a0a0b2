"""What every request passes first: a known host, no foreign origin, and the CEO's token."""

import asyncio
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roboco_common.company import Role
from roboco_common.errors import Denied, Refused, Unavailable
from roboco_common.process import Process
from roboco_gateway.login import SESSIONS, session_token
from roboco_gateway.services import bearer
from roboco_gateway.visit import Visit

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
AUTHENTICATION_SECONDS = 3
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_static(path: str) -> bool:
    return path.startswith("/static/") and "\0" not in path


class Guard:
    """Refuses by default: only the static files and the exchange of a login link are served without a token."""

    def __init__(self, app: ASGIApp, process: Process) -> None:
        self._app = app
        self._process = process
        self._public_url = (process.settings.public_url or "").rstrip("/").lower()
        named = (urlsplit(url).hostname for url in (process.endpoints.dashboard_url, self._public_url))
        self._hosts = {*LOOPBACK, *filter(None, named)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, static = Request(scope), is_static(scope["path"])

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-cache" if static else "no-store"}
                MutableHeaders(scope=message).update(HEADERS | caching)
            await send(message)

        answer = self._app
        try:
            self._check_site(request)
            if not static and (request.method, scope["path"]) != ("POST", SESSIONS):
                await self._admit(request)
        except Refused as refusal:
            answer = Visit(request).turn_away(refusal)
        await answer(scope, receive, send_guarded)

    def _check_site(self, request: Request) -> None:
        """A foreign Host is DNS rebinding. A foreign Origin is another site's page, or an agent's on another port."""
        host = request.headers.get("host", "").lower()
        if host not in self._hosts and host.rpartition(":")[0] not in self._hosts:
            raise Denied("FOREIGN_HOST", "The dashboard does not answer under this name. Set public_url to it.")
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", self._public_url or f"http://{host}"):
            raise Denied("FOREIGN_ORIGIN", "Pages of another site cannot call the dashboard.")

    async def _admit(self, request: Request) -> None:
        authorization = request.headers.get("authorization") or f"Bearer {session_token(request)}"
        try:
            async with asyncio.timeout(AUTHENTICATION_SECONDS):
                caller = await self._process.authenticate(authorization)
        except TimeoutError:
            guidance = "The orchestrator, which checks tokens, does not answer. Wait, then try again."
            raise Unavailable("SERVICE_UNAVAILABLE", guidance) from None
        if caller.role != Role.CEO:
            raise Denied("WRONG_ROLE", "The dashboard and its API are for the CEO alone. Do not try again.")
        request.state.token_id = caller.token_id
        bearer.set(authorization.split()[-1])
