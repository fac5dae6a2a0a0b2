"""One-time links, and the browser sessions that they become.

A browser sends its cookies to every port of a host, and agents can listen on loopback. So the cookie holds the
session's token encrypted, and the key stays in the page's own storage, which is kept apart by port. Neither is
of use without the other, which also rules out CSRF. The gateway stores nothing.
"""

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from cryptography.fernet import Fernet, InvalidToken
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from roboco.orchestrator.v1.identity_pb2 import IssueTokenRequest, RevokeTokenRequest
from roboco_common.company import CEO, Role
from roboco_common.errors import Invalid, NotFound, Unauthenticated
from roboco_gateway.services import bearer
from roboco_gateway.visit import Visiting

LINK_MINUTES, SESSION_DAYS = 10, 30
LINKS, SESSIONS = "/api/login-links", "/api/sessions"
KEY_HEADER = "X-RoboCo-Key"

router = APIRouter()


def cookie_name(request: Request) -> str:
    """Holds the port, so that two companies on one machine keep their sessions apart."""
    port = request.headers["host"].rpartition(":")[2]
    return f"roboco{port if port.isascii() and port.isdigit() else ''}"


def session_token(request: Request) -> str:
    """Empty unless the request has both the cookie and its key."""
    try:
        sealed = request.cookies.get(cookie_name(request), "")
        return Fernet(request.headers.get(KEY_HEADER, "")).decrypt(sealed).decode()
    except ValueError, InvalidToken:
        return ""


@router.post(LINKS)
async def create_link(visit: Visiting) -> Any:
    path = str((await visit.body()).get("next") or "/")
    if not (path.startswith("/") and path.isprintable() and len(path) <= 2000):
        raise Invalid("INVALID_ARGUMENT", "next must be a path of the dashboard, such as /tasks/TASK-7.")
    issued = await visit.services.call(IssueTokenRequest(agent=CEO, days=LINK_MINUTES / (24 * 60)))
    site = visit.process.settings.public_url or visit.process.endpoints.dashboard_url
    # A fragment reaches no proxy's log, and a chat's link preview does not use it up.
    url = f"{site.rstrip('/')}/login#{urlencode({'code': issued.secret, 'next': path})}"
    return {"url": url, "expire_time": issued.token.expire_time.ToJsonString()}


@router.post(SESSIONS)
async def create_session(visit: Visiting) -> Response:
    code = str((await visit.body()).get("code", ""))
    used_up = Unauthenticated("LINK_USED", "This link has been used or has expired. Run `roboco open` again.")
    try:
        link = visit.process.signer.read(code) if code.isascii() else None
        if link is None or link.role != Role.CEO:
            raise used_up
        bearer.set(code)
        session = await visit.services.call(IssueTokenRequest(agent=CEO, days=SESSION_DAYS))
        bearer.set(session.secret)
        try:
            # Of several browsers with one link, only one can revoke it.
            await visit.services.call(RevokeTokenRequest(id=link.token_id))
        except NotFound:
            await visit.services.call(RevokeTokenRequest(id=session.token.id))
            raise used_up from None
    except Unauthenticated:
        raise used_up from None
    key = Fernet.generate_key()
    response = JSONResponse({"key": key.decode()})
    response.set_cookie(
        cookie_name(visit.request),
        Fernet(key).encrypt(session.secret.encode()).decode(),
        max_age=SESSION_DAYS * 24 * 3600,
        httponly=True,
        samesite="strict",
        secure=visit.request.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.delete(SESSIONS)
async def end_session(visit: Visiting) -> Response:
    if "authorization" not in visit.request.headers:
        with suppress(NotFound):
            await visit.services.call(RevokeTokenRequest(id=visit.request.state.token_id))
    response = JSONResponse({})
    response.delete_cookie(cookie_name(visit.request))
    return response
