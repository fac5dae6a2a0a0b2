"""What the compose file runs besides `host.py`: Postgres, Kafka, the bootstrap step and the health checks."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from roboco_bootstrap.children import Process, last_words, locked, reserved_port
from roboco_bootstrap.company import load_company
from roboco_bootstrap.database import own_postgres, owning, running_url, tls_files
from roboco_bootstrap.kafka import Kafka, install_kafka
from roboco_bootstrap.migrate import migrate
from roboco_bootstrap.ports import endpoints_at, local_host, port_of
from roboco_bootstrap.postgres import password_of
from roboco_bootstrap.programs import program
from roboco_bootstrap.schemas import connected
from roboco_bootstrap.supervisor import report_ready, reporting_errors, supervise
from roboco_common.errors import SetupError
from roboco_common.home import SERVICES, Home, write_private
from roboco_common.settings import Settings, load_settings
lazy from roboco_common.health import listens, serves
lazy from roboco_common.rpc.client import Clients


async def install(home: Home, settings: Settings) -> None:
    """Downloads the servers while the image is built."""
    await program("postgres")
    await install_kafka()


async def postgres(home: Home, settings: Settings, volume: str) -> None:
    async with owning(home, patience=10):
        await _certificates(home, settings)
        server = own_postgres(home, settings, port_of(settings.addresses["postgres"]), Path(volume))
        async with server.running() as process:
            await _until_it_ends(process, Path(volume) / "postgres.log")


async def kafka(home: Home, settings: Settings, volume: str) -> None:
    name, _, port = settings.addresses["kafka"].rpartition(":")
    write_private(home.kafka_password_file, password := password_of(Path(volume)))
    tls = await _certificates(home, settings)
    with reserved_port() as controller_port:
        node = Kafka(Path(volume), int(port), controller_port, settings.host, name, password, tls)
        async with node.running() as process:
            await _until_it_ends(process, Path(volume) / "kafka.log")


async def bootstrap(home: Home, settings: Settings) -> None:
    """Each port is published on the host's loopback under its own number, so the host's `roboco` can find it."""
    load_company(home)
    await migrate(running_url(home, settings), home)
    ports = {name: port_of(address) for name, address in settings.addresses.items()}
    home.write_endpoints(endpoints_at("127.0.0.1", ports, home, settings))


async def check(home: Home, settings: Settings, name: str) -> None:
    """Fails unless this container's own server is well."""
    address = f"{local_host(settings)}:{port_of(settings.addresses[name])}"
    if name == "postgres":
        async with connected(running_url(home, settings)):
            return
    if name in SERVICES:
        clients = Clients({name: address}, str, tls=home.read_endpoints().tls_authority)
        well = await serves(clients, name)
        await clients.close()
    else:
        well = await listens(f"//{address}")
    if not well:
        raise SetupError(f"{name} does not serve at {address}.")


async def _certificates(home: Home, settings: Settings) -> tuple[Path, Path] | None:
    # Postgres and Kafka start together, and must end up with the same ones.
    async with locked(home.path / "certificates.lock"):
        return tls_files(home, settings)


async def _until_it_ends(process: Process, log: Path) -> None:
    report_ready()
    await process.wait()
    raise SetupError(f"The server ended by itself. The end of {log}:\n{last_words(log)}")


COMMANDS: dict[str, Callable[..., Awaitable[None]]] = {
    command.__name__: command for command in (install, postgres, kafka, bootstrap, check)
}


async def _run(command: str, *arguments: str) -> None:
    home = Home.locate()
    await COMMANDS[command](home, load_settings(home), *arguments)


if __name__ == "__main__":
    with reporting_errors():
        asyncio.run(supervise(lambda _: _run(*sys.argv[1:])))
