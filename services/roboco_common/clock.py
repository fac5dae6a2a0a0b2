"""Time, as every rule and timer sees it."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta


class Clock:
    """Real time, plus whatever a test has skipped with `advance`."""

    def __init__(self) -> None:
        self._skipped = timedelta()
        self._advanced = asyncio.Event()

    def now(self) -> datetime:
        return datetime.now(UTC) + self._skipped

    async def sleep(self, seconds: float) -> None:
        await self.sleep_until(self.now() + timedelta(seconds=seconds))

    async def sleep_until(self, end: datetime) -> None:
        while (left := (end - self.now()).total_seconds()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._advanced.wait()

    async def wait(self, event: asyncio.Event, seconds: float) -> bool:
        """Waits for the event for at most this long, and tells whether it is set."""
        end = self.now() + timedelta(seconds=seconds)
        waits = [asyncio.ensure_future(event.wait()), asyncio.ensure_future(self.sleep_until(end))]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for waiting in waits:
                waiting.cancel()
        return event.is_set()

    def advance(self, by: timedelta) -> None:
        self._skipped += by
        self._advanced.set()
        self._advanced = asyncio.Event()
