"""Sets a company up and runs its processes."""
