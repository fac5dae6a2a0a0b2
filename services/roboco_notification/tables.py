"""The notification service's schema."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    ForeignKey,
    Identity,
    Index,
    Integer,
    SmallInteger,
    Table,
    Text,
    text,
)

from roboco_common.schema import service_metadata

metadata = service_metadata()

notifications = Table(
    "notifications",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("type", SmallInteger, nullable=False),
    Column("urgency", SmallInteger, nullable=False),
    Column("sender", Text, nullable=False),
    Column("recipient", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("task_id", Text, nullable=False),
    Column("reference", Text, nullable=False),
    Column("status", SmallInteger, nullable=False),
    Column("requires_ack", Boolean, nullable=False),
    Column("is_turn", Boolean, nullable=False),
    Column("decision", SmallInteger, nullable=False),
    Column("response", Text, nullable=False),
    # Held for as long as the condition lasts, acknowledged or not, so that nobody is told of it twice.
    Column("key", Text),
    # For a workflow notice: where its task stood. The notice closes when the task stands elsewhere.
    Column("stage", Text),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("ended_at", DateTime(timezone=True), index=True),
    Index(None, "key", "recipient", unique=True, postgresql_where=text("key IS NOT NULL")),
    Index("notifications_open_idx", "recipient", "id", postgresql_where=text("ended_at IS NULL")),
    Index(None, "recipient", "id"),
    Index(None, "sender", "id"),
    Index(None, "task_id", "id"),
)

# The newest version of each task that has been seen. A parked event that is replayed late is older.
task_versions = Table(
    "task_versions",
    metadata,
    Column("task_id", Text, primary_key=True),
    Column("version", Integer, nullable=False),
)

# Inbox items that the webhook has not yet accepted.
deliveries = Table(
    "deliveries",
    metadata,
    Column("notification_id", ForeignKey(notifications.c.id, ondelete="CASCADE"), primary_key=True),
    Column("attempts", Integer, nullable=False),
    Column("due_at", DateTime(timezone=True), nullable=False, index=True),
)
