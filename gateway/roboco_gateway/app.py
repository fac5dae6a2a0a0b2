"""The web application: the guard in front, then the API, the pages and the static files."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from roboco_common.errors import Invalid, NotFound, Refused
from roboco_common.process import Process
from roboco_gateway import api, login
from roboco_gateway.guard import Guard
from roboco_gateway.live import Streams
from roboco_gateway.pages import audit, board, channels, company, costs, inbox, journals, projects, reference, task
from roboco_gateway.services import Services
from roboco_gateway.visit import Visit

# gRPC's own limit.
MOST_BODY_BYTES = 4 * 2**20
ROUTED = (login, api, inbox, board, task, company, channels, journals, audit, costs, projects, reference)


def create_app(process: Process) -> ASGIApp:
    app = FastAPI(
        openapi_url=None, redirect_slashes=False, exception_handlers={Refused: refused, HTTPException: misdirected}
    )
    app.state.process = process
    app.state.services = Services(process)
    app.state.streams = Streams()
    process.on_stop.callback(app.state.streams.end_all)
    for module in ROUTED:
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(Guard, process=process)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BODY_BYTES)
    return app


async def refused(request: Request, refusal: Refused) -> Response:
    return await Visit(request).refusal(refusal)


async def misdirected(request: Request, error: HTTPException) -> Response:
    """The framework's own errors, in the form of every other refusal."""
    if error.status_code == 404:
        return await refused(request, NotFound("UNKNOWN_PATH", "There is nothing at this address."))
    response = await refused(request, Invalid("BAD_REQUEST", f"{error.detail}."))
    response.status_code = error.status_code
    response.headers.update(error.headers or {})
    return response
