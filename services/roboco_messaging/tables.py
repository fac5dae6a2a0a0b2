"""The messaging service's schema. Channels and their members are in `company.toml`, not here."""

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
from sqlalchemy.dialects.postgresql import ARRAY

from roboco_common.current_tasks import CurrentTasks
from roboco_common.schema import service_metadata
from roboco_common.textsearch import words_column

metadata = service_metadata()

welcomed = Table("welcomed", metadata, Column("channel", Text, primary_key=True))

# The groups besides "general". A group's roles never change, so its sessions and messages carry a copy.
groups = Table(
    "groups",
    metadata,
    Column("channel", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("roles", ARRAY(Text), nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("channel", Text, nullable=False),
    Column("group_name", Text, nullable=False),
    # Empty: every member of the channel.
    Column("roles", ARRAY(Text), nullable=False),
    Column("message_count", Integer, nullable=False),
    Column("content_length", Integer, nullable=False),
    Column("started_at", DateTime(timezone=True), nullable=False),
    Column("last_activity_at", DateTime(timezone=True), nullable=False),
    # Null while the session is open.
    Column("end_reason", SmallInteger),
    Index("one_open_session", "channel", "group_name", unique=True, postgresql_where=text("end_reason IS NULL")),
    Index(None, "channel", "id"),
)

messages = Table(
    "messages",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("channel", Text, nullable=False),
    Column("group_name", Text, nullable=False),
    Column("roles", ARRAY(Text), nullable=False),
    Column("session_id", BigInteger, nullable=False),
    Column("sender", Text, nullable=False),
    Column("type", SmallInteger, nullable=False),
    Column("content", Text, nullable=False),
    Column("task_id", Text),
    Column("reply_to", BigInteger),
    Column("mentions", ARRAY(Text), nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("edited_at", DateTime(timezone=True)),
    *words_column("messages", "to_tsvector('english', content)"),
    Index(None, "channel", "id"),
    Index(None, "session_id", "id"),
    Index(None, "task_id", "id", postgresql_where=text("task_id IS NOT NULL")),
    Index(None, "reply_to", "id", postgresql_where=text("reply_to IS NOT NULL")),
)

edits = Table(
    "edits",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("message_id", ForeignKey(messages.c.id), nullable=False, index=True),
    Column("content", Text, nullable=False),
    Column("replaced_at", DateTime(timezone=True), nullable=False),
)

# Whom each message has woken. An edit that takes a mention out and puts it back finds the row, and wakes nobody.
wake_ups = Table(
    "wake_ups",
    metadata,
    Column("message_id", ForeignKey(messages.c.id), primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("unread", Boolean, nullable=False),
    Index(None, "agent", "message_id", postgresql_where=text("unread")),
)

# The chain of wake-ups that last reached each agent.
chains = Table(
    "chains",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("chain_id", BigInteger, nullable=False),
    Column("length", Integer, nullable=False),
    Column("woken_at", DateTime(timezone=True), nullable=False),
)

# The last message that an agent's catch-up has covered, for each channel and each task.
read_marks = Table(
    "read_marks",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("message_id", BigInteger, nullable=False),
)

current_tasks = CurrentTasks(metadata)
