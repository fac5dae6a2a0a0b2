"""Starts a program in a process group of its own."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import Any


async def spawn(*argv: str, **options: Any) -> asyncio.subprocess.Process:
    """Cancelled half-way, asyncio would kill the first process alone, and wait for pipes that its child holds."""
    starting = asyncio.ensure_future(asyncio.create_subprocess_exec(*argv, start_new_session=True, **options))
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        with suppress(OSError):
            child = await starting
            os.killpg(child.pid, signal.SIGKILL)
            await child.communicate()
        raise
