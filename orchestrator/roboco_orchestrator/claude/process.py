"""One Claude Code process, and the lines that go to and from it."""

import asyncio
import itertools
import json
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from roboco_common.spawning import spawn
from roboco_orchestrator.claude.command import Credential

type Json = dict[str, Any]
LONGEST_LINE = 64 << 20
STDERR_KEPT = 2000


class Gone(Exception):
    """The process has closed its output."""


class ControlError(Exception):
    """The process refused a control request."""


class Process:
    def __init__(self, child: asyncio.subprocess.Process, writer: asyncio.StreamWriter) -> None:
        self._child = child
        self._writer = writer
        self._numbers = itertools.count()
        self._asked: dict[str, asyncio.Future[Json | None]] = {}
        self._events: asyncio.Queue[Json | None] = asyncio.Queue()
        self._gone = False
        self._stderr = b""
        self._readers: list[asyncio.Task[None]] = []

    @classmethod
    @asynccontextmanager
    async def start(
        cls,
        argv: Sequence[str],
        cwd: Path,
        environment: Mapping[str, str],
        credential: Credential,
        on_output: Callable[[], None],
    ) -> AsyncIterator[Process]:
        # Unlike a pipe, a socket cannot be opened again through /proc, so the agent's shell cannot speak on it.
        ours, theirs = socket.socketpair()
        with ours, theirs, os.fdopen(credential.pipe()) as secret:
            child = await spawn(
                *argv,
                cwd=cwd,
                env={**environment, credential.pipe_variable: str(secret.fileno())},
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=asyncio.subprocess.PIPE,
                pass_fds=[secret.fileno()],
            )
            reader, writer = await asyncio.open_connection(sock=ours.dup(), limit=LONGEST_LINE)
        process = cls(child, writer)
        process._readers = [
            asyncio.create_task(process._read(reader, on_output)),
            asyncio.create_task(process._read_stderr()),
        ]
        try:
            yield process
        finally:
            process.kill()
            writer.transport.abort()
            await asyncio.wait([asyncio.create_task(child.wait()), *process._readers], timeout=5)
            for reading in process._readers:
                reading.cancel()

    def send(self, line: Json) -> None:
        if not self._gone:
            self._writer.write(json.dumps(line).encode() + b"\n")

    async def ask(self, subtype: str, **fields: Any) -> Json:
        if self._gone:
            raise Gone
        number = str(next(self._numbers))
        answered = self._asked[number] = asyncio.get_running_loop().create_future()
        self.send({"type": "control_request", "request_id": number, "request": {"subtype": subtype, **fields}})
        answer = await answered
        if answer is None:
            raise Gone
        if answer["subtype"] != "success":
            raise ControlError(answer.get("error", subtype))
        return answer.get("response") or {}

    def answer(self, request: Json, response: Json) -> None:
        body = {"subtype": "success", "request_id": request["request_id"], "response": response}
        self.send({"type": "control_response", "response": body})

    async def events(self) -> AsyncIterator[Json]:
        while (event := await self._events.get()) is not None:
            yield event

    async def close(self) -> None:
        """Lets the process save its conversation and exit."""
        with suppress(OSError):
            self._writer.write_eof()
        await self._child.wait()

    def kill(self) -> None:
        if self._child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)

    async def last_words(self) -> str:
        code = await self._child.wait()
        return f"Claude Code exited with code {code}. {self._stderr.decode(errors='replace')}".strip()

    async def _read(self, reader: asyncio.StreamReader, on_output: Callable[[], None]) -> None:
        try:
            while not reader.at_eof():
                try:
                    event = json.loads((await reader.readline()).decode(errors="replace"))
                except ValueError, RecursionError:
                    continue
                on_output()
                if event["type"] != "control_response":
                    self._events.put_nowait(event)
                elif (asked := self._asked.pop(event["response"]["request_id"], None)) and not asked.done():
                    asked.set_result(event["response"])
        except ConnectionError:
            pass
        finally:
            self._gone = True
            self._events.put_nowait(None)
            for asked in self._asked.values():
                if not asked.done():
                    asked.set_result(None)

    async def _read_stderr(self) -> None:
        assert self._child.stderr
        while chunk := await self._child.stderr.read(1 << 16):
            self._stderr = (self._stderr + chunk)[-STDERR_KEPT:]
