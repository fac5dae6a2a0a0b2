"""`roboco up`: checks the set-up and prepares the database, then becomes the supervisor in `resident.py`."""

import asyncio
import os
import shutil
import sys
from collections.abc import Sequence

from roboco_bootstrap.children import reserved_port
from roboco_bootstrap.company import load_company
from roboco_bootstrap.database import own_postgres, owning
from roboco_bootstrap.migrate import migrate
from roboco_bootstrap.ports import Ports, endpoints_at, local_host
from roboco_bootstrap.resident import PROCESSES, Plan
from roboco_bootstrap.supervisor import reporting_errors, say
from roboco_common.errors import SetupError
from roboco_common.home import SERVICES, Home
from roboco_common.settings import load_settings


def up(*, agents: bool = True, skip_db: bool = False, spawn: Sequence[str] = ()) -> None:
    if not agents:
        os.environ["ROBOCO_SPAWN_AGENTS"] = "false"
    with reporting_errors():
        asyncio.run(_prepare_and_supervise(Home.locate(), skip_db, spawn))


async def _prepare_and_supervise(home: Home, skip_db: bool, spawn: Sequence[str]) -> None:
    settings = load_settings(home)
    company = load_company(home)
    slugs = [company.member(agent).slug for agent in spawn]
    if not shutil.which("git"):
        raise SetupError("RoboCo needs git, and there is none on the PATH. Install it, then start again.")
    async with owning(home) as lock:
        with Ports(settings) as ports:
            endpoints = endpoints_at(local_host(settings), reserve_ports(ports), home, settings)
            postgres_port = None
            if settings.database_url:
                await migrate(settings.database_url, home, may_change=not skip_db)
            else:
                if not home.signing_key_file.exists():
                    say(f"Setting up a new company in {home.path}")
                postgres_port = ports.enter_context(reserved_port())
                postgres = own_postgres(home, settings, postgres_port)
                async with postgres.running():
                    await migrate(postgres.url, home, may_change=not skip_db)
            home.write_endpoints(endpoints)
            plan = Plan(lock, postgres_port, settings.tls, settings.spawn_agents, slugs)
            # The lock and the ports are kept. The memory of everything imported so far is given back.
            os.set_inheritable(lock, True)
            os.execv(sys.executable, plan.command)


def reserve_ports(ports: Ports) -> dict[str, int]:
    """Each component's port. The services of one process share a gRPC server."""
    groups = [names for names in PROCESSES.values() if set(names) & set(SERVICES)]
    shared = {names: ports.take("grpc_port", number) for number, names in enumerate(groups)}
    grpc = {name: port for names, port in shared.items() for name in names}
    return grpc | {"mcp": ports.take("mcp_port"), "gateway": ports.take("http_port")}
