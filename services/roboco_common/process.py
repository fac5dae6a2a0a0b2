"""What a component is handed at its start. Each has a `main.py` with `async def start(process)`."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from roboco.orchestrator.v1.identity_pb2 import CheckTokensRequest
from roboco.orchestrator.v1.identity_pb2_grpc import IdentityServiceStub
from roboco_common.clock import Clock
from roboco_common.company import Company
from roboco_common.home import Home
from roboco_common.identity import SYSTEM_CALLER, Authenticator, Signer
from roboco_common.loops import Loops
from roboco_common.rpc.client import Clients
from roboco_common.settings import Settings
lazy from roboco_common.service import Backend


class Process:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        company: Company,
        clock: Clock,
        program: Callable[[str], Awaitable[Path]],
    ) -> None:
        self.home = home
        self.settings = settings
        self.company = company
        self.clock = clock
        # Finds a program such as bwrap, and installs it first if need be.
        self.program = program
        self.endpoints = home.read_endpoints().seen_from(settings.addresses)
        self.signer = Signer(home.signing_key_file.read_bytes(), company)
        system_token = self.signer.sign(SYSTEM_CALLER)
        # Calls as the system. A gateway makes its own Clients, to pass on its caller's token.
        self.clients = Clients(self.endpoints.grpc, lambda: system_token, tls=self.endpoints.tls_authority)
        self.authenticate = Authenticator(self.signer, self._live_among)
        self.loops = Loops(clock)
        # Closed when the process stops, while the loops still run and the services still answer.
        self.on_stop = AsyncExitStack()
        # Closed last.
        self.resources = AsyncExitStack()
        # The servers and the bus, once a service has asked for them. Gateways need neither.
        self.backend: Backend | None = None

    async def __aenter__(self) -> Process:
        return self

    async def __aexit__(self, *_: Any) -> None:
        async with self.resources:
            try:
                await self.on_stop.aclose()
            finally:
                await self.loops.close()
                if self.backend:
                    await self.backend.close()
                await self.clients.close()

    async def _live_among(self, token_ids: set[str]) -> set[str]:
        response = await self.clients(IdentityServiceStub).CheckTokens(
            CheckTokensRequest(ids=token_ids), timeout=10
        )
        return set(response.live_ids)
