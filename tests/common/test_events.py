"""A change and its event commit together, and a consumer handles each event once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, insert, select

from roboco.events.v1.event_pb2 import CallRefused as Sample
from roboco.events.v1.event_pb2 import Event
from roboco_bootstrap.schemas import connected
from roboco_common import outbox
from roboco_common.clock import Clock
from roboco_common.connections import translated_errors
from roboco_common.consumer import Consumer
from roboco_common.database import Database
from roboco_common.errors import Unavailable
from roboco_common.schema import answers
from tests.support.company import eventually, refused


@pytest.fixture
async def company(start_company):
    return await start_company("journal")


async def encoded_samples(company, *reasons):
    for reason in reasons:
        await company.emit("journal", Sample(reason=reason))
    return [event.SerializeToString() for event, _ in await company.events(Sample)]


def consumer_that(company, before=lambda sample: None):
    """Records each sample's reason as a row, in the transaction that handles it."""

    async def handle(tx, event, sample):
        await tx.execute(insert(answers), request_key=sample.reason, response=b"", answered_at=tx.now)
        before(sample)

    consumer = Consumer(company.service("journal").db, "journal")
    consumer.on(Sample, handle)
    return consumer


async def handled(company):
    return sorted(row["request_key"] for row in await company.sql("SELECT request_key FROM journal.answers"))


async def test_a_transaction_that_fails_publishes_nothing(company):
    with pytest.raises(ZeroDivisionError):
        async with company.service("journal").db.transaction() as tx:
            tx.emit(Sample(reason="lost"))
            raise ZeroDivisionError
    await company.emit("journal", Sample(reason="kept"))

    assert [sample.reason for _, sample in await company.events(Sample)] == ["kept"]


async def test_an_event_of_a_slow_transaction_is_not_skipped(company):
    db = company.service("journal").db
    slow = await db.connections.dedicated()
    async with slow.transaction():
        await slow.execute(
            "INSERT INTO outbox (key, event) VALUES ('slow', $1)", event_of("slow").SerializeToString()
        )
        await encoded_samples(company, "quick")
    await slow.close()
    db.on_events()

    assert [sample.reason for _, sample in await company.events(Sample)] == ["quick", "slow"]


def event_of(reason):
    event = Event(id="6f1d2f0e-5a57-4c7e-9d55-0a3c5a1d7b11")
    event.payload.Pack(Sample(reason=reason))
    return event


async def test_an_event_too_large_for_kafka_is_refused_before_it_commits(company):
    with refused("TOO_LARGE"):
        await company.emit("journal", Sample(reason="x" * 1_000_000))


async def test_an_event_that_comes_again_is_handled_once(company):
    records = await encoded_samples(company, "a", "b")
    consumer = consumer_that(company)

    await consumer.handle([records[0], records[0]])
    await consumer.handle(records)

    assert await handled(company) == ["a", "b"]
    assert not await company.sql("SELECT FROM journal.parked_events")


async def test_an_event_that_cannot_be_handled_is_parked_and_blocks_nothing(company):
    records = await encoded_samples(company, "a", "poison", "b")

    await consumer_that(company, lambda sample: 1 / (sample.reason != "poison")).handle([b"\xff\0", *records])

    assert await handled(company) == ["a", "b"]
    assert [row["event"] for row in await company.sql("SELECT event FROM journal.parked_events ORDER BY id")] == [
        b"\xff\0",
        records[1],
    ]


async def test_an_outage_parks_nothing(company):
    def fail(sample):
        raise Unavailable("DATABASE_UNAVAILABLE", "Wait.")

    with refused("DATABASE_UNAVAILABLE"):
        await consumer_that(company, fail).handle(await encoded_samples(company, "a"))

    assert not await company.sql("SELECT FROM journal.parked_events")


async def test_a_quiet_relay_gives_up_its_connection_and_still_relays(company, monkeypatch):
    monkeypatch.setattr(outbox, "QUIET_SECONDS", 0)
    monkeypatch.setattr(outbox, "POLL_SECONDS", 0.05)
    relays = "SELECT FROM pg_stat_activity WHERE usename ~ 'journal$' AND query ~ 'advisory' HAVING count(*) = 0"

    for task_id in ("TASK-1", "TASK-2"):
        await company.emit("journal", Sample(), task_id=task_id)

        assert task_id in [event.task_id for event, _ in await company.events(Sample)]
        await eventually(lambda: company.sql(relays))


async def test_calls_and_events_go_on_after_every_connection_is_cut(company):
    await encoded_samples(company, "before")

    await company.sql(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE usename LIKE 'roboco\\_%' AND datname = current_database()"
    )

    assert (await company.ceo.ListTokens()).tokens

    async def emitted():
        try:
            return await encoded_samples(company, "after")
        except Unavailable:
            return None

    assert len(await eventually(emitted)) == 2


async def test_a_service_cannot_read_another_schema(company):
    connection = await company.service("journal").db.connections.dedicated()
    try:
        with pytest.raises(Exception, match="permission denied for schema task"):
            await connection.fetch("SELECT FROM task.tasks")
    finally:
        await connection.close()


@pytest.mark.parametrize("pooled", [True, False])
async def test_a_connection_that_postgres_has_just_ended_is_an_outage_and_no_fault(storage, pooled):
    db = Database(storage.home.database_url("journal"), 1, Clock())

    async def end(pid):
        async with connected(storage.admin_url) as admin:
            await admin.execute("SELECT pg_terminate_backend($1, 60000)", pid)

    # After one of these numbers of turns, the driver has read the server's farewell and not yet the socket's end.
    for turns in range(4):
        connection = await db.connections.dedicated()
        pid = await db.value(select(func.pg_backend_pid())) if pooled else connection.get_server_pid()
        with ThreadPoolExecutor() as thread:
            thread.submit(asyncio.run, end(pid)).result()
        for _ in range(turns):
            await asyncio.sleep(0)

        with pytest.raises(Unavailable), translated_errors():
            await (db.value(select(1)) if pooled else connection.fetch("SELECT 1"))
        connection.terminate()
    await db.close()
