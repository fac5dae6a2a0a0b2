"""The contract that both buses keep."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from uuid import uuid4

import pytest

from roboco_common.bus import Record
from roboco_common.bus.kafka import KafkaBus
from roboco_common.bus.postgres import PostgresBus
from roboco_common.database import LARGEST_EVENT
from tests.support.company import eventually


@pytest.fixture(params=["postgres", "kafka"])
async def connect(request, storage, kafka):
    """Makes a bus as one more process would."""
    buses = []

    def connect():
        buses.append(
            KafkaBus(kafka) if request.param == "kafka" else PostgresBus(storage.home.database_url("bus"))
        )
        return buses[-1]

    yield connect
    for bus in buses:
        await bus.close()


@pytest.fixture
def topic():
    return f"test.{uuid4().hex}"


def records(count, key="key", start=0):
    return [Record(key, f"{key} {number}".encode()) for number in range(start, start + count)]


def values(*arguments, **options):
    return [record.value for record in records(*arguments, **options)]


@asynccontextmanager
async def consuming(bus, group, *topics):
    received = []

    async def handle(batch):
        received.extend(batch)

    member = asyncio.create_task(bus.consume(f"{topics[0]}.{group}", topics, handle))
    try:
        yield received
    finally:
        member.cancel()
        with pytest.raises(asyncio.CancelledError):
            await member


async def test_each_group_gets_all_of_its_topics_from_the_start(connect, topic):
    bus = connect()
    await bus.publish(topic, records(450))
    await bus.publish(f"{topic}.other", records(1, "other"))

    async with consuming(bus, "a", topic) as one, consuming(connect(), "b", topic, f"{topic}.other") as both:
        await bus.publish(topic, records(1, start=450))
        await eventually(lambda: len(one) == 451 and len(both) == 452)

    assert one == values(451)
    assert sorted(both) == sorted([*one, b"other 0"])


async def test_groups_that_start_together_on_new_topics_get_every_one_and_then_have_no_lag(connect, topic):
    topics, bus = [f"{topic}.{number}" for number in range(5)], connect()
    async with AsyncExitStack() as members:
        groups = [await members.enter_async_context(consuming(connect(), name, *topics)) for name in "abc"]
        await asyncio.gather(*(bus.publish(name, records(1)) for name in topics))
        await eventually(lambda: all(len(received) == len(topics) for received in groups))

        async def confirmed():
            return await bus.lag(f"{topics[0]}.a", topics) == 0

        await eventually(confirmed)
    assert await bus.lag("absent", topics) == len(topics)


async def test_publishers_at_once_lose_nothing_and_keep_each_keys_order(connect, topic):
    async def publish(key):
        bus = connect()
        for start in range(0, 60, 3):
            await bus.publish(topic, records(3, key, start))

    async with consuming(connect(), "a", topic) as received:
        await asyncio.gather(*map(publish, "wxyz"))
        await eventually(lambda: len(received) == 240)

    for key in "wxyz":
        assert [value for value in received if value.startswith(key.encode())] == values(60, key)


async def test_a_batch_whose_handler_fails_comes_again(connect, topic):
    bus = connect()
    await bus.publish(topic, records(3))

    async def fail(batch):
        if batch:
            raise ValueError("not now")

    with pytest.raises(ValueError, match="not now"):
        await bus.consume(f"{topic}.a", [topic], fail)

    async with consuming(bus, "a", topic) as received:
        await eventually(lambda: received == values(3))


async def test_a_group_goes_on_where_it_stopped_until_it_is_rewound(connect, topic):
    bus = connect()
    await bus.publish(topic, records(2))

    async def first_delivery_after_one_more(start):
        await bus.publish(topic, records(1, start=start))
        async with consuming(bus, "a", topic) as received:
            await eventually(lambda: f"key {start}".encode() in received)
            return received[0]

    numbers = iter(range(2, 1000))

    async def has_moved_on():
        return await first_delivery_after_one_more(next(numbers)) != b"key 0"

    await eventually(has_moved_on)
    await bus.rewind(f"{topic}.a", [topic])

    assert await first_delivery_after_one_more(next(numbers)) == b"key 0"


async def test_another_member_takes_over_when_one_stops(connect, topic):
    bus = connect()
    async with consuming(connect(), "a", topic) as first:
        await bus.publish(topic, records(1))
        await eventually(lambda: first)

    async with consuming(connect(), "a", topic) as second:
        await bus.publish(topic, records(1, start=1))
        await eventually(lambda: b"key 1" in second)


async def test_the_largest_event_with_any_bytes_gets_through(connect, topic):
    bus = connect()
    largest = (bytes(range(256)) * 4000)[:LARGEST_EVENT]
    await bus.publish(topic, [Record("key", largest)] * 2)

    async with consuming(bus, "a", topic) as received:
        await eventually(lambda: received == [largest] * 2)
