"""Calls to RoboCo's services. Each has a token, a deadline and a request_id, and fails only with a refusal."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import grpc

from roboco_common.errors import Internal, Invalid, NotFound, Refused, Unavailable
from roboco_common.rpc.status import from_status
from roboco_common.tracing import traceparent

DEADLINE_SECONDS = 50.0
# Our calls are small and near, so gRPC's bandwidth probes and its statistics would only cost time.
LEAN = [("grpc.http2.bdp_probe", 0), ("grpc.enable_channelz", 0)]
OPTIONS = [
    *LEAN,
    # `Clients` retries by itself.
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Where a name stands for several replicas, all get calls, and one that comes back is found soon.
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
]


class Clients:
    """`await clients(TaskServiceStub).GetTask(request)`. A `wait_seconds` in a request is added to its deadline.

    `token` is asked at each call, so a gateway can pass on its own caller's. While a service is unavailable,
    a call is retried for `patience` seconds, which its request_id makes safe.
    """

    def __init__(
        self,
        addresses: Mapping[str, str],
        token: Callable[[], str],
        patience: float = 10.0,
        tls: str | None = None,
    ) -> None:
        self._addresses = addresses
        self._tls_authority = tls
        self._token = token
        self._patience = patience
        self._channels: dict[str, grpc.aio.Channel] = {}
        self._stubs: dict[Any, Any] = {}

    def __call__[Stub](self, stub: Callable[[grpc.aio.Channel], Stub]) -> Stub:
        if stub not in self._stubs:
            self._stubs[stub] = stub(cast(grpc.aio.Channel, self))
        return cast(Stub, self._stubs[stub])

    def channel(self, service: str) -> grpc.aio.Channel:
        address = self._addresses[service]
        if address not in self._channels:
            self._channels[address] = self._connect(address)
        return self._channels[address]

    def _connect(self, address: str) -> grpc.aio.Channel:
        if not self._tls_authority:
            return grpc.aio.insecure_channel(address, OPTIONS)
        trust = grpc.ssl_channel_credentials(Path(self._tls_authority).read_bytes())
        # All servers share one certificate, whichever name or list of replicas leads to them.
        return grpc.aio.secure_channel(address, trust, [*OPTIONS, ("grpc.ssl_target_name_override", "localhost")])

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    def unary_unary(self, method: str, **codecs: Any) -> Callable[..., Any]:
        if (service := _service_of(method)) != "admin":
            return self._unary(service, method, codecs)

        # Every server has the admin API, so there the request names the service.
        async def call(request: Any, **options: Any) -> Any:
            if request.service not in self._addresses:
                raise NotFound("UNKNOWN_SERVICE", f"Name one of these services: {', '.join(self._addresses)}.")
            return await self._unary(request.service, method, codecs)(request, **options)

        return call

    def _unary(self, service: str, method: str, codecs: Mapping[str, Any]) -> Callable[..., Any]:
        send = self.channel(service).unary_unary(method, **codecs)

        async def call(request: Any, *, timeout: float = DEADLINE_SECONDS) -> Any:
            if getattr(request, "request_id", None) == "":
                original, request = request, type(request)(request_id=uuid4().hex)
                request.MergeFrom(original)
            deadline = timeout + max(0, min(getattr(request, "wait_seconds", 0), 3600))
            give_up, pause = time.monotonic() + self._patience, 0.05
            while True:
                try:
                    return await send(request, timeout=deadline, metadata=self._metadata())
                except grpc.aio.AioRpcError as error:
                    if error.code() != grpc.StatusCode.UNAVAILABLE or time.monotonic() > give_up:
                        raise _refusal(error, service) from None
                await asyncio.sleep(pause := min(pause * 2, 1))

        return call

    def unary_stream(self, method: str, **codecs: Any) -> Callable[..., Any]:
        service = _service_of(method)
        send = self.channel(service).unary_stream(method, **codecs)

        async def call(request: Any) -> AsyncIterator[Any]:
            stream = send(request, metadata=self._metadata())
            try:
                async for response in stream:
                    yield response
            except grpc.aio.AioRpcError as error:
                raise _refusal(error, service) from None
            finally:
                stream.cancel()

        return call

    def _metadata(self) -> tuple[tuple[str, str], ...]:
        authorization = ("authorization", f"Bearer {self._token()}")
        return (authorization, ("traceparent", parent)) if (parent := traceparent()) else (authorization,)


def _service_of(method: str) -> str:
    """`task`, for /roboco.task.v1.TaskService/GetTask."""
    return method.split(".")[1]


def _refusal(error: grpc.aio.AioRpcError, service: str) -> Refused:
    if refusal := from_status(error):
        return refusal
    match error.code():
        case grpc.StatusCode.RESOURCE_EXHAUSTED:
            return Invalid("TOO_LARGE", "The call or its answer is over 4 MiB. Send less, or ask for less.")
        case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.DEADLINE_EXCEEDED | grpc.StatusCode.CANCELLED:
            guidance = f"The {service} service does not answer. Wait, then try again. `roboco up` must be running."
            return Unavailable("SERVICE_UNAVAILABLE", guidance)
        case _:
            return Internal("INTERNAL", f"The {service} service failed: {error.details()}")
