"""The embedded bus: one ordered log in Postgres. Of each group, the member that holds its lock consumes."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import asyncpg

from roboco_common.bus import RETENTION_DAYS, Handler, Record
from roboco_common.connections import translated_errors

BATCH = 200
# NOTIFY is only a hint. This is also how soon a standby member takes over.
POLL_SECONDS = 5.0
# A position that is saved late only repeats a delivery.
SAVE_SECONDS = 1.0
PRUNE_SECONDS = 3600.0

_PUBLISH = """
    WITH moved AS (
        INSERT INTO head VALUES (1, cardinality($2::bytea[]))
        ON CONFLICT (id) DO UPDATE SET position = head.position + excluded.position
        RETURNING position - cardinality($2::bytea[]) AS start
    ), stored AS (
        INSERT INTO log (position, topic, value)
        SELECT start + number, $1, value FROM moved, unnest($2::bytea[]) WITH ORDINALITY AS batch (value, number)
    )
    SELECT pg_notify('roboco_bus', $1)
"""
# The head comes from the same snapshot, so a group moves past other topics' records too.
_READ = """
    SELECT head.position AS head, batch.position, batch.value FROM head LEFT JOIN LATERAL (
        SELECT position, value FROM log WHERE position > $1 AND topic = ANY($2::text[]) ORDER BY position LIMIT $3
    ) AS batch ON true ORDER BY batch.position
"""
_SAVE = """
    INSERT INTO offsets SELECT $1, $2 FROM set_config('synchronous_commit', 'off', true)
    ON CONFLICT (consumer_group) DO UPDATE SET position = excluded.position
"""
_LAG = """
    SELECT count(*) FROM log WHERE topic = ANY($2::text[])
    AND position > coalesce((SELECT position FROM offsets WHERE consumer_group = $1), 0)
"""
# Never past the slowest group: a company that was off for a month loses no event.
_PRUNE = """
    DELETE FROM log WHERE position <= (SELECT min(position) FROM offsets) AND position < coalesce(
        (SELECT position FROM log WHERE published_at > now() - make_interval(days => $1) ORDER BY position LIMIT 1),
        (SELECT position + 1 FROM head))
"""


class PostgresBus:
    """All of a process's traffic shares one connection, which also listens and holds the groups' locks."""

    name = "postgres"

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: asyncpg.Connection[asyncpg.Record] | None = None
        self._using = asyncio.Lock()
        self._listeners: dict[asyncio.Event, Sequence[str]] = {}
        # The groups whose lock the current connection holds, each with the member that took it.
        self._held: dict[str, asyncio.Event] = {}
        self._pruned_at = time.monotonic() - PRUNE_SECONDS + 60

    async def publish(self, topic: str, records: Sequence[Record]) -> None:
        await self._fetch(_PUBLISH, topic, [record.value for record in records])
        if time.monotonic() > self._pruned_at + PRUNE_SECONDS:
            self._pruned_at = time.monotonic()
            await self._fetch(_PRUNE, RETENTION_DAYS)

    async def consume(self, group: str, topics: Sequence[str], handle: Handler) -> None:
        news = asyncio.Event()
        self._listeners[news] = topics
        try:
            while not await self._take(group, news):
                await handle([])
                await asyncio.sleep(1)
            await self._follow(group, topics, handle, news)
        finally:
            del self._listeners[news]
            if self._held.get(group) is news:
                del self._held[group]
                with suppress(Exception):
                    await self._fetch("SELECT pg_advisory_unlock(hashtext($1), 1)", group)

    async def rewind(self, group: str, topics: Sequence[str]) -> None:
        await self._fetch(_SAVE, group, 0)

    async def lag(self, group: str, topics: Sequence[str]) -> int:
        [[behind]] = await self._fetch(_LAG, group, topics)
        return int(behind)

    async def close(self) -> None:
        if self._connection:
            self._connection.terminate()

    async def _take(self, group: str, member: asyncio.Event) -> bool:
        if group in self._held:
            return False
        [[taken]] = await self._fetch("SELECT pg_try_advisory_lock(hashtext($1), 1)", group)
        return bool(taken) and self._held.setdefault(group, member) is member

    async def _follow(self, group: str, topics: Sequence[str], handle: Handler, news: asyncio.Event) -> None:
        rows = await self._fetch("SELECT position FROM offsets WHERE consumer_group = $1", group)
        position = rows[0]["position"] if rows else 0
        saved, saved_at = position if rows else None, 0.0
        while self._held.get(group) is news:
            news.clear()
            rows = await self._fetch(_READ, position, topics, BATCH)
            await handle([row["value"] for row in rows if row["position"]])
            if rows:
                position = rows[-1]["position" if len(rows) == BATCH else "head"]
            if position != saved and time.monotonic() > saved_at + SAVE_SECONDS:
                await self._fetch(_SAVE, group, position)
                saved, saved_at = position, time.monotonic()
            if len(rows) < BATCH:
                timer = asyncio.get_running_loop().call_later(
                    POLL_SECONDS if position == saved else SAVE_SECONDS, news.set
                )
                await news.wait()
                timer.cancel()
        raise ConnectionError("The connection to the event log was lost.")

    async def _fetch(self, query: str, *arguments: Any) -> list[asyncpg.Record]:
        async with self._using:
            with translated_errors():
                if self._connection is None or self._connection.is_closed():
                    self._held.clear()
                    self._connection = await asyncpg.connect(self._url, timeout=10, command_timeout=60)
                    # A frozen process stops polling, and so gives up its groups.
                    await self._connection.execute("SET idle_session_timeout = '60s'")
                    await self._connection.add_listener("roboco_bus", self._announce)
                return await self._connection.fetch(query, *arguments)

    def _announce(self, _connection: object, _pid: int, _channel: str, topic: object) -> None:
        for news, topics in self._listeners.items():
            if topic in topics:
                news.set()
