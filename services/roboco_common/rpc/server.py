"""A gRPC server with reflection and health checks. Only the health checks need no token."""

from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from roboco_common.errors import NotFound, Refused, SetupError
from roboco_common.identity import Authenticator
from roboco_common.protodata import snake_case
from roboco_common.rpc.client import LEAN
from roboco_common.rpc.interceptor import Context, Interceptor, abort, headers_of

type HealthCheck = Callable[[], Awaitable[bool]]


class Health(health_pb2_grpc.HealthServicer):
    """Answers for a service's short or full name, or for all of the server's with the empty name."""

    def __init__(self) -> None:
        self.checks: dict[str, HealthCheck] = {}

    async def Check(self, request: health_pb2.HealthCheckRequest, context: Any) -> Any:
        if request.service and request.service not in self.checks:
            await abort(context, NotFound("UNKNOWN_SERVICE", f"This server has {', '.join(self.checks)}."))
        checks = [self.checks[request.service]] if request.service else set(self.checks.values())
        well = all([await check() for check in checks])
        return health_pb2.HealthCheckResponse(status="SERVING" if well else "NOT_SERVING")


class Reflection(reflection.aio.ReflectionServicer):
    def __init__(self, services: list[str], authenticate: Authenticator) -> None:
        super().__init__(services)
        self._authenticate = authenticate

    async def ServerReflectionInfo(self, request_iterator: Any, context: Context) -> AsyncIterator[Any]:  # type: ignore[override]
        try:
            await self._authenticate(headers_of(context).get("authorization"))
        except Refused as refusal:
            await abort(context, refusal)
        responses: Any = super().ServerReflectionInfo(request_iterator, context)
        async for response in responses:
            yield response


class Server:
    def __init__(self, address: str, authenticate: Authenticator, tls: Path | None) -> None:
        """`tls` is a PEM file with a private key and its certificate."""
        self._address = address
        self._tls = tls
        self._authenticate = authenticate
        # With port reuse, a second company on this port would get half of the calls.
        self._server = grpc.aio.server(options=[*LEAN, ("grpc.so_reuseport", 0)])
        self._services: list[str] = []
        self.health = Health()

    def add(self, service: ServiceDescriptor, interceptor: Interceptor, *parts: object) -> None:
        """Serves each RPC with the method of its name in snake case, from whichever part has it."""
        handlers = {}
        for method in service.methods:
            name = snake_case(method.name)
            found = [getattr(part, name) for part in parts if hasattr(part, name)]
            if len(found) != 1:
                raise TypeError(f"{method.full_name} needs one handler called {name}, and has {len(found)}.")
            handlers[method.name] = interceptor.wrap(method, found[0])
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])
        self._services.append(service.full_name)

    async def start(self) -> None:
        server: Any = self._server
        health_pb2_grpc.add_HealthServicer_to_server(self.health, server)
        names = [
            *self._services,
            health_pb2.DESCRIPTOR.services_by_name["Health"].full_name,
            reflection.SERVICE_NAME,
        ]
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(Reflection(names, self._authenticate), server)
        try:
            if self._tls:
                pem = self._tls.read_bytes()
                self._server.add_secure_port(self._address, grpc.ssl_server_credentials([(pem, pem)]))
            else:
                self._server.add_insecure_port(self._address)
        except RuntimeError:
            raise SetupError(f"Cannot listen on {self._address}. Set grpc_port to a free port, or to 0.") from None
        await self._server.start()

    async def stop(self) -> None:
        await self._server.stop(grace=1)
