"""Create the schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "answers",
        sa.Column("request_key", sa.Text(), nullable=False),
        sa.Column("response", sa.LargeBinary(), nullable=False),
        sa.Column("answered_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("request_key", name=op.f("answers_pkey")),
    )
    op.create_index(op.f("answers_answered_at_idx"), "answers", ["answered_at"], unique=False)
    op.create_table(
        "history",
        sa.Column("task", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("entry", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("task", "version", name=op.f("history_pkey")),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("outbox_pkey")),
    )
    op.create_table(
        "parked_events",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("parked_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("parked_events_pkey")),
    )
    op.create_table(
        "seen_events",
        sa.Column("id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("seen_events_pkey")),
    )
    op.create_index(op.f("seen_events_seen_at_idx"), "seen_events", ["seen_at"], unique=False)
    op.create_table(
        "tasks",
        sa.Column("number", sa.Integer(), sa.Identity(always=False), nullable=False),
        sa.Column("uuid", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("team", sa.Text(), nullable=False),
        sa.Column("parent", sa.Integer(), nullable=True),
        sa.Column("assigned_to", sa.Text(), nullable=True),
        sa.Column("uses_slot", sa.Boolean(), nullable=False),
        sa.Column("next_actor", sa.Text(), nullable=True),
        sa.Column("rank", sa.BigInteger(), nullable=False),
        sa.Column("allowed_agents", postgresql.ARRAY(sa.Text()), nullable=True),
        sa.Column("waits_for", postgresql.ARRAY(sa.Integer()), nullable=True),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("words", postgresql.TSVECTOR(), nullable=False),
        sa.Column("auditor_notes", sa.Text(), nullable=True),
        sa.Column("basic", sa.LargeBinary(), nullable=False),
        sa.Column("whole", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["parent"], ["tasks.number"], name=op.f("tasks_parent_fkey")),
        sa.PrimaryKeyConstraint("number", name=op.f("tasks_pkey")),
        sa.UniqueConstraint("uuid", name=op.f("tasks_uuid_key")),
    )
    op.create_index(
        "one_active_task_per_agent", "tasks", ["assigned_to"], unique=True, postgresql_where=sa.text("uses_slot")
    )
    op.create_index(
        op.f("tasks_assigned_to_number_idx"),
        "tasks",
        ["assigned_to", "number"],
        unique=False,
        postgresql_where=sa.text("assigned_to IS NOT NULL"),
    )
    op.create_index(
        op.f("tasks_due_at_idx"), "tasks", ["due_at"], unique=False, postgresql_where=sa.text("due_at IS NOT NULL")
    )
    op.create_index(
        op.f("tasks_next_actor_rank_number_idx"),
        "tasks",
        ["next_actor", "rank", "number"],
        unique=False,
        postgresql_where=sa.text("next_actor IS NOT NULL"),
    )
    op.create_index(
        op.f("tasks_parent_idx"), "tasks", ["parent"], unique=False, postgresql_where=sa.text("parent IS NOT NULL")
    )
    op.create_index(op.f("tasks_project_number_idx"), "tasks", ["project", "number"], unique=False)
    op.create_index(op.f("tasks_status_number_idx"), "tasks", ["status", "number"], unique=False)
    op.create_index(op.f("tasks_team_number_idx"), "tasks", ["team", "number"], unique=False)
    op.create_index(
        op.f("tasks_waits_for_idx"),
        "tasks",
        ["waits_for"],
        unique=False,
        postgresql_using="gin",
        postgresql_where=sa.text("waits_for IS NOT NULL"),
    )
    op.create_index(op.f("tasks_words_idx"), "tasks", ["words"], unique=False, postgresql_using="gin")
