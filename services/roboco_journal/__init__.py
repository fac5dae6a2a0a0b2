"""The journal service: entries and search."""
