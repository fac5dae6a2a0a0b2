"""Closed-loop load: each client sends its next call when the last one is answered."""

import asyncio
import json
import statistics
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import count

import aiohttp
import psutil

from tests.support.mcp import ENVELOPE, REVISION

WARM_UP_SECONDS = 1.0
PATIENCE_SECONDS = 20.0
SETTLE_SECONDS = 20.0


@dataclass(frozen=True)
class Measured:
    per_second: float
    p50_ms: float
    p99_ms: float
    errors: int

    def __str__(self):
        return (
            f"{self.per_second:6.0f}/s  p50 {self.p50_ms:6.1f} ms  p99 {self.p99_ms:7.1f} ms  {self.errors} errors"
        )


async def measure(calls, seconds):
    """`calls` has one async function for each client, which gets the number of its call."""
    begin = time.perf_counter() + WARM_UP_SECONDS
    end, times, errors = begin + seconds, [], []

    async def client(call):
        for number in count():
            if (sent := time.perf_counter()) >= end:
                return
            try:
                await asyncio.wait_for(call(number), PATIENCE_SECONDS)
            except Exception as error:
                errors.append(error)
                await asyncio.sleep(0.1)
            else:
                if (answered := time.perf_counter()) >= begin:
                    times.append((answered - sent) * 1000)

    await asyncio.gather(*map(client, calls))
    if errors:
        print(f"  The first error: {errors[0]!r}"[:300])
    if len(times) < 2:
        return Measured(0, float("inf"), float("inf"), len(errors))
    p99 = statistics.quantiles(times, n=100, method="inclusive")[98]
    return Measured(len(times) / (time.perf_counter() - begin), statistics.median(times), p99, len(errors))


@asynccontextmanager
async def http_session():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True) as session:
        yield session


class McpClient:
    """One agent's calls over streamable HTTP, as Claude Code sends them."""

    _uses = count()

    def __init__(self, session, url, token):
        self._session, self._url = session, url
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": REVISION,
            "Mcp-Method": "tools/call",
        }

    async def __call__(self, tool, /, **arguments):
        meta = ENVELOPE | {"claudecode/toolUseId": f"toolu_{time.time_ns()}_{next(self._uses)}"}
        params = {"name": f"roboco_{tool}", "arguments": arguments, "_meta": meta}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        async with self._session.post(
            self._url, json=body, headers=self._headers | {"Mcp-Name": params["name"]}
        ) as reply:
            result = (await reply.json())["result"]
        if result.get("isError"):
            raise RuntimeError(result["content"][0]["text"])
        return json.loads(result["content"][0]["text"])


def total(processes, quantity):
    amounts = []
    for process in processes:
        with suppress(psutil.Error):
            amounts.append(quantity(process))
    return sum(amounts)


async def idle_footprint(processes, seconds):
    """PSS in MiB, and CPU as a percentage of one core. `processes` gives all that belong to the product."""

    def cpu_seconds():
        return total(processes(), lambda process: sum(process.cpu_times()[:4]))

    await asyncio.sleep(SETTLE_SECONDS)
    before = cpu_seconds()
    await asyncio.sleep(seconds)
    cpu = (cpu_seconds() - before) / seconds * 100
    return total(processes(), lambda process: process.memory_full_info().pss) / 2**20, cpu
