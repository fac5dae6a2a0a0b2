"""The pages. Each module asks the services for what one template shows."""
