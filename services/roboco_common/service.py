"""The parts that every service has: its schema, its outbox, its consumer and its gRPC server."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from functools import partial

from google.protobuf.descriptor import FileDescriptor
from sqlalchemy import delete, select

from roboco.admin.v1 import admin_pb2
from roboco.task.v1.task_service_pb2 import ResolveTaskRequest
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_common.admin import Admin
from roboco_common.bus import RETENTION_DAYS, Bus, topic_of
from roboco_common.consumer import Consumer
from roboco_common.database import Database
from roboco_common.errors import Unavailable
from roboco_common.loops import STALL_SECONDS, Loop
from roboco_common.outbox import relay
from roboco_common.process import Process
from roboco_common.rpc.contract import Cleaner
from roboco_common.rpc.interceptor import Interceptor
from roboco_common.rpc.ratelimit import RateLimit
from roboco_common.rpc.server import Server
from roboco_common.schema import answers, outbox, seen_events
lazy from roboco_common.bus.kafka import KafkaBus, security_of
lazy from roboco_common.bus.postgres import PostgresBus

ANSWERS_KEPT = timedelta(days=1)
SEEN_EVENTS_KEPT = timedelta(days=RETENTION_DAYS * 4)


def open_bus(process: Process) -> Bus:
    if process.settings.kafka:
        return KafkaBus(process.settings.kafka, **security_of(process.settings, process.home))
    return PostgresBus(process.home.database_url("bus"))


class Backend:
    """What the services of one process share."""

    def __init__(self, process: Process) -> None:
        self.bus = open_bus(process)
        self.rate = RateLimit(process.settings.calls_per_minute)
        self.servers: dict[str, Server] = {}
        self.services: dict[str, Service] = {}

    async def start(self) -> None:
        for server in self.servers.values():
            await server.start()

    async def close(self) -> None:
        for server in self.servers.values():
            await server.stop()
        await self.bus.close()


class Service:
    def __init__(self, process: Process, name: str) -> None:
        self.process = process
        self.name = name
        backend = process.backend = process.backend or Backend(process)
        backend.services[name] = self
        self.bus = backend.bus
        self.db = Database(process.home.database_url(name), process.settings.database_pool, process.clock)
        process.resources.push_async_callback(self.db.close)
        self.consumer = Consumer(self.db, name)
        self.topics: list[str] = []

        address = f"{process.settings.host}:{process.endpoints.grpc[name].rpartition(':')[2]}"
        cleaner = Cleaner(process.company, self._resolve_uuid)
        self._interceptor = Interceptor(self.db, process.authenticate, cleaner, backend.rate)
        if address not in backend.servers:
            tls = process.home.tls_server_file if process.endpoints.tls_authority else None
            backend.servers[address] = Server(address, process.authenticate, tls)
            admin = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
            backend.servers[address].add(admin, self._interceptor, Admin(backend.services))
        self._server = backend.servers[address]
        self._server.health.checks[name] = self.is_well

        self.loops = [
            process.loops.keep_running(f"{name}.outbox", partial(relay, self.db, self.bus, topic_of(name)))
        ]
        self.db.on_events = self.loops[0].wake
        self.every("housekeeping", 3600, self._forget_old_rows)

    def serve(self, proto: FileDescriptor, *parts: object) -> None:
        """Serves the file's RPCs. `ClaimTask` goes to the part with `async def claim_task(request, caller)`."""
        for service in proto.services_by_name.values():
            self._server.add(service, self._interceptor, *parts)
            self._server.health.checks[service.full_name] = self.is_well

    def subscribe(self, *services: str) -> None:
        """Feeds these services' events to `self.consumer`. Call it once, after the handlers are registered."""
        self.topics = [topic_of(service) for service in services]

        async def consume(loop: Loop) -> None:
            async def handle(records: Sequence[bytes]) -> None:
                await self.consumer.handle(records)
                loop.worked()

            await self.bus.consume(topic_of(self.name), self.topics, handle)

        self.loops.append(self.process.loops.keep_running(f"{self.name}.consumer", consume))

    def every(
        self, name: str, seconds: float, step: Callable[[], Awaitable[float | None]], stall: float = STALL_SECONDS
    ) -> Loop:
        """See `Loops.every`. The loop counts towards this service's health."""
        self.loops.append(self.process.loops.every(f"{self.name}.{name}", seconds, step, stall))
        return self.loops[-1]

    async def is_well(self) -> bool:
        try:
            await self.db.row(select(outbox.c.id).limit(1))
        except Unavailable:
            return False
        return all(loop.healthy for loop in self.loops)

    async def _resolve_uuid(self, uuid: str) -> str:
        return (await self.process.clients(TaskServiceStub).ResolveTask(ResolveTaskRequest(uuid=uuid))).task_id

    async def _forget_old_rows(self) -> None:
        now = self.process.clock.now()
        await self.db.execute(delete(answers).where(answers.c.answered_at < now - ANSWERS_KEPT))
        await self.db.execute(delete(seen_events).where(seen_events.c.seen_at < now - SEEN_EVENTS_KEPT))
