"""Settings of the stack itself: where it stores, listens and sandboxes."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, Field, SecretStr, field_validator

from roboco_common.company import Snake


class CoreSettings(BaseModel):
    database_url: str | None = Field(None, description="An admin URL of your own Postgres. Unset: embedded.")
    database_pool: int = Field(4, ge=1, description="The most pooled connections of each service.")
    kafka: str | None = Field(None, description="Kafka bootstrap servers. Unset: events go through Postgres.")
    kafka_user: str = Field("roboco", description="The SASL user, if there is a password.")
    kafka_password: SecretStr | None = Field(None, description="Unset: the full stack's own, or else no login.")
    kafka_mechanism: Literal["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"] = Field(
        "SCRAM-SHA-256", description="The SASL mechanism."
    )
    tls: bool = Field(False, description="Encrypts gRPC, Kafka and RoboCo's own Postgres.")
    addresses: dict[str, str] = Field(
        {}, description="Set by the compose file: where one container finds the others."
    )
    host: str = Field("127.0.0.1", description="The address that servers bind.")
    http_port: int = Field(7420, ge=0, le=65535, description="The dashboard. 0 picks a free port.")
    public_url: str | None = Field(
        None,
        pattern=r"^(?i:https?)://[^/\s@?#]+/?$",
        description="The dashboard's address behind a proxy or tunnel, such as https://roboco.example.org.",
    )
    mcp_port: int = Field(7421, ge=0, le=65535, description="The MCP gateway. 0 picks a free port.")
    grpc_port: int = Field(7422, ge=0, le=65535, description="The first gRPC port. 0 picks free ports.")
    calls_per_minute: int = Field(1200, ge=0, description="For each agent. 0 lifts the limit.")
    sandbox: Annotated[Literal["bubblewrap", "none"], Snake] = Field(
        "bubblewrap", description="`none` runs the code that agents write with all of your rights."
    )

    @field_validator("database_url")
    @classmethod
    def _names_a_database(cls, url: str | None) -> str | None:
        """Takes the schemes that hosts and SQLAlchemy write too."""
        if not url:
            return None
        if not (match := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?(://[^/?#]*/[^/?#]+(?:\?.*)?)", url, re.I)):
            raise ValueError(
                "write it as postgresql://USER:PASSWORD@HOST:5432/DATABASE, with any / ? # percent-encoded"
            )
        return f"postgresql{match[1]}"
