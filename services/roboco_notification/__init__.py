"""The notification service: formal notices, acknowledgements and webhooks."""
