"""Events and their observers. `python -m bench.events [delivery] [audit] [tracing]`"""

import asyncio
import logging
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import uuid4

from bench.calls import CLIENTS, SECONDS, developers_only, roboco_workloads, text
from bench.load import http_session, measure, total
from roboco.events.v1.event_pb2 import CallRefused, Event
from roboco.events.v1.messaging_events_pb2 import MessageSent
from roboco.events.v1.task_events_pb2 import TaskUpdated
from roboco_bootstrap.kafka import local_kafka
from roboco_bootstrap.postgres import embedded_postgres
from roboco_common.bus import Record, topic_of
from tests.support.collector import collecting
from tests.support.company import Storage, eventually, running_company
from tests.support.running import Roboco, family

RATES = (10, 500)
AUDITED_EVENTS = 30_000
TRACING_ROUNDS = 3
TRACED_CALLS = ("write: progress", "read: get")


@asynccontextmanager
async def companies(folder):
    """Starts services in this process, on either bus."""
    async with (
        embedded_postgres(folder / "postgres") as url,
        local_kafka(folder / "kafka") as servers,
        Storage.created(url, folder / "storage") as storage,
    ):
        yield lambda bus, *components: running_company(
            storage, folder / bus, components, kafka=servers if bus == "kafka" else None
        )


async def delays_at(service, rate):
    """From just before each commit until a consumer is handed the event, in milliseconds."""
    committed, delays = {}, []

    async def handle(records):
        now = time.perf_counter()
        keys = (Event.FromString(record).task_id for record in records)
        delays.extend((now - committed.pop(key)) * 1000 for key in keys if key in committed)

    async def emit():
        async with service.db.transaction() as tx:
            tx.emit(CallRefused(), task_id=(key := uuid4().hex))
            committed[key] = time.perf_counter()

    consuming = asyncio.create_task(service.bus.consume(f"bench {rate}", [topic_of(service.name)], handle))
    for count in (1, rate, rate * SECONDS):
        delays.clear()
        async with asyncio.TaskGroup() as writers:
            begin = time.perf_counter()
            for number in range(count):
                await asyncio.sleep(begin + number / rate - time.perf_counter())
                writers.create_task(emit())
        await eventually(lambda: not committed)
    consuming.cancel()
    await asyncio.wait([consuming])
    return delays


async def delivery(folder):
    async with companies(folder) as start:
        for bus in ("postgres", "kafka"):
            async with start(bus, "journal") as company:
                for rate in RATES:
                    delays = await delays_at(company.service("journal"), rate)
                    p50, p99 = statistics.median(delays), statistics.quantiles(delays, n=100)[98]
                    print(f"commit to consumer, {bus:8} at {rate:3}/s: p50 {p50:5.1f} ms, p99 {p99:5.1f} ms")


def work_of(agent, number):
    """What agents do at their top rate: progress updates and messages."""
    task_id = f"TASK-{number % CLIENTS + 1}"
    event = Event(id=str(uuid4()), actor=agent, task_id=task_id, run_id="RUN-1")
    event.time.GetCurrentTime()
    task = {"id": task_id, "title": text(0), "assigned_to": agent}
    message = {"id": number, "channel": "all-hands", "sender": agent, "content": text(number)}
    event.payload.Pack(
        MessageSent(message=message)
        if number % 2
        else TaskUpdated(task=task, action="progress", note=text(number))
    )
    return Record(task_id, event.SerializeToString())


async def audit_rate(start, bus):
    async with start(bus, "audit") as company:
        agents, service = list(company.process.company.agents), company.service("audit")
        records = [work_of(agents[number % len(agents)], number) for number in range(AUDITED_EVENTS + 1)]

        async def recorded(count):
            await eventually(lambda: company.sql("SELECT FROM audit.trail_head WHERE position >= $1", count), 600)

        await service.bus.publish(topic_of("messaging"), records[:1])
        await recorded(1)
        began = time.perf_counter()
        for first in range(1, len(records), 1000):
            await service.bus.publish(topic_of("messaging"), records[first : first + 1000])
        await recorded(len(records))
        written = time.perf_counter()
        assert (await company.ceo.VerifyTrail()).intact
        verified = time.perf_counter()
        # The other bus's run has left dead rows.
        await company.sql("VACUUM FULL audit.trail")
        [[size]] = await company.sql("SELECT pg_total_relation_size('audit.trail')")
    print(
        f"audit, {bus:8}: records {AUDITED_EVENTS / (written - began):,.0f} events/s, "
        f"verifies {AUDITED_EVENTS / (verified - written):,.0f}/s, {size / AUDITED_EVENTS:.0f} bytes each"
    )


async def audit(folder):
    async with companies(folder) as start:
        for bus in ("postgres", "kafka"):
            await audit_rate(start, bus)


async def calls_with(folder, env):
    """For each kind of call: calls a second, and milliseconds of CPU for each, in all of RoboCo's processes."""
    roboco, results = Roboco(folder, env, calls_per_minute=0, spawn_agents=False), {}
    roboco.home.path.mkdir(mode=0o700)
    roboco.home.company_file.write_text(developers_only(CLIENTS))

    def cpu_seconds():
        return total(family(roboco.process.pid), lambda process: sum(process.cpu_times()[:2]))

    async with roboco.up(), http_session() as session:
        workloads = await roboco_workloads(roboco, session, folder, CLIENTS)
        for name in TRACED_CALLS:
            began, used = time.perf_counter(), cpu_seconds()
            rate = (await measure([calls[name] for calls in workloads], SECONDS)).per_second
            results[name] = rate, (cpu_seconds() - used) / (time.perf_counter() - began) / rate * 1000
    return results


async def tracing(folder):
    off, on = [], []
    with collecting() as collector:
        for number in range(TRACING_ROUNDS):
            off.append(await calls_with(folder / f"off-{number}", {}))
            on.append(await calls_with(folder / f"on-{number}", {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}))
    assert collector.bodies["/v1/traces"]
    for name in TRACED_CALLS:
        (rate, cpu), (traced_rate, traced_cpu) = (
            [statistics.median(result[name][part] for result in rounds) for part in (0, 1)] for rounds in (off, on)
        )
        print(
            f"{name:16} off {rate:.0f}/s, {cpu:.2f} ms of CPU; with traces and metrics {traced_rate:.0f}/s, "
            f"{traced_cpu:.2f} ms: {1 - traced_rate / rate:.0%} less"
        )


async def main(names):
    # It logs each retry while a new broker sets itself up.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    parts = {part.__name__: part for part in (delivery, audit, tracing)}
    for name in names or parts:
        with tempfile.TemporaryDirectory() as folder:
            await parts[name](Path(folder))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
