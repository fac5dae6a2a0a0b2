"""The task service: lifecycle, ownership, criteria, plans, handoffs and dependencies."""
