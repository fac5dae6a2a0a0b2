"""The audit service's schema."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Identity,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY

from roboco_common.schema import service_metadata

metadata = service_metadata()

Time = DateTime(timezone=True)

# The migration adds a trigger that refuses UPDATE, DELETE and TRUNCATE.
trail = Table(
    "trail",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("time", Time, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("task_id", Text),
    Column("run_id", Text),
    Column("event", LargeBinary, nullable=False),
    Column("seal", LargeBinary, nullable=False),
    Index(None, "kind", "position"),
    Index(None, "actor", "position"),
    Index(None, "task_id", "position", postgresql_where=text("task_id IS NOT NULL")),
    Index(None, "run_id", "position", postgresql_where=text("run_id IS NOT NULL")),
    Index("trail_refusals_idx", "actor", "time", postgresql_where=text("kind = 'CallRefused'")),
)

# One row. Its lock is held until commit, so positions become visible in order, and rules see one batch at a time.
trail_head = Table(
    "trail_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("position", BigInteger, nullable=False),
    Column("link", LargeBinary, nullable=False),
)

flags = Table(
    "flags",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("rule", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("severity", Integer, nullable=False),
    Column("category", Integer, nullable=False),
    Column("description", Text, nullable=False),
    Column("evidence", ARRAY(Text), nullable=False),
    Column("task_id", Text, nullable=False, index=True),
    Column("agent", Text, nullable=False, index=True),
    Column("status", Integer, nullable=False),
    Column("is_open", Boolean, nullable=False),
    Column("occurrences", Integer, nullable=False),
    Column("ceo_action", Integer, nullable=False),
    Column("ceo_note", Text, nullable=False),
    # Whether the flag should be in the CEO's inbox, and whether it is.
    Column("for_inbox", Boolean, nullable=False),
    Column("in_inbox", Boolean, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("updated_at", Time, nullable=False),
    Index("one_open_flag", "rule", "subject", unique=True, postgresql_where=text("is_open")),
    Index("flags_to_deliver_idx", "id", postgresql_where=text("for_inbox <> in_inbox")),
)

# Something that a rule will look at later, unless an event settles it first.
watches = Table(
    "watches",
    metadata,
    Column("rule", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("task_id", Text, nullable=False, index=True),
    Column("agent", Text, nullable=False),
    Column("channel", Text, nullable=False, index=True),
    # Whose answer is awaited.
    Column("parties", ARRAY(Text), nullable=False),
    Column("detail", Text, nullable=False),
    Column("evidence", ARRAY(Text), nullable=False),
    Column("last_commit", Text, nullable=False),
    Column("started_at", Time, nullable=False),
    # Null once the rule has fired. The watch stays, so that a late answer can resolve the flag.
    Column("due_at", Time, index=True),
)

# Spans of time in which a task, an agent or the whole company could not act.
waits = Table(
    "waits",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("scope", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("started_at", Time, nullable=False),
    Column("ended_at", Time),
    Index(None, "scope", "ended_at"),
    Index("one_open_wait", "scope", "cause", unique=True, postgresql_where=text("ended_at IS NULL")),
)

# Every completed leaf, and the result of its spot check if it was drawn.
completions = Table(
    "completions",
    metadata,
    Column("task_id", Text, primary_key=True),
    Column("completed_at", Time, nullable=False, index=True),
    Column("check_number", BigInteger, unique=True),
    Column("checked_at", Time),
    Column("issues", ARRAY(Text)),
)

audits = Table(
    "audits",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("trigger", Integer, nullable=False),
    Column("area", Integer, nullable=False),
    Column("status", Integer, nullable=False, index=True),
    Column("instructions", Text, nullable=False),
    Column("flag_id", BigInteger, nullable=False),
    Column("task_id", Text, nullable=False),
    Column("facts", ARRAY(Text), nullable=False),
    Column("summary", Text, nullable=False, server_default=""),
    Column("findings", ARRAY(Text), nullable=False, server_default="{}"),
    Column("recommendations", ARRAY(Text), nullable=False, server_default="{}"),
    # The status that has been acted on: an open audit starts the auditor, and an ended one goes to the CEO.
    Column("delivered_status", Integer, nullable=False, server_default="0"),
    Column("created_at", Time, nullable=False),
    Column("ended_at", Time),
    Index("audits_to_deliver_idx", "id", postgresql_where=text("status <> delivered_status")),
)

# When the watches were last swept, and how far the last scheduled audit looked.
marks = Table(
    "marks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("time", Time, nullable=False),
    Column("position", BigInteger, nullable=False, server_default="0"),
    Column("flag_id", BigInteger, nullable=False, server_default="0"),
)
