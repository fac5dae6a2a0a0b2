"""The journal service's schema."""

from sqlalchemy import BigInteger, Boolean, Column, DateTime, Identity, Index, SmallInteger, Table, Text, text
from sqlalchemy.dialects.postgresql import ARRAY

from roboco_common.current_tasks import CurrentTasks
from roboco_common.schema import service_metadata
from roboco_common.textsearch import words_column

metadata = service_metadata()

entries = Table(
    "entries",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("agent", Text, nullable=False),
    Column("type", SmallInteger, nullable=False),
    Column("title", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("task_id", Text),
    Column("tags", ARRAY(Text), nullable=False),
    # The title and the tags, which count for more in a search than the content.
    Column("keywords", Text, nullable=False),
    Column("by_auditor", Boolean, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    *words_column(
        "entries", "setweight(to_tsvector('english', keywords), 'A') || to_tsvector('english', content)"
    ),
    Index(None, "agent", "id"),
    Index(None, "type", "id"),
    Index(None, "task_id", "id", postgresql_where=text("task_id IS NOT NULL")),
)

# Everyone who has had a part in a task, and so may read the entries that are linked to it.
participants = Table(
    "participants",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("task_id", Text, primary_key=True),
)

current_tasks = CurrentTasks(metadata)
