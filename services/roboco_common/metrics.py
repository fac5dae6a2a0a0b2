"""Every metric. Until `telemetry` turns them on, a measurement costs one call."""

from collections.abc import Callable

type Sink = Callable[[float, dict[str, str]], object]

ALL: list[Metric] = []


class Metric:
    def __init__(self, name: str, unit: str, description: str) -> None:
        self.name, self.unit, self.description = f"roboco.{name}", unit, description
        self.sink: Sink | None = None
        ALL.append(self)


class Counter(Metric):
    def add(self, amount: float = 1, **labels: str) -> None:
        if self.sink:
            self.sink(amount, labels)


class Histogram(Metric):
    def record(self, seconds: float, **labels: str) -> None:
        if self.sink:
            self.sink(max(seconds, 0), labels)


CALLS = Histogram("call.duration", "s", "gRPC calls, by method.")
REFUSALS = Counter("refusals", "{call}", "Refused calls, by method and reason.")
CONSUMER_LAG = Histogram("consumer.lag", "s", "The age of the oldest event of each batch, by consumer.")
PARKED = Counter("consumer.parked", "{event}", "Events that could not be handled, by consumer.")
LOOP_RESTARTS = Counter("loop.restarts", "{restart}", "Background loops that failed or stalled, by loop.")
WAKE_TIME = Histogram("wake.duration", "s", "From the start of an agent's turn to the launch of its process.")
SPEND = Counter("spend", "USD", "Model calls at list price, by agent.")
