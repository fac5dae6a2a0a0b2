"""The project service's schema. A `data` column holds the message that the API serves."""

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

projects = Table(
    "projects",
    metadata,
    Column("position", BigInteger, Identity(), primary_key=True),
    Column("slug", Text, nullable=False, unique=True),
    Column("is_active", Boolean, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Column("head_commit", Text, nullable=False, server_default=""),
    Column("last_synced_at", DateTime(timezone=True)),
)

work_sessions = Table(
    "work_sessions",
    metadata,
    Column("position", BigInteger, Identity(), primary_key=True),
    Column("project", Text, nullable=False),
    Column("task_id", Text, nullable=False),
    Column("active", Boolean, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index(None, "task_id", "position"),
    Index(None, "project", "position"),
    Index("one_active_session_per_task", "task_id", unique=True, postgresql_where=text("active")),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    # The same work is never queued twice.
    Column("key", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("project", Text, nullable=False),
    # The jobs of one lane of a project run one at a time, oldest first.
    Column("lane", Text, nullable=False),
    Column("task_id", Text, nullable=False),
    Column("request", LargeBinary, nullable=False),
    Column("traceparent", Text, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("due_at", DateTime(timezone=True), nullable=False),
    # Rises each time the job is taken. Only the newest taker may write.
    Column("fence", Integer, nullable=False, server_default="0"),
    Column("crashes", Integer, nullable=False, server_default="0"),
    Column("waiting_for", Text, nullable=False, server_default=""),
    # Set before a push: the commit that may be at the remote, whatever this database says.
    Column("pushing", Text),
    Column("finished_at", DateTime(timezone=True), index=True),
    Column("result", LargeBinary),
    Column("failure", Text),
    Column("guidance", Text),
    Index("unfinished_jobs_of_a_task", "task_id", postgresql_where=text("finished_at IS NULL")),
)

passed_checks = Table(
    "passed_checks",
    metadata,
    Column("project", Text, primary_key=True),
    Column("tree", Text, primary_key=True),
    # Of the commands and the copied files.
    Column("fingerprint", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    Column("passed_at", DateTime(timezone=True), nullable=False, index=True),
)

landings = Table(
    "landings",
    metadata,
    Column("task_id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("head_sha", Text, nullable=False),
    # The target's tip before the landing. Empty if a person fast-forwarded it.
    Column("before_sha", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Column("landed_at", DateTime(timezone=True), nullable=False),
    Column("revert_sha", Text, nullable=False, server_default=""),
)

saves = Table(
    "saves",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("project", Text, nullable=False),
    Column("task_id", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("ref", Text, nullable=False, unique=True),
    Column("sha", Text, nullable=False),
    Column("head_sha", Text, nullable=False),
    Column("dirty", Boolean, nullable=False),
    Column("saved_at", DateTime(timezone=True), nullable=False),
    Index(None, "task_id", "id"),
)

forges = Table(
    "forges",
    metadata,
    Column("position", BigInteger, Identity(), primary_key=True),
    Column("url", Text, nullable=False, unique=True),
    # Where the forge itself is. `url` may go on to name an owner or a repository.
    Column("root", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("account", Text, nullable=False),
    # Encrypted with the home's secrets/forge.key.
    Column("token", LargeBinary, nullable=False),
    Column("connected_at", DateTime(timezone=True), nullable=False),
)

# Its columns are the fields of forges.proposal.Record.
pull_requests = Table(
    "pull_requests",
    metadata,
    Column("task_id", Text, primary_key=True),
    Column("is_revert", Boolean, primary_key=True),
    Column("branch", Text, nullable=False),
    Column("number", BigInteger, nullable=False),
    Column("url", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("head_sha", Text, nullable=False),
    Column("pushed", ARRAY(Text), nullable=False),
    Column("pushed_at", DateTime(timezone=True)),
    Column("text_digest", Text, nullable=False),
    Column("seen_remarks", ARRAY(Text), nullable=False),
    Column("failed_sha", Text, nullable=False),
    Column("fault", Text, nullable=False),
    Column("faulted_at", DateTime(timezone=True)),
)

imported_issues = Table(
    "imported_issues",
    metadata,
    Column("project", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("task_id", Text, nullable=False, unique=True),
)
