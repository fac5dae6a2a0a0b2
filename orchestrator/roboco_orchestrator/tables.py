"""The orchestrator's schema."""

from sqlalchemy import BigInteger, Column, DateTime, Identity, Table, Text

from roboco_common.schema import service_metadata

metadata = service_metadata()

roster = Table(
    "roster",
    metadata,
    Column("slug", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("cell", Text),
)

# A token is live while it has a row that has not expired.
tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("position", BigInteger, Identity(), nullable=False),
    Column("agent", Text, nullable=False),
    # Null for a person's token.
    Column("run_id", Text, index=True),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("expires_at", DateTime(timezone=True), nullable=False),
    Column("last_used_at", DateTime(timezone=True)),
)
