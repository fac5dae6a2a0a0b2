"""Lets one test's services take over the last test's connections. Each new one is a cold process of Postgres."""

from contextlib import contextmanager
from unittest.mock import patch

from roboco_common.connections import Connections


class KeptConnections(Connections):
    def close(self):
        pass


class Keeper:
    def __init__(self):
        self._kept = {}

    @contextmanager
    def lending(self):
        """To the services that start within the block."""

        def connections(*key):
            return self._kept.setdefault(key, KeptConnections(*key))

        with patch("roboco_common.database.Connections", connections):
            yield

    def close(self):
        while self._kept:
            Connections.close(self._kept.popitem()[1])
