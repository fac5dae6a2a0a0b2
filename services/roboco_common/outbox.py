"""Relays a service's outbox to its topic: in order, at least once, from one replica at a time."""

import asyncio

from roboco_common.bus import Bus, Record
from roboco_common.database import Database, translated_errors
from roboco_common.loops import Loop

BATCH = 200
# The first event leaves at once. Those that follow within this time leave together, which saves round trips.
LINGER_SECONDS = 0.015
# Finds what a replica committed just before it died.
POLL_SECONDS = 5.0

_TURN = "hashtext(current_schema), 0"


async def relay(db: Database, bus: Bus, topic: str, loop: Loop) -> None:
    with translated_errors():
        connection = await db.connect()
        try:
            # A frozen replica loses its turn. A lost delete only repeats a delivery, so it need not wait for the disk.
            await connection.execute("SET idle_session_timeout = '60s'; SET synchronous_commit = off")
            while True:
                loop.woken.clear()
                await connection.execute(f"SELECT pg_advisory_lock({_TURN})")
                # No cursor: ids are given out before commit, so a slow transaction's rows can appear behind one.
                rows = await connection.fetch("SELECT id, key, event FROM outbox ORDER BY id LIMIT $1", BATCH)
                if rows:
                    await bus.publish(topic, [Record(row["key"], row["event"]) for row in rows])
                await connection.execute(
                    f"WITH sent AS (DELETE FROM outbox WHERE id = ANY($1::bigint[])) SELECT pg_advisory_unlock({_TURN})",
                    [row["id"] for row in rows],
                )
                loop.worked()
                if len(rows) < BATCH:
                    await asyncio.sleep(LINGER_SECONDS)
                    timer = asyncio.get_running_loop().call_later(POLL_SECONDS, loop.wake)
                    await loop.woken.wait()
                    timer.cancel()
        finally:
            connection.terminate()
