"""The health of the whole company, for `roboco status` and the dashboard."""

import asyncio
from collections.abc import Iterable

from roboco.admin.v1.admin_pb2 import GetServiceHealthRequest, ServiceHealth
from roboco.admin.v1.admin_pb2_grpc import AdminServiceStub
from roboco_common.errors import Unavailable
from roboco_common.rpc.client import Clients


async def health_of(clients: Clients, services: Iterable[str]) -> list[ServiceHealth]:
    """A service that does not answer is listed as not healthy."""

    async def ask(service: str) -> ServiceHealth:
        try:
            response = await clients(AdminServiceStub).GetServiceHealth(GetServiceHealthRequest(service=service))
        except Unavailable as error:
            return ServiceHealth(service=service, problem=error.guidance)
        return response.services[0]

    return await asyncio.gather(*map(ask, services))
