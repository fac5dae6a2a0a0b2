"""Runs components in one process: `python -m roboco_bootstrap.host task project`."""

import asyncio
import gc
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib import import_module

lazy import uvloop

from roboco_bootstrap.company import load_company
from roboco_bootstrap.programs import program
from roboco_bootstrap.supervisor import report_ready, reporting_errors
from roboco_common.clock import Clock
from roboco_common.home import SERVICES, Home
from roboco_common.logs import start_logging
from roboco_common.process import Process
from roboco_common.settings import Settings, load_settings
from roboco_common.telemetry import telemetry

COMPONENTS = (*SERVICES, "mcp", "gateway")
# These need the stock event loop: uvloop starts a program by forking, which gRPC does not survive well.
START_PROGRAMS = {"project", "orchestrator"}


@asynccontextmanager
async def hosting(names: Sequence[str], home: Home, settings: Settings, clock: Clock) -> AsyncIterator[Process]:
    async with Process(home, settings, load_company(home), clock, program) as process:
        for name in names:
            await import_module(f"roboco_{name}.main").start(process)
        if process.backend:
            await process.backend.start()
        yield process


async def run(names: Sequence[str]) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    home = Home.locate()
    start_logging(settings := load_settings(home))
    # A long name would push each span's own name out of a trace viewer's column.
    with telemetry("+".join(names) if len(names) <= 2 else "services"):
        async with hosting(names, home, settings, Clock()):
            # What start-up made lives for good, so the collector need not walk it again.
            gc.freeze()
            # A call frees nearly all that it makes, so frequent collections would find little.
            gc.set_threshold(10_000)
            report_ready()
            await stopping.wait()


def main() -> None:
    names = sys.argv[1:]
    if not names or not set(names) <= set(COMPONENTS):
        sys.exit(f"Name one or more of: {', '.join(COMPONENTS)}")
    with reporting_errors():
        if START_PROGRAMS.isdisjoint(names):
            uvloop.run(run(names))
        else:
            asyncio.run(run(names))


if __name__ == "__main__":
    main()
