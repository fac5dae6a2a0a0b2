"""Alembic's entry point for every schema. `revise.py` hands it the connection."""

from alembic import context

context.configure(**context.config.attributes)
with context.begin_transaction():
    context.run_migrations()
