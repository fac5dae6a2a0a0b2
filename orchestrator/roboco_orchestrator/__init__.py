"""The orchestrator: runs, waits, schedules, failures and budgets."""
