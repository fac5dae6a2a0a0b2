"""The task service's schema. A task is stored whole, as its message, beside the columns that queries need."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, TSVECTOR

from roboco_common.schema import service_metadata

metadata = service_metadata()

tasks = Table(
    "tasks",
    metadata,
    Column("number", Integer, Identity(), primary_key=True),
    Column("uuid", Uuid, nullable=False, unique=True),
    Column("status", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("team", Text, nullable=False),
    Column("parent", Integer, ForeignKey("tasks.number")),
    Column("assigned_to", Text),
    Column("uses_slot", Boolean, nullable=False),
    # Null once the task has ended, and empty while it waits.
    Column("next_actor", Text),
    # Lower goes first.
    Column("rank", BigInteger, nullable=False),
    Column("allowed_agents", ARRAY(Text)),
    # The unmet dependencies and the blocking task.
    Column("waits_for", ARRAY(Integer)),
    # When the service next has to look at the task by itself.
    Column("due_at", DateTime(timezone=True)),
    Column("words", TSVECTOR, nullable=False),
    # Outside the message, so that no reply to an agent can carry them.
    Column("auditor_notes", Text),
    Column("basic", LargeBinary, nullable=False),
    Column("whole", LargeBinary, nullable=False),
    Index("one_active_task_per_agent", "assigned_to", unique=True, postgresql_where=text("uses_slot")),
    Index(None, "next_actor", "rank", "number", postgresql_where=text("next_actor IS NOT NULL")),
    Index(None, "status", "number"),
    Index(None, "project", "number"),
    Index(None, "team", "number"),
    Index(None, "assigned_to", "number", postgresql_where=text("assigned_to IS NOT NULL")),
    Index(None, "parent", postgresql_where=text("parent IS NOT NULL")),
    Index(None, "due_at", postgresql_where=text("due_at IS NOT NULL")),
    Index(None, "waits_for", postgresql_using="gin", postgresql_where=text("waits_for IS NOT NULL")),
    Index(None, "words", postgresql_using="gin"),
)

history = Table(
    "history",
    metadata,
    Column("task", Integer, primary_key=True, autoincrement=False),
    # The task's version after this change.
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("entry", LargeBinary, nullable=False),
)
