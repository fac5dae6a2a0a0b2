"""Calls the services with the token of the request that is being served."""

from collections.abc import AsyncGenerator
from contextvars import ContextVar
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from roboco_common.process import Process
from roboco_common.rpc.catalog import ALL_METHODS, call_of
from roboco_common.rpc.client import DEADLINE_SECONDS, Clients

# A person is waiting, so a service that is down is reported at once and not waited for.
PATIENCE_SECONDS = 0.05

bearer: ContextVar[str] = ContextVar("bearer")
_BY_REQUEST = {method.input_type.full_name: method for method in ALL_METHODS}


def method_of(request: Message) -> MethodDescriptor:
    return _BY_REQUEST[request.DESCRIPTOR.full_name]


class Services:
    """A request's type tells which RPC it is for."""

    def __init__(self, process: Process) -> None:
        self.clients = Clients(
            process.endpoints.grpc, bearer.get, PATIENCE_SECONDS, process.endpoints.tls_authority
        )
        process.resources.push_async_callback(self.clients.close)

    async def call(self, request: Message, timeout: float = DEADLINE_SECONDS) -> Any:
        return await call_of(self.clients, method_of(request))(request, timeout=timeout)

    def stream(self, request: Message) -> AsyncGenerator[Any]:
        responses: AsyncGenerator[Any] = call_of(self.clients, method_of(request))(request)
        return responses
