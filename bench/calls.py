"""Tool calls, start time and idle cost: RoboCo beside its peers. `python -m bench.calls [PART...]`

A run of all parts also draws the chart of docs/performance.md.
"""

import asyncio
import random
import re
import statistics
import sys
import tempfile
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

from bench.chart import draw
from bench.load import McpClient, http_session, idle_footprint, measure
from bench.peers import Paperclip, backlog_workloads
from roboco_bootstrap.children import child, reserved_port
from roboco_common.health import health_of
from roboco_common.home import SERVICES
from tests.support.company import eventually
from tests.support.running import Roboco, family
from tests.support.team import repository

CLIENTS, MANY_CLIENTS = 18, 180
SECONDS, IDLE_SECONDS, RESTARTS = 4, 40, 3
WORDS = re.findall(
    r"\w+", "parser cache retry window limit header schema index branch review login order cart test fix"
)


def text(number):
    return " ".join(random.Random(number).choices(WORDS, k=20)).capitalize() + "."


async def compare(product, workloads, results):
    """`workloads` has, for each client, its calls by name. Reads go first, on data of the same size for each product."""
    for name in sorted(workloads[0]):
        for clients in (1, CLIENTS) if name.startswith("write") else (CLIENTS,):
            measured = await measure([calls[name] for calls in workloads[:clients]], SECONDS)
            print(f"{product:14} {name:20} {clients:3} clients {measured}", flush=True)
            results.setdefault("calls", {}).setdefault(name, {})[str(clients)] = asdict(measured)


def record_footprint(product, results, restarts, footprint):
    results |= {
        "restart_seconds": statistics.median(restarts),
        "idle_mib": footprint[0],
        "idle_cpu_percent": footprint[1],
    }
    print(
        f"{product:14} restart {results['restart_seconds']:.2f} s, idle {footprint[0]:.0f} MiB, {footprint[1]:.2f}% CPU"
    )


def developers_only(count):
    """So that each client has a task in progress of its own."""
    roles = {f"dev-{number}": "developer" for number in range(count)} | {
        "qa": "qa",
        "doc": "documenter",
        "lead": "cell_pm",
    }
    return "[agents]\n" + "".join(
        f'{slug} = {{ role = "{role}", cell = "backend" }}\n' for slug, role in roles.items()
    )


async def roboco_workloads(roboco, session, folder, clients):
    repo = await repository(folder / "sample")
    await roboco.ceo.CreateProject(project={"git_url": str(repo), "test_command": "true"}, wait_seconds=60)

    async def seat(slug):
        return McpClient(session, roboco.endpoints.mcp_url, (await roboco.agent(slug)).token)

    lead = await seat("lead")

    async def create(number):
        criteria = [text(number + 1)]
        return await lead(
            "task_create",
            title=f"Task {number}",
            description=text(number),
            acceptance_criteria=criteria,
            project="sample",
        )

    async def developer(number):
        call, task_id = await seat(f"dev-{number}"), (await create(number))["task"]["id"]
        await call("task_claim", task_id=task_id)
        await call(
            "task_plan", task_id=task_id, approach=text(number), sub_tasks=["Build it.", "Test it."], start=True
        )
        for turn in range(3):
            await call("message_send", channel="backend-cell", type="technical", content=text(turn))
        return {
            "write: progress": lambda turn: call("task_progress", task_id=task_id, update=text(turn)),
            "write: message": lambda turn: call(
                "message_send", channel="backend-cell", type="technical", content=text(turn)
            ),
            "write: journal": lambda turn: call("journal_write", type="general", content=text(turn)),
            "write: create": create,
            "read: get": lambda turn: call("task_get", task_id=task_id),
            "read: scan": lambda turn: call("task_scan"),
            "read: list": lambda turn: call("task_list"),
            "read: channel page": lambda turn: call("channel_messages", channel="backend-cell"),
        }

    return [await developer(number) for number in range(clients)]


