"""The event bus: Apache Kafka, or a log in Postgres. Both deliver at least once, and in order for one key."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

# Consumers remember an event for longer than the bus keeps it, so no replay can repeat its effect.
RETENTION_DAYS = 7


class Record(NamedTuple):
    key: str
    value: bytes


type Handler = Callable[[Sequence[bytes]], Awaitable[None]]


class Bus(Protocol):
    name: str

    async def publish(self, topic: str, records: Sequence[Record]) -> None:
        """Returns once the records are durable. After an error, any of them may have been stored."""

    async def consume(self, group: str, topics: Sequence[str], handle: Handler) -> None:
        """Hands over batches until cancelled. A new group starts at the oldest record.

        The members of a group share its records. If `handle` raises, so does this, and the batch comes again.
        An empty batch only shows that the bus is well.
        """

    async def rewind(self, group: str, topics: Sequence[str]) -> None:
        """Has a group whose members have all stopped start again at the oldest record."""

    async def lag(self, group: str, topics: Sequence[str]) -> int:
        """How many records the group has not confirmed yet."""

    async def close(self) -> None: ...


def topic_of(service: str) -> str:
    return f"roboco.{service}"
