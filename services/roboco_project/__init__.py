"""The project service: repositories, checkouts, checks, the merge queue and forges."""
