"""Background work that cannot die unnoticed: a loop that fails or stalls starts again, and its health shows it."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime

from roboco_common import metrics
from roboco_common.clock import Clock
from roboco_common.errors import Refused
from roboco_common.redaction import clip, redact

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
STALL_SECONDS = 300.0


@dataclass
class Loop:
    name: str
    healthy: bool = True
    restarts: int = 0
    last_error: str = ""
    last_error_time: datetime | None = None
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    failures_in_a_row: int = 0

    def wake(self) -> None:
        """A hint that there is work: the next step starts now, or as soon as the current one ends."""
        self.woken.set()

    def worked(self) -> None:
        self.healthy, self.failures_in_a_row = True, 0


class Loops:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._tasks: list[asyncio.Task[None]] = []
        self.all: list[Loop] = []

    def every(
        self, name: str, seconds: float, step: Callable[[], Awaitable[float | None]], stall: float = STALL_SECONDS
    ) -> Loop:
        """Runs `step` now, when woken, and at least this often. A step may return a shorter time to the next."""

        async def steps(loop: Loop) -> None:
            while True:
                loop.woken.clear()
                started = self._clock.now()
                async with asyncio.timeout(stall):
                    sooner = await step()
                loop.worked()
                if not loop.woken.is_set():
                    # Counted from the step's start, so that a jump of the clock during the step is not missed.
                    took = (self._clock.now() - started).total_seconds()
                    await self._clock.wait(loop.woken, min(seconds, seconds if sooner is None else sooner) - took)

        return self.keep_running(name, steps)

    def keep_running(self, name: str, work: Callable[[Loop], Awaitable[None]]) -> Loop:
        """Runs `work` until the process stops. It calls `loop.worked()` whenever it is known to be well."""
        loop = Loop(name)
        self.all.append(loop)
        self._tasks.append(
            asyncio.create_task(self._supervise(loop, work), name=name, context=contextvars.Context())
        )
        return loop

    async def _supervise(self, loop: Loop, work: Callable[[Loop], Awaitable[None]]) -> None:
        while True:
            try:
                await work(loop)
            except Exception as error:
                # Clean-up that fails can hide the cancellation that started it.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError from error
                self._record(loop, error)
            await asyncio.sleep(min(FIRST_PAUSE * 2 ** min(loop.failures_in_a_row, 10), LONGEST_PAUSE))

    def _record(self, loop: Loop, error: Exception) -> None:
        cause = clip(redact(str(error) or type(error).__name__), 500)
        expected = isinstance(error, Refused | OSError)
        # A neighbour that is only starting is not worth a line.
        if loop.failures_in_a_row == (4 if expected else 0):
            log.warning("%s failed and starts again: %s", loop.name, cause, exc_info=None if expected else error)
        loop.healthy, loop.last_error, loop.last_error_time = False, cause, self._clock.now()
        loop.restarts += 1
        metrics.LOOP_RESTARTS.add(loop=loop.name)
        loop.failures_in_a_row += 1

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
