"""The tables that every service has in its own schema."""

from sqlalchemy import BigInteger, Column, DateTime, Identity, LargeBinary, MetaData, Table, Text, Uuid

NAMING = {
    "pk": "%(table_name)s_pkey",
    "ix": "%(table_name)s_%(column_0_N_name)s_idx",
    "uq": "%(table_name)s_%(column_0_N_name)s_key",
    "fk": "%(table_name)s_%(column_0_N_name)s_fkey",
}

# No table names its schema: a service's role has only its own on the search path.
shared = MetaData(naming_convention=NAMING)

outbox = Table(
    "outbox",
    shared,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("key", Text, nullable=False),
    Column("event", LargeBinary, nullable=False),
)

seen_events = Table(
    "seen_events",
    shared,
    Column("id", Uuid, primary_key=True),
    Column("seen_at", DateTime(timezone=True), nullable=False, index=True),
)

parked_events = Table(
    "parked_events",
    shared,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("event", LargeBinary, nullable=False),
    Column("error", Text, nullable=False),
    Column("parked_at", DateTime(timezone=True), nullable=False),
)

answers = Table(
    "answers",
    shared,
    Column("request_key", Text, primary_key=True),
    Column("response", LargeBinary, nullable=False),
    Column("answered_at", DateTime(timezone=True), nullable=False, index=True),
)


def service_metadata() -> MetaData:
    """What a service's `tables.py` starts from."""
    metadata = MetaData(naming_convention=NAMING)
    for table in shared.tables.values():
        table.to_metadata(metadata)
    return metadata
