"""How long commands take, from start to exit, on a company with many tasks. `python -m bench.commands [TASKS]`"""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

import roboco_common  # noqa: F401  (it must configure gRPC before anything imports that)
from tests.support.running import running_roboco
from tests.support.team import repository

ROUNDS = 15
COMMANDS = ("--help", "task list", "task list --open --search greeting", "task show 1", "inbox", "status", "costs")


async def main(tasks: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with running_roboco(Path(folder), "--no-agents", calls_per_minute=0) as roboco:
            await roboco.run("project", "add", await repository(Path(folder, "shop")))
            filing = {"project": "shop", "acceptance_criteria": ["It greets."]}
            for first in range(0, tasks, 10):
                batch = range(first, min(first + 10, tasks))
                await asyncio.gather(*(roboco.ceo.CreateTask(title=f"Add greeting {n}", **filing) for n in batch))
            print(f"{tasks:,} tasks, the median and the best of {ROUNDS} runs")
            for command in COMMANDS:
                times = []
                for _ in range(ROUNDS):
                    started = time.perf_counter()
                    await roboco.run(*command.split())
                    times.append((time.perf_counter() - started) * 1000)
                print(f"roboco {command:36} {statistics.median(times):5.0f} ms {min(times):5.0f} ms")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
