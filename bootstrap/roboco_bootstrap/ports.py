"""The ports that the settings ask for."""

from collections.abc import Mapping
from contextlib import ExitStack

from roboco_bootstrap.children import reserved_port
from roboco_bootstrap.database import tls_files
from roboco_common.errors import SetupError
from roboco_common.home import SERVICES, Endpoints, Home
from roboco_common.settings import Settings


class Ports(ExitStack):
    """Keeps each port that it has given out until it is closed."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._taken: set[int] = set()

    def take(self, setting: str, offset: int = 0) -> int:
        first = getattr(self._settings, setting)
        wanted = first and first + offset
        if wanted in self._taken or wanted > 65535:
            raise SetupError(
                f"{setting} needs port {wanted}, which it cannot have. Set it to another number, or 0."
            )
        port = self.enter_context(reserved_port(wanted, host=self._settings.host, setting=setting))
        self._taken.add(port)
        return port


def endpoints_at(host: str, ports: Mapping[str, int], home: Home, settings: Settings) -> Endpoints:
    tls = tls_files(home, settings)
    return Endpoints(
        grpc={service: f"{host}:{ports[service]}" for service in SERVICES},
        mcp_url=f"http://{host}:{ports['mcp']}/mcp",
        dashboard_url=f"http://{host}:{ports['gateway']}",
        tls_authority=str(tls[1]) if tls else None,
    )


def local_host(settings: Settings) -> str:
    """Where this machine reaches a server that has bound the `host` setting."""
    return "127.0.0.1" if settings.host == "0.0.0.0" else settings.host


def port_of(address: str) -> int:
    return int(address.rpartition(":")[2])
