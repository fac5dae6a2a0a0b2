"""The orchestrator's schema."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    Identity,
    Index,
    Integer,
    Table,
    Text,
    text,
)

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

runs = Table(
    "runs",
    metadata,
    Column("number", BigInteger, Identity(), primary_key=True),
    Column("agent", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("team", Text, nullable=False),
    # Empty unless the run was started for a task's turn.
    Column("task_id", Text, nullable=False),
    Column("task_version", Integer, nullable=False),
    Column("task_advances", Integer, nullable=False),
    Column("reason", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("resumed", Boolean, nullable=False),
    Column("resumable", Boolean, nullable=False, server_default="true"),
    # The only run that may start while the breaker is open or the provider refuses.
    Column("trial", Boolean, nullable=False),
    # The length of the longest chain of agents waking agents that has reached this run.
    Column("depth", Integer, nullable=False, server_default="0"),
    Column("state", Integer, nullable=False),
    Column("trace_id", Text, nullable=False, server_default=""),
    Column("started_at", DateTime(timezone=True), nullable=False),
    # On Postgres's clock, which all replicas share.
    Column("lease_until", DateTime(timezone=True), nullable=False),
    # Why the run has been told to stop at once.
    Column("stop", Text),
    Column("ended_at", DateTime(timezone=True)),
    Column("outcome", Integer),
    Column("detail", Text, nullable=False, server_default=""),
    Column("closing_words", Text, nullable=False, server_default=""),
    # What the ladder wants done with the task: reassign, block or quarantine.
    Column("remedy", Text),
    # Set once the run has ended, its checkout is saved and its remedy is applied.
    Column("settled", Boolean, nullable=False, server_default="false"),
    Column("new_commits", Boolean, nullable=False, server_default="false"),
    Column("idle", Boolean, nullable=False, server_default="false"),
    Column("pruned", Boolean, nullable=False, server_default="false"),
    Column("cost_usd", Double, nullable=False, server_default="0"),
    Column("model_calls", Integer, nullable=False, server_default="0"),
    *(
        Column(f"{kind}_tokens", BigInteger, nullable=False, server_default="0")
        for kind in ("input", "output", "cache_read", "cache_write", "context")
    ),
    Index("one_live_run_per_agent", "agent", unique=True, postgresql_where=text("ended_at IS NULL")),
    Index("unsettled_runs", "number", postgresql_where=text("NOT settled")),
    Index("unpruned_runs", "number", postgresql_where=text("NOT pruned")),
    Index(None, "agent", "number"),
    Index(None, "task_id", "number"),
    Index(None, "ended_at"),
)

# A run that crosses midnight has a row for each day.
spending = Table(
    "spending",
    metadata,
    Column("day", Date, primary_key=True),
    Column("run", BigInteger, primary_key=True),
    Column("cost_usd", Double, nullable=False),
)

# Where a task or a day differs from the settings.
allowances = Table(
    "allowances",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("limit_usd", Double),
    # Runs up to this one have been put before the CEO, and no longer count towards the caps.
    Column("counted_to", BigInteger, nullable=False, server_default="0"),
)

holds = Table(
    "holds",
    metadata,
    Column("kind", Integer, primary_key=True),
    # Empty: the whole company.
    Column("agent", Text, primary_key=True),
    Column("detail", Text, nullable=False),
    Column("needs_ceo", Boolean, nullable=False),
    Column("placed_at", DateTime(timezone=True), nullable=False),
    Column("retry_at", DateTime(timezone=True)),
)

wakes = Table(
    "wakes",
    metadata,
    Column("number", BigInteger, Identity(), primary_key=True),
    Column("agent", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("sender", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("task_id", Text, nullable=False),
    Column("depth", Integer, nullable=False),
    # The channel message that it passes on.
    Column("message_id", BigInteger),
    Column("created_at", DateTime(timezone=True), nullable=False, index=True),
    Column("delivered_at", DateTime(timezone=True)),
    Column("run", BigInteger, index=True),
    # How many model calls the run had made by then. If it makes no more, the model never saw this.
    Column("calls_before", Integer),
    Column("failed_runs", Integer, nullable=False, server_default="0"),
    Index("undelivered_wakes", "agent", "number", postgresql_where=text("delivered_at IS NULL")),
    Index(None, "agent", "number"),
)

waits = Table(
    "waits",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("task_id", Text, primary_key=True),
    Column("waiting_for", Text, nullable=False),
    Column("started_at", DateTime(timezone=True), nullable=False),
    Column("deadline", DateTime(timezone=True), nullable=False),
)

transcripts = Table(
    "transcripts",
    metadata,
    Column("run", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("at", DateTime(timezone=True), nullable=False),
    Column("kind", Text, nullable=False),
    Column("tool", Text, nullable=False),
    Column("text", Text, nullable=False),
)

# When something that must not be repeated last happened: an alert, a schedule, a scan's finding.
marks = Table(
    "marks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("at", DateTime(timezone=True), nullable=False),
)

completions = Table(
    "completions",
    metadata,
    Column("task_id", Text, primary_key=True),
    Column("title", Text, nullable=False),
    Column("team", Text, nullable=False),
    Column("at", DateTime(timezone=True), nullable=False, index=True),
)
