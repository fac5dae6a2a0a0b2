"""`roboco doctor`: really tries each thing that a company needs, and changes none of its data."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import PIPE, STDOUT
from tempfile import TemporaryDirectory

from roboco.orchestrator.v1.orchestrator_pb2 import GetStatusRequest
from roboco.orchestrator.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from roboco.orchestrator.v1.run_pb2 import HOLD_KIND_LOGIN
from roboco_bootstrap.ceo import as_ceo
from roboco_bootstrap.company import load_company
from roboco_bootstrap.database import is_running, reachable
from roboco_bootstrap.ports import Ports
from roboco_bootstrap.postgres import embedded_postgres
from roboco_bootstrap.programs import program
from roboco_bootstrap.schemas import connected, refuse_newer, revisions_in
from roboco_bootstrap.up import reserve_ports
from roboco_common.bus.kafka import KafkaBus, security_of
from roboco_common.errors import Refused, SetupError
from roboco_common.health import components_down, health_of
from roboco_common.home import SERVICES, Home
from roboco_common.sandbox import Sandbox
from roboco_common.settings import Settings, load_settings
from roboco_orchestrator.claude.command import Credential, find_binary
from roboco_orchestrator.ladder import HOW_TO_LOG_IN
from roboco_project.git.command import require_recent_git

ANSWER_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    # What was found or, if it is not ok, the cause and the fix.
    detail: str


async def examine(home: Home) -> AsyncIterator[Finding]:
    """One failure hides no other, except that nothing can be tried without the settings."""
    doctor = Doctor(home)
    yield (first := await _finding("settings", doctor.read_settings))
    checks = {
        "company": doctor.company,
        "git": doctor.git,
        "sandbox": doctor.sandbox,
        "claude_code": doctor.claude_code,
        "credential": doctor.credential,
        "postgres": doctor.postgres,
        "kafka": doctor.kafka,
        "disk": doctor.disk,
        "services": doctor.services,
    }
    for name, check in checks.items() if first.ok else ():
        yield await _finding(name, check)


async def _finding(name: str, check: Callable[[], Awaitable[str]]) -> Finding:
    try:
        return Finding(name, True, await check())
    except (SetupError, Refused, OSError) as error:
        return Finding(name, False, str(error) or f"It did not answer in {ANSWER_SECONDS} s.")


class Doctor:
    """Each check returns what it found, or raises the cause and the fix."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._running = is_running(home)
        self._sandbox = Sandbox(None, home)

    @cached_property
    def _settings(self) -> Settings:
        return load_settings(self._home)

    async def read_settings(self) -> str:
        return f"{len(self._settings.model_fields_set)} set, for the home {self._home.path}"

    async def company(self) -> str:
        company = load_company(self._home)
        return f"{len(company.agents)} agents in {len(company.cells)} cells"

    async def git(self) -> str:
        await require_recent_git()
        return await self._version(Path("git"))

    async def sandbox(self) -> str:
        if self._settings.sandbox == "none":
            return 'off (sandbox = "none"): what agents write runs with all of your rights'
        sandbox = Sandbox(bwrap := await program("bwrap"), self._home)
        await sandbox.check()
        self._sandbox = sandbox
        return f"{bwrap} confines a program"

    async def claude_code(self) -> str:
        return await self._version(find_binary(self._settings.claude_binary))

    async def credential(self) -> str:
        """Only its presence: to try it would cost a model call."""
        if self._running and self._settings.spawn_agents:
            async with as_ceo(self._home) as clients:
                status = await clients(OrchestratorServiceStub).GetStatus(GetStatusRequest())
            for hold in status.holds:
                if hold.kind == HOLD_KIND_LOGIN:
                    raise SetupError(hold.detail)
            if status.spawns_agents:
                return "the running company has one"
        if not Credential.find(os.environ):
            raise SetupError(f"There is no model credential. {HOW_TO_LOG_IN}")
        return "set in this shell"

    async def postgres(self) -> str:
        async with AsyncExitStack() as stack:
            if self._settings.database_url:
                url = self._settings.database_url
            elif self._home.database_url_file("task").exists():
                url, _ = await stack.enter_async_context(reachable(self._home, self._settings))
            else:
                scratch = Path(stack.enter_context(TemporaryDirectory()))
                url = await stack.enter_async_context(embedded_postgres(scratch))
            admin = await stack.enter_async_context(connected(url))
            refuse_newer(await revisions_in(admin), "The database")
            return f"PostgreSQL {admin.get_server_version().major} answers"

    async def kafka(self) -> str:
        if not (servers := self._settings.kafka):
            in_stack = self._home.kafka_password_file.exists()
            return (
                "the full stack's own, tried with the services"
                if in_stack
                else "not used: events go through Postgres"
            )
        try:
            brokers = await KafkaBus(servers, **security_of(self._settings, self._home)).brokers()
        except Refused as error:
            raise SetupError(
                f"{error}\nCheck the settings kafka, kafka_password and tls, or unset kafka."
            ) from None
        return f"{servers} answers, with {brokers} in its cluster"

    async def disk(self) -> str:
        folder = next(path for path in (self._home.path, *self._home.path.parents) if path.exists())
        if not os.access(folder, os.W_OK):
            raise SetupError(f"You cannot write to {folder}. Set ROBOCO_HOME to a folder of your own.")
        free, least = shutil.disk_usage(folder).free >> 20, self._settings.min_free_disk_mb
        if free < least:
            raise SetupError(
                f"Only {free:,} MB are free in {folder}. Make room: agents need {least:,} MB to start."
            )
        return f"{free:,} MB free"

    async def services(self) -> str:
        if not self._running:
            with Ports(self._settings) as ports:
                reserve_ports(ports)
            return "not running, and their ports are free for `roboco up`"
        async with as_ceo(self._home) as clients:
            down = await components_down(clients, self._home.read_endpoints())
            healths = await health_of(clients, SERVICES)
        causes = dict.fromkeys(down, "It does not serve.")
        causes |= {health.service: health.problem for health in healths if not health.healthy}
        if causes:
            lines = [f"{name}: {cause}" for name, cause in causes.items()]
            raise SetupError(
                "\n".join(
                    [*lines, "They are started again by themselves. If this lasts, read the company's output."]
                )
            )
        return "all serve"

    async def _version(self, binary: Path) -> str:
        """Runs it as an agent's would be run: confined, and with no credential."""
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            readable = [binary] if binary.is_absolute() else []
            process = await asyncio.create_subprocess_exec(
                *self._sandbox.wrap([binary, "--version"], cwd=folder, writable=[folder], readable=readable),
                env=self._sandbox.environment(folder),
                cwd=folder,
                stdout=PIPE,
                stderr=STDOUT,
            )
            try:
                output, _ = await asyncio.wait_for(process.communicate(), ANSWER_SECONDS)
            finally:
                if process.returncode is None:
                    process.kill()
        said = output.decode(errors="replace").strip()[-500:]
        if process.returncode:
            raise SetupError(f"{binary} does not run: {said}\nInstall it again, or name another in the settings.")
        return said
