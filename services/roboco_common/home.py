"""Where a company keeps its files. Every command imports this, so it stays light."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from roboco_common.errors import SetupError

SERVICES = ("task", "project", "journal", "notification", "messaging", "audit", "orchestrator")
# Above 0, because a write that fails gives back what it had taken.
FULL_MB = 16


@dataclass(frozen=True)
class Endpoints:
    """Where a running company listens."""

    grpc: dict[str, str]
    mcp_url: str
    dashboard_url: str
    # The file of the certificate that gRPC clients must trust, if the services speak TLS.
    tls_authority: str | None = None

    def seen_from(self, addresses: Mapping[str, str]) -> Endpoints:
        """For a container, which finds its neighbours by name and not at the host's ports."""
        grpc = {name: addresses.get(name, address) for name, address in self.grpc.items()}
        mcp_url = f"http://{addresses['mcp']}/mcp" if "mcp" in addresses else self.mcp_url
        return replace(self, grpc=grpc, mcp_url=mcp_url)


@dataclass(frozen=True)
class Home:
    """One company's state. No part of it is visible in a sandbox unless it is bound there by name."""

    path: Path

    @classmethod
    def locate(cls) -> Home:
        chosen = os.environ.get("ROBOCO_HOME", "").strip()
        return cls(Path(chosen).expanduser().resolve() if chosen else user_data_path("roboco"))

    @property
    def settings_file(self) -> Path:
        return self.path / "roboco.toml"

    @property
    def company_file(self) -> Path:
        return self.path / "company.toml"

    @property
    def endpoints_file(self) -> Path:
        return self.path / "endpoints.json"

    @property
    def secrets(self) -> Path:
        return self.path / "secrets"

    @property
    def ceo_token_file(self) -> Path:
        """The token that the `roboco` command uses. The orchestrator keeps it valid."""
        return self.secrets / "ceo.token"

    @property
    def signing_key_file(self) -> Path:
        return self.secrets / "signing.key"

    @property
    def kafka_password_file(self) -> Path:
        return self.secrets / "kafka.password"

    @property
    def tls_authority_file(self) -> Path:
        return self.secrets / "tls" / "authority.pem"

    @property
    def tls_server_file(self) -> Path:
        """The servers' private key, then their certificate."""
        return self.secrets / "tls" / "server.pem"

    @property
    def lock_file(self) -> Path:
        """Held by whatever runs the company."""
        return self.path / "lock"

    @property
    def free_mb(self) -> int:
        disk = os.statvfs(self.path)
        return disk.f_bavail * disk.f_frsize >> 20

    @property
    def is_full(self) -> bool:
        """Whether anything that writes may fail through no fault of its own."""
        return self.free_mb < FULL_MB

    def database_url_file(self, schema: str) -> Path:
        return self.secrets / f"{schema}.database"

    def database_url(self, schema: str) -> str:
        """How the role that owns this schema connects."""
        return self.database_url_file(schema).read_text(encoding="utf-8")

    def write_endpoints(self, endpoints: Endpoints) -> None:
        write_private(self.endpoints_file, json.dumps(asdict(endpoints)))

    def read_endpoints(self) -> Endpoints:
        try:
            return Endpoints(**json.loads(self.endpoints_file.read_bytes()))
        except FileNotFoundError:
            raise SetupError(f"No company is running in {self.path}. Start it with `roboco up`.") from None


def cache_folder() -> Path:
    """Downloads, which all homes share."""
    return user_cache_path("roboco")


def write_private(path: Path, text: str) -> None:
    """Replaces a file in one step, durably, readable by its owner alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
