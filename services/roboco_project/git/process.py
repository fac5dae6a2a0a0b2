"""Runs one program to its end, within limits of time and output, and leaves nothing of it behind."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from roboco_common.tether import tethered

MIB = 1 << 20
# Long enough for git to remove its lock files.
GRACE_SECONDS = 2

type Limit = Literal["time", "output"]


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str
    stopped_at: Limit | None

    @property
    def ok(self) -> bool:
        return self.code == 0 and self.stopped_at is None


async def run(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    seconds: float,
    max_output: int = 64 * MIB,
    keep: int | None = None,
    stdin: bytes | None = None,
    farewell: str | None = None,
) -> Finished:
    """With `keep`, both streams arrive as `stdout`, cut down to about that many bytes from their two ends.

    A command that may take long and reads no `stdin` names the signal, `farewell`, that ends it if this process dies.
    """
    spawn = asyncio.get_running_loop().subprocess_exec(
        lambda: _Child(max_output, keep),
        *(tethered(argv, farewell) if farewell else argv),
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE if farewell or stdin is not None else subprocess.DEVNULL,
        stderr=subprocess.STDOUT if keep else subprocess.PIPE,
        start_new_session=True,
    )
    # Cancelled half-way, asyncio would kill the first process alone, and wait for pipes that its child holds.
    spawning = asyncio.ensure_future(spawn)
    try:
        transport, child = await asyncio.shield(spawning)
        if stdin is not None:
            pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            pipe.write(stdin)
            pipe.close()
        done, _ = await asyncio.wait(
            [child.exited, child.overflowed], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        transport, child = await asyncio.shield(spawning)
        try:
            for ending, ended in ((signal.SIGTERM, child.exited), (signal.SIGKILL, child.closed)):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(transport.get_pid(), ending)
                await asyncio.wait([ended], timeout=GRACE_SECONDS)
        finally:
            transport.close()
    code = transport.get_returncode()
    stopped_at: Limit | None = "output" if child.overflowed.done() else None if done else "time"
    return Finished(-1 if code is None else code, child.text(1), child.text(2), stopped_at)


class _Child(asyncio.SubprocessProtocol):
    """asyncio's own `Process.wait` also waits for the pipes, which a stray grandchild can hold open for ever."""

    def __init__(self, max_output: int, keep: int | None) -> None:
        loop = asyncio.get_running_loop()
        self.exited, self.closed, self.overflowed = (loop.create_future() for _ in range(3))
        self._room = max_output
        self._keep = keep
        self._streams = {1: bytearray(), 2: bytearray()}
        self._cut = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self.overflowed.done():
            return
        stream = self._streams[fd]
        stream += data
        if self._keep and (excess := len(stream) - self._keep) > 0:
            del stream[self._keep // 4 : self._keep // 4 + excess]
            self._cut += excess
        self._room -= len(data)
        if self._room < 0:
            self.overflowed.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def text(self, fd: int) -> str:
        stream = self._streams[fd]
        if self._keep and self._cut and fd == 1:
            # Whole lines go, so that no secret is left half visible, where redaction would miss it.
            start, end = stream[: self._keep // 4], stream[self._keep // 4 :]
            start, end = start[: start.rfind(b"\n") + 1], end[end.find(b"\n") + 1 :]
            stream = start + f"[about {self._cut} bytes left out]\n".encode() + end
        return stream.decode(errors="replace")
