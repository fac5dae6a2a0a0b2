"""The health of the whole company, for `roboco status` and the dashboard."""

import asyncio
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from roboco.admin.v1.admin_pb2 import GetServiceHealthRequest, ServiceHealth
from roboco.admin.v1.admin_pb2_grpc import AdminServiceStub
from roboco_common.errors import Unavailable
from roboco_common.home import Endpoints
from roboco_common.rpc.client import Clients

PROBE_SECONDS = 5.0


async def serves(clients: Clients, service: str) -> bool:
    """The standard health check, which needs no token."""
    try:
        health: Any = HealthStub(clients.channel(service))
        answer = await health.Check(HealthCheckRequest(service=service), timeout=PROBE_SECONDS)
    except grpc.aio.AioRpcError:
        return False
    return bool(answer.status == HealthCheckResponse.SERVING)


async def listens(url: str) -> bool:
    address = urlsplit(url)
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(address.hostname, address.port), PROBE_SECONDS)
    except OSError:
        return False
    writer.close()
    return True


async def components_down(clients: Clients, endpoints: Endpoints) -> list[str]:
    probes = {service: serves(clients, service) for service in endpoints.grpc}
    probes |= {"mcp": listens(endpoints.mcp_url), "dashboard": listens(endpoints.dashboard_url)}
    return [name for name, well in zip(probes, await asyncio.gather(*probes.values()), strict=True) if not well]


async def health_of(clients: Clients, services: Iterable[str]) -> list[ServiceHealth]:
    """A service that does not answer is listed as not healthy."""

    async def ask(service: str) -> ServiceHealth:
        request = GetServiceHealthRequest(service=service)
        try:
            response = await clients(AdminServiceStub).GetServiceHealth(request, timeout=PROBE_SECONDS * 2)
        except Unavailable as error:
            return ServiceHealth(service=service, problem=error.guidance)
        return response.services[0]

    return await asyncio.gather(*map(ask, services))
