"""The CEO's HTTP API and dashboard."""
