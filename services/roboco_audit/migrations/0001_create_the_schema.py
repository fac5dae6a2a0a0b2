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
        "audits",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("trigger", sa.Integer(), nullable=False),
        sa.Column("area", sa.Integer(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=False),
        sa.Column("instructions", sa.Text(), nullable=False),
        sa.Column("flag_id", sa.BigInteger(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("facts", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("summary", sa.Text(), server_default="", nullable=False),
        sa.Column("findings", postgresql.ARRAY(sa.Text()), server_default="{}", nullable=False),
        sa.Column("recommendations", postgresql.ARRAY(sa.Text()), server_default="{}", nullable=False),
        sa.Column("delivered_status", sa.Integer(), server_default="0", nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("audits_pkey")),
    )
    op.create_index(op.f("audits_status_idx"), "audits", ["status"], unique=False)
    op.create_index(
        "audits_to_deliver_idx",
        "audits",
        ["id"],
        unique=False,
        postgresql_where=sa.text("status <> delivered_status"),
    )
    op.create_table(
        "completions",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("completed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("check_number", sa.BigInteger(), nullable=True),
        sa.Column("checked_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("issues", postgresql.ARRAY(sa.Text()), nullable=True),
        sa.PrimaryKeyConstraint("task_id", name=op.f("completions_pkey")),
        sa.UniqueConstraint("check_number", name=op.f("completions_check_number_key")),
    )
    op.create_index(op.f("completions_completed_at_idx"), "completions", ["completed_at"], unique=False)
    op.create_table(
        "flags",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("severity", sa.Integer(), nullable=False),
        sa.Column("category", sa.Integer(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("evidence", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("occurrences", sa.Integer(), nullable=False),
        sa.Column("ceo_action", sa.Integer(), nullable=False),
        sa.Column("ceo_note", sa.Text(), nullable=False),
        sa.Column("for_inbox", sa.Boolean(), nullable=False),
        sa.Column("in_inbox", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("flags_pkey")),
    )
    op.create_index(op.f("flags_agent_idx"), "flags", ["agent"], unique=False)
    op.create_index(op.f("flags_task_id_idx"), "flags", ["task_id"], unique=False)
    op.create_index(
        "flags_to_deliver_idx", "flags", ["id"], unique=False, postgresql_where=sa.text("for_inbox <> in_inbox")
    )
    op.create_index(
        "one_open_flag", "flags", ["rule", "subject"], unique=True, postgresql_where=sa.text("is_open")
    )
    op.create_table(
        "marks",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("position", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("flag_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("marks_pkey")),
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
        "trail",
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=True),
        sa.Column("run_id", sa.Text(), nullable=True),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.Column("seal", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("position", name=op.f("trail_pkey")),
    )
    op.create_index(op.f("trail_actor_position_idx"), "trail", ["actor", "position"], unique=False)
    op.create_index(op.f("trail_kind_position_idx"), "trail", ["kind", "position"], unique=False)
    op.create_index(
        "trail_refusals_idx",
        "trail",
        ["actor", "time"],
        unique=False,
        postgresql_where=sa.text("kind = 'CallRefused'"),
    )
    op.create_index(
        op.f("trail_run_id_position_idx"),
        "trail",
        ["run_id", "position"],
        unique=False,
        postgresql_where=sa.text("run_id IS NOT NULL"),
    )
    op.create_index(
        op.f("trail_task_id_position_idx"),
        "trail",
        ["task_id", "position"],
        unique=False,
        postgresql_where=sa.text("task_id IS NOT NULL"),
    )
    op.create_index(op.f("trail_time_idx"), "trail", ["time"], unique=False)
    op.create_table(
        "trail_head",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("link", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("trail_head_pkey")),
    )
    op.create_table(
        "waits",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("waits_pkey")),
    )
    op.create_index(
        "one_open_wait", "waits", ["scope", "cause"], unique=True, postgresql_where=sa.text("ended_at IS NULL")
    )
    op.create_index(op.f("waits_scope_ended_at_idx"), "waits", ["scope", "ended_at"], unique=False)
    op.create_table(
        "watches",
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("parties", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("evidence", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("last_commit", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("rule", "subject", name=op.f("watches_pkey")),
    )
    op.create_index(op.f("watches_channel_idx"), "watches", ["channel"], unique=False)
    op.create_index(op.f("watches_due_at_idx"), "watches", ["due_at"], unique=False)
    op.create_index(op.f("watches_task_id_idx"), "watches", ["task_id"], unique=False)
    # Alembic does not generate these two.
    op.execute(
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
        "AS $$ BEGIN RAISE 'The audit trail is append-only.'; END $$"
    )
    op.execute(
        "CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON trail EXECUTE FUNCTION refuse_change()"
    )
