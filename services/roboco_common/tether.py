"""Ties a child, and all that it starts, to this process's life."""

from collections.abc import Sequence
from pathlib import Path

# The child leads a process group. A watcher in that group reads a pipe that only we can write to, so the read
# ends when we do, even by SIGKILL. The watcher is forked twice because Postgres expects no child but its own.
TETHER = """
exec 3<&0 </dev/null
( (trap '' HUP INT TERM; read -r _ <&3; kill -s "$0" 0) >/dev/null 2>&1 & )
exec "$@" 3<&-
"""


def tethered(command: Sequence[str | Path], farewell: str) -> list[str | Path]:
    """Start it in a new session, with a pipe as stdin. When that closes, its group gets the signal `farewell`."""
    return ["/bin/sh", "-c", TETHER, farewell, *command]
