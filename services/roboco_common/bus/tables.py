"""The schema of the embedded bus."""

from sqlalchemy import BigInteger, Column, DateTime, LargeBinary, MetaData, Table, Text, func

from roboco_common.schema import NAMING

metadata = MetaData(naming_convention=NAMING)

# One row. Its lock is held until commit, so positions become visible in order and a reader's cursor skips nothing.
head = Table(
    "head",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("position", BigInteger, nullable=False),
)

log = Table(
    "log",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("topic", Text, nullable=False),
    Column("value", LargeBinary, nullable=False),
    Column("published_at", DateTime(timezone=True), nullable=False, server_default=func.now()),
)

offsets = Table(
    "offsets",
    metadata,
    Column("consumer_group", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
)
