"""How often each caller may call."""

import time


class RateLimit:
    """A token bucket for each name, holding one minute's calls. A rate of 0 allows all."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._buckets: dict[str, tuple[float, float]] = {}

    def allows(self, name: str) -> bool:
        if not self.per_minute:
            return True
        now = time.monotonic()
        left, since = self._buckets.get(name, (self.per_minute, now))
        left = min(self.per_minute, left + (now - since) * self.per_minute / 60)
        self._buckets[name] = (left - 1 if left >= 1 else left, now)
        return left >= 1
