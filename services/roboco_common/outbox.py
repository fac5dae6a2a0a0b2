"""Relays a service's outbox to its topic: in order, at least once, from one replica at a time."""

import asyncio
import time
from collections.abc import Sequence

import asyncpg
from sqlalchemy import select

from roboco.events.v1.event_pb2 import Event
from roboco_common import tracing
from roboco_common.bus import Bus, Record
from roboco_common.connections import translated_errors
from roboco_common.database import Database
from roboco_common.loops import Loop
from roboco_common.protodata import moment
from roboco_common.schema import outbox

BATCH = 200
# An event leaves at once, unless a batch has just left: then it waits this long for each event of that batch.
# So batches grow with the load, and a busy company spends little on each event.
LINGER_SECONDS, LONGEST_LINGER = 0.01, 0.1
# Finds what a replica committed just before it died.
POLL_SECONDS = 5.0
QUIET_SECONDS = 120.0

_TURN = "hashtext(current_schema), 0"
_ANY_EVENT = select(outbox.c.id).limit(1)


async def relay(db: Database, bus: Bus, topic: str, loop: Loop) -> None:
    """Takes a connection of its own only while there are events: each is a process of Postgres."""
    while True:
        loop.woken.clear()
        if await db.row(_ANY_EVENT):
            with translated_errors():
                connection = await db.connections.dedicated()
                try:
                    await _relay_until_quiet(connection, bus, topic, loop)
                finally:
                    connection.terminate()
        else:
            loop.worked()
            await _until_woken(loop)


async def _relay_until_quiet(
    connection: asyncpg.Connection[asyncpg.Record], bus: Bus, topic: str, loop: Loop
) -> None:
    # A frozen replica loses its turn. A lost delete only repeats a delivery, so it need not wait for the disk.
    await connection.execute("SET idle_session_timeout = '60s'; SET synchronous_commit = off")
    busy_at = time.monotonic()
    while True:
        loop.woken.clear()
        await connection.execute(f"SELECT pg_advisory_lock({_TURN})")
        # No cursor: ids are given out before commit, so a slow transaction's rows can appear behind one.
        rows = await connection.fetch("SELECT id, key, event FROM outbox ORDER BY id LIMIT $1", BATCH)
        if rows:
            records = [Record(row["key"], row["event"]) for row in rows]
            await (_publish_traced(bus, topic, records) if tracing.is_on() else bus.publish(topic, records))
            busy_at = time.monotonic()
        await connection.execute(
            f"WITH sent AS (DELETE FROM outbox WHERE id = ANY($1::bigint[])) SELECT pg_advisory_unlock({_TURN})",
            [row["id"] for row in rows],
        )
        loop.worked()
        if time.monotonic() > busy_at + QUIET_SECONDS:
            return
        if len(rows) < BATCH:
            await asyncio.sleep(min(LINGER_SECONDS * len(rows), LONGEST_LINGER))
            await _until_woken(loop)


async def _until_woken(loop: Loop) -> None:
    timer = asyncio.get_running_loop().call_later(POLL_SECONDS, loop.wake)
    await loop.woken.wait()
    timer.cancel()


async def hold_relays(connection: asyncpg.Connection[asyncpg.Record], schemas: Sequence[str]) -> None:
    """Takes the turn of these schemas' relays, so that nothing is published until the connection unlocks."""
    await connection.execute("SELECT pg_advisory_lock(hashtext(name), 0) FROM unnest($1::text[]) AS name", schemas)


async def _publish_traced(bus: Bus, topic: str, records: list[Record]) -> None:
    """Gives each event a span from its transaction until the bus has it, under which its consumers continue."""
    spans, taken = [], time.time()
    for index, record in enumerate(records):
        if (event := Event.FromString(record.value)).traceparent:
            name = f"outbox to {bus.name}: {event.payload.TypeName().rpartition('.')[2]}"
            made = moment(event.time)
            waited = round((taken - made.timestamp()) * 1000, 1)
            spans.append(tracing.open_span(name, event.traceparent, made, topic=topic, outbox_wait_ms=waited))
            event.traceparent = spans[-1].traceparent
            records[index] = Record(record.key, event.SerializeToString())
    try:
        await bus.publish(topic, records)
    except Exception:
        # The bus may have stored some of them, so their spans must exist too.
        for span in spans:
            span.fail("The bus did not confirm the event. It is sent again.")
        raise
    finally:
        for span in spans:
            span.end(time.time_ns())
