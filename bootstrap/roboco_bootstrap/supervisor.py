"""Keeps processes running: each is started again when it dies, and all are stopped in reverse order."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from typing import Any

from roboco_bootstrap.children import Command, Process, child
from roboco_common.errors import Refused, SetupError

type Start = Callable[[], AbstractAsyncContextManager[Process]]

# The exit code of a process that has said what is wrong with the set-up (EX_CONFIG).
BAD_SETUP = 78
# Names a descriptor, to which a process writes one byte once it serves.
READY_PIPE = "SUPERVISOR_READY_FD"
STEADY_SECONDS = 10
STOP_SECONDS = 60
LONGEST_PAUSE_SECONDS = 30


def say(text: str) -> None:
    # A closed terminal or pipe is no reason to stop supervising.
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def report_ready() -> None:
    """Tells this process's supervisor, if it has one, that it serves."""
    if pipe := os.environ.pop(READY_PIPE, None):
        with os.fdopen(int(pipe), "wb") as supervisor:
            supervisor.write(b".")


class Supervisor:
    """Until `ready` is set, whatever fails ends the start. After that nothing does: it is tried again."""

    def __init__(self) -> None:
        self.ready = False
        loop = asyncio.get_running_loop()
        self.failure: asyncio.Future[None] = loop.create_future()
        self._reports = asyncio.StreamReader()
        heard, self._report = os.pipe()
        loop.add_reader(heard, lambda: self._reports.feed_data(os.read(heard, 64)))

    def reporting(self, command: Command, env: Mapping[str, str], holding: Sequence[int] = ()) -> Start:
        """A process that calls `report_ready`."""
        env = {**env, READY_PIPE: str(self._report)}
        return lambda: child(command, env=env, holding=[*holding, self._report], grace=STOP_SECONDS)

    async def until_reported(self, processes: int) -> None:
        await self._reports.readexactly(processes)

    @asynccontextmanager
    async def keeping(self, starts: Mapping[str, Start]) -> AsyncIterator[None]:
        """Keeps these processes running for as long as the block does. They start and stop together."""
        keepers = [asyncio.create_task(self._keep(name, start)) for name, start in starts.items()]
        try:
            yield
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.gather(*keepers, return_exceptions=True)

    async def _keep(self, name: str, start: Start) -> None:
        pause = 0.0
        while True:
            began = time.monotonic()
            try:
                async with start() as process:
                    ending = _ending(name, await process.wait())
            except (SetupError, OSError) as error:
                ending = str(error)
            if not self.ready:
                if not self.failure.done():
                    self.failure.set_exception(SetupError(ending))
                return
            if time.monotonic() - began > STEADY_SECONDS:
                pause = 0
            say(f"{ending} Starting it again" + (f" in {pause:g} s." if pause else "."))
            await asyncio.sleep(pause)
            pause = min(max(0.25, pause * 2), LONGEST_PAUSE_SECONDS)


def _ending(name: str, code: int) -> str:
    if code == BAD_SETUP:
        return f"{name} ended, for the reason above."
    return f"{name} was ended by signal {-code}." if code < 0 else f"{name} ended with exit code {code}."


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Ends a program that cannot run with the cause, and no traceback."""
    try:
        yield
    except (SetupError, Refused, OSError) as error:
        say(str(error))
        sys.exit(BAD_SETUP)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


async def supervise(work: Callable[[Supervisor], Coroutine[Any, Any, None]]) -> None:
    """Runs `work` until it returns, a process fails to start, or a signal asks for a stop."""
    supervisor = Supervisor()
    working = asyncio.create_task(work(supervisor))

    def stop() -> None:
        # A second signal must not interrupt the orderly stop that the first began.
        if not working.cancelling():
            working.cancel()

    for request in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a hang-up is ignored, and stays so.
        if request != signal.SIGHUP or signal.getsignal(request) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(request, stop)
    supervisor.failure.add_done_callback(lambda _: stop())
    with suppress(asyncio.CancelledError):
        await working
    if supervisor.failure.done():
        supervisor.failure.result()
