"""Calls to a running company, as its CEO."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from roboco_common.home import Home
from roboco_common.rpc.client import Clients


@asynccontextmanager
async def as_ceo(home: Home) -> AsyncIterator[Clients]:
    endpoints = home.read_endpoints()
    clients = Clients(endpoints.grpc, home.ceo_token_file.read_text, tls=endpoints.tls_authority)
    try:
        yield clients
    finally:
        await clients.close()