async def backlog_of_events(roboco):
    return sum(
        service.outbox_backlog + service.consumer_lag for service in await health_of(roboco.ceo.clients, SERVICES)
    )


async def bench_roboco(product, folder, session, results, **how):
    roboco = Roboco(folder, calls_per_minute=0, spawn_agents=False)
    roboco.home.path.mkdir(mode=0o700)
    roboco.home.company_file.write_text(developers_only(MANY_CLIENTS))
    async with roboco.up(**how):
        workloads = await roboco_workloads(roboco, session, folder, CLIENTS if how else MANY_CLIENTS)
        await compare(product, workloads, results)
        began = time.perf_counter()

        async def caught_up():
            return not await backlog_of_events(roboco)

        await eventually(caught_up)
        results["catch_up_seconds"] = time.perf_counter() - began
        print(f"{product:14} consumers caught up {results['catch_up_seconds']:.2f} s after the last write")
        if how:
            return
        for name in ("write: progress", "read: get"):
            many = await measure([calls[name] for calls in workloads], SECONDS)
            print(f"{product:14} {name:20} {MANY_CLIENTS} clients {many}")
            results["calls"][name][str(MANY_CLIENTS)] = asdict(many)


async def bench_footprint(product, folder, session, results):
    roboco, restarts = Roboco(folder), []
    for start in range(RESTARTS + 1):
        began = time.perf_counter()
        async with roboco.up():
            restarts.append(time.perf_counter() - began)
            if start == RESTARTS:
                footprint = await idle_footprint(partial(family, roboco.process.pid), IDLE_SECONDS)
    record_footprint(product, results, restarts[1:], footprint)


async def bench_paperclip(product, folder, session, results):
    paperclip, restarts = Paperclip(folder, session), []
    for start in range(RESTARTS + 1):
        async with paperclip.running(first=not start) as seconds:
            restarts.append(seconds)
            if start == RESTARTS:
                record_footprint(
                    product, results, restarts[1:], await idle_footprint(paperclip.processes, IDLE_SECONDS)
                )
    # It can hang for good under many writers. A restart keeps that from the other figures, and gives it another try.
    for name in ("read: get", "write: comment", "write: create"):
        for _ in range(RESTARTS):
            async with paperclip.running(first=False):
                workloads = await paperclip.workloads(CLIENTS, text)
                await compare(product, [{name: calls[name]} for calls in workloads], results)
            if not results["calls"][name][str(CLIENTS)]["errors"]:
                break


async def bench_backlog(product, folder, session, results):
    async with backlog_workloads(folder, CLIENTS, text) as workloads:
        await compare(product, workloads, results)


async def bench_bare(product, folder, session, results):
    log = folder / "bare.log"
    with reserved_port() as port:
        async with child([sys.executable, "-m", "bench.bare", str(port)], log=log):
            await eventually(lambda: "running on" in log.read_text())
            call = McpClient(session, f"http://127.0.0.1:{port}/mcp", "none")
            await compare(
                product, [{"write: nothing": lambda turn: call("nothing", update=text(turn))}] * CLIENTS, results
            )


STACK = ("python", "-m", "roboco_bootstrap.stack", str(Path(__file__).parents[1] / "deploy/compose.yaml"))
BENCHES = {
    "roboco": ("RoboCo", bench_roboco),
    "footprint": ("RoboCo", bench_footprint),
    "kafka": ("RoboCo, Kafka", partial(bench_roboco, command=STACK)),
    "paperclip": ("Paperclip", bench_paperclip),
    "backlog": ("Backlog.md", bench_backlog),
    "bare": ("Bare MCP", bench_bare),
}


async def main(names):
    results = {}
    async with http_session() as session:
        for product, bench in map(BENCHES.__getitem__, names or BENCHES):
            with tempfile.TemporaryDirectory(prefix="roboco-bench-") as folder:
                await bench(product, Path(folder), session, results.setdefault(product, {}))
    if not names:
        draw(results)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
