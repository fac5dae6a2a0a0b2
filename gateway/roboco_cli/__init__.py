"""The roboco command."""
