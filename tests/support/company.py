"""A company inside the test's own process, on real Postgres and gRPC, with a clock that tests can advance."""

import asyncio
import inspect
import shutil
import time
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass

import asyncpg
import pytest
from google.protobuf import descriptor_pool
from google.protobuf.message_factory import GetMessageClass

from roboco_bootstrap.children import reserved_port
from roboco_bootstrap.host import hosting
from roboco_bootstrap.migrate import migrate
from roboco_bootstrap.schemas import PACKAGES
from roboco_common.clock import Clock
from roboco_common.errors import Refused
from roboco_common.home import SERVICES, Endpoints, Home
from roboco_common.identity import SYSTEM_CALLER
from roboco_common.rpc.catalog import METHODS, call_of
from roboco_common.rpc.client import Clients
from roboco_common.settings import Settings
from tests.support.connections import Keeper

# Only a failing test waits this long, so it allows for a slow and busy machine.
PATIENCE = 240


async def eventually(condition, seconds=PATIENCE):
    """Polls a function, plain or async, until it returns something true, and returns that."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"Not true after {seconds} s: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(pause := min(pause * 1.5, 0.25))


@contextmanager
def refused(reason):
    """`with refused("WRONG_ROLE") as refusal:` and then `refusal.value.missing`."""
    with pytest.raises(Refused) as refusal:
        yield refusal
    assert refusal.value.reason == reason, f"{refusal.value.reason}: {refusal.value}"


@dataclass
class Storage:
    """A migrated database that one test after another empties and uses."""

    admin_url: str
    home: Home
    pool: asyncpg.Pool
    keeper: Keeper

    @classmethod
    @asynccontextmanager
    async def created(cls, admin_url, folder):
        await migrate(admin_url, Home(folder))
        async with asyncpg.create_pool(admin_url, min_size=1) as pool:
            with closing(Keeper()) as keeper:
                yield cls(admin_url, Home(folder), pool, keeper)

    async def sql(self, query, *arguments):
        return await self.pool.fetch(query, *arguments)

    async def empty(self):
        await self.sql(
            f"""DO $$ DECLARE item record; BEGIN
                SET LOCAL session_replication_role = replica;
                FOR item IN SELECT oid::regclass AS name, relkind FROM pg_class
                    WHERE relnamespace::regnamespace::text = ANY(ARRAY{list(PACKAGES)})
                    AND relkind IN ('r', 'S') AND relname <> 'alembic_version'
                LOOP
                    IF item.relkind = 'r' THEN EXECUTE format('DELETE FROM %s', item.name);
                    ELSE PERFORM setval(item.name, 1, false); END IF;
                END LOOP;
            END $$"""
        )


class Person:
    """Calls any RPC by its name: `await company.ceo.GetTask(task_id="TASK-1")`."""

    def __init__(self, endpoints, token, **options):
        self.token = token
        self.clients = Clients(endpoints.grpc, lambda: token, tls=endpoints.tls_authority, **options)

    def __getattr__(self, name):
        if name not in METHODS:
            raise AttributeError(name)
        method = METHODS[name]
        call = call_of(self.clients, method)
        return lambda **fields: call(GetMessageClass(method.input_type)(**fields))


class RunningCompany:
    def __init__(self, storage, home, components, settings):
        self.home = home
        self.sql = storage.sql
        self.keeper = storage.keeper
        self.clock = Clock()
        self.endpoints = home.read_endpoints()
        self.settings = settings
        self._components = components
        self._people = {}
        self._running = AsyncExitStack()

    async def start(self):
        started = hosting(self._components, self.home, self.settings, self.clock)
        with self.keeper.lending():
            self.process = await self._running.enter_async_context(started)
        await eventually(self.home.ceo_token_file.exists)
        self.system = self.holder_of(self.process.signer.sign(SYSTEM_CALLER))

    async def stop(self):
        await self._running.aclose()
        for person in self._people.values():
            await person.clients.close()
        self._people.clear()

    async def restart(self):
        await self.stop()
        await self.start()

    @property
    def ceo(self):
        return self.holder_of(self.home.ceo_token_file.read_text())

    def holder_of(self, token):
        if token not in self._people:
            self._people[token] = Person(self.endpoints, token)
        return self._people[token]

    async def agent(self, slug):
        """A person who works as this agent."""
        return self.holder_of((await self.ceo.IssueToken(agent=slug, days=365)).secret)

    def service(self, name):
        return self.process.backend.services[name]

    async def emit(self, service, payload, **envelope):
        """Publishes an event through a service's outbox, as if that service had."""
        async with self.service(service).db.transaction() as tx:
            tx.emit(payload, **envelope)

    async def events(self, kind=None):
        """All events so far on the embedded bus, as (envelope, payload). With `kind`, those of one message type."""
        pending = " UNION ALL ".join(f"SELECT FROM {name}.outbox" for name in self.process.backend.services)

        async def relayed():
            return not await self.sql(pending)

        await eventually(relayed)
        pool = descriptor_pool.Default()
        envelope = GetMessageClass(pool.FindMessageTypeByName("roboco.events.v1.Event"))
        events = [
            envelope.FromString(row["value"])
            for row in await self.sql("SELECT value FROM bus.log ORDER BY position")
        ]
        return [
            (
                event,
                GetMessageClass(pool.FindMessageTypeByName(event.payload.TypeName())).FromString(
                    event.payload.value
                ),
            )
            for event in {event.id: event for event in events}.values()
            if kind is None or event.payload.Is(kind.DESCRIPTOR)
        ]


@asynccontextmanager
async def running_company(storage, folder, components=(), company_toml=None, **settings):
    """The orchestrator always runs, since it checks tokens. It spawns nothing unless `spawn_agents` is given."""
    await storage.empty()
    home = Home(folder / "home")
    shutil.copytree(storage.home.secrets, home.secrets)
    if company_toml:
        home.company_file.write_text(company_toml)
    with ExitStack() as ports:
        grpc, mcp, http = (f"127.0.0.1:{ports.enter_context(reserved_port())}" for _ in range(3))
        home.write_endpoints(Endpoints(dict.fromkeys(SERVICES, grpc), f"http://{mcp}/mcp", f"http://{http}"))
        names = list(dict.fromkeys(["orchestrator", *(components or (*SERVICES, "mcp"))]))
        company = RunningCompany(storage, home, names, Settings(**{"spawn_agents": False} | settings))
        try:
            await company.start()
            yield company
        finally:
            await company.stop()
