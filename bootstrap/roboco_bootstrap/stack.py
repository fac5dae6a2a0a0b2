"""`make stack`: the compose file's commands and settings, as plain processes on this machine."""

import asyncio
import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from subprocess import PIPE
from typing import Any

from roboco_bootstrap.children import child
from roboco_bootstrap.database import owning
from roboco_bootstrap.ports import Ports, port_of
from roboco_bootstrap.programs import program
from roboco_bootstrap.resident import announce, environment_for
from roboco_bootstrap.supervisor import Supervisor, reporting_errors, say, supervise
from roboco_common.errors import SetupError
from roboco_common.home import SERVICES, Home
from roboco_common.settings import load_settings

# Such a service has no part without Docker: the trace backend's image, and the step that hands over the home.
DOCKER_ONLY = "roboco.docker-only"
TRACING = ("OTEL_", "ROBOCO_TRACE_URL")
HTTP_SETTINGS = {"gateway": "http_port", "mcp": "mcp_port"}

type Services = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Container:
    command: list[str]
    environment: dict[str, str]
    needs: set[str]
    runs_once: bool


async def read_compose(files: Sequence[str | Path], environ: Mapping[str, str] = os.environ) -> Services:
    """The services as Compose itself understands them."""
    options = [f"--file={file}" for file in files]
    compose = await asyncio.create_subprocess_exec(
        await program("docker-compose"), *options, "config", "--format=json", env=environ, stdout=PIPE, stderr=PIPE
    )
    config, complaint = await compose.communicate()
    if compose.returncode:
        raise SetupError(f"Compose refuses {', '.join(map(str, files))}: {complaint.decode()}")
    # It prints a file that it could read again, in which each $ is doubled.
    return dict(json.loads(config.replace(b"$$", b"$"))["services"])


def without_docker(services: Services, home: Home, ports: Mapping[str, int]) -> dict[str, Container]:
    """A name becomes a loopback address, one for each replica, and a volume becomes a folder in the home."""
    services = {
        name: service for name, service in services.items() if DOCKER_ONLY not in service.get("labels", {})
    }
    replicas: dict[str, list[str]] = {}
    hosts = {}
    for name, service in sorted(services.items()):
        [role] = (service["networks"]["default"] or {}).get("aliases", [name])
        hosts[name] = f"127.0.0.{len(replicas.setdefault(role, [])) + 1}"
        replicas[role].append(hosts[name])

    def local(match: re.Match[str]) -> str:
        found = [f"{host}:{ports[match[1]]}" for host in replicas[match[1]]]
        return f"ipv4:{','.join(found)}" if match[1] in SERVICES and len(found) > 1 else found[0]

    def container(name: str, service: Mapping[str, Any]) -> Container:
        words = {"python": sys.executable} | {
            volume["target"]: str(home.path / "volumes" / volume["source"])
            for volume in service["volumes"]
            if volume["type"] == "volume"
        }
        given = {
            key: re.sub(rf"\b({'|'.join(ports)}):\d+", local, value) if key != "ROBOCO_HOME" else str(home.path)
            for key, value in service["environment"].items()
            if value is not None and not key.startswith(TRACING)
        }
        return Container(
            command=[words.get(word, word) for word in service["command"]],
            environment=environment_for(service["command"]) | given | {"ROBOCO_HOST": hosts[name]},
            needs=service.get("depends_on", {}).keys() & services.keys(),
            runs_once=service["restart"] == "no",
        )

    return {name: container(name, service) for name, service in services.items()}


async def run_stack(files: Sequence[str], supervisor: Supervisor) -> None:
    services = await read_compose(files)
    given = services["bootstrap"]["environment"]
    home = Home(Path(given["ROBOCO_HOME"]).expanduser().resolve())
    settings = load_settings(home)
    async with owning(home):
        say(f"Starting the full stack. For the `roboco` command: export ROBOCO_HOME={shlex.quote(str(home.path))}")
    async with AsyncExitStack() as stack:
        reserved = stack.enter_context(Ports(settings))
        written = {name: port_of(address) for name, address in json.loads(given["ROBOCO_ADDRESSES"]).items()}
        ports = {name: reserved.take(setting) for name, setting in HTTP_SETTINGS.items()}
        others = sorted(written.keys() - ports.keys(), key=written.__getitem__)
        ports |= {name: reserved.take("grpc_port", number) for number, name in enumerate(others)}
        containers = without_docker(services, home, ports)

        stack.callback(home.endpoints_file.unlink, missing_ok=True)
        order = TopologicalSorter({name: container.needs for name, container in containers.items()})
        order.prepare()
        while stage := order.get_ready():
            await _start({name: containers[name] for name in stage}, supervisor, stack)
            order.done(*stage)
        await announce(home, supervisor, settings.spawn_agents)
        await asyncio.Event().wait()


async def _start(stage: Mapping[str, Container], supervisor: Supervisor, stack: AsyncExitStack) -> None:
    servers = {}
    for name, container in stage.items():
        if container.runs_once:
            async with child(container.command, env=container.environment) as process:
                if await process.wait():
                    raise SetupError(f"{name} failed, for the reason above.")
        else:
            servers[name] = supervisor.reporting(container.command, container.environment)
    await stack.enter_async_context(supervisor.keeping(servers))
    await supervisor.until_reported(len(servers))


if __name__ == "__main__":
    with reporting_errors():
        asyncio.run(supervise(partial(run_stack, sys.argv[1:])))
