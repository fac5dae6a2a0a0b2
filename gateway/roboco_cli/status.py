"""Whether the company is ready."""

import asyncio
import time
from dataclasses import asdict
from typing import Annotated, Any

import typer

from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco.orchestrator.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from roboco_cli.connection import call, clients, disconnect
from roboco_cli.options import Json, Watch
from roboco_cli.output import Part, bullets, fields, page, present, section, state, table
from roboco_cli.text import usd
from roboco_common.errors import SetupError, Unavailable
from roboco_common.health import components_down
from roboco_common.home import Home
from roboco_common.protodata import to_data


async def _read_status() -> dict[str, Any]:
    home = Home.locate()
    endpoints = home.read_endpoints()
    if down := await components_down(clients(), endpoints):
        raise Unavailable(
            "NOT_READY",
            f"The company in {home.path} is not ready. These do not serve: {', '.join(down)}. "
            "Start it with `roboco up`. If that is running, wait, or read its output.",
        )
    answer = await call(OrchestratorServiceStub).GetStatus(pb.GetStatusRequest())
    return asdict(endpoints) | to_data(answer, defaults=True)


def _draw(status: dict[str, Any]) -> Part:
    running = [agent for agent in status["agents"] if agent["run"]]
    today = status["today"] or {"spent_usd": 0, "limit_usd": 0}
    return page(
        "The company is paused. `roboco resume` lets it go on." if status["paused"] else "The company is ready.",
        fields(
            {
                "Dashboard": f"{status['dashboard_url']} (`roboco open` logs you in)",
                "MCP": status["mcp_url"],
                "gRPC": ", ".join(dict.fromkeys(status["grpc"].values())),
                "Agents": f"{len(running)} of {len(status['agents'])} running"
                + ("" if status["spawns_agents"] else "; none is started under --no-agents"),
                "Today": f"{usd(today['spent_usd'])} of {usd(today['limit_usd'])}",
                "Breaker": "" if status["breaker"] == "closed" else status["breaker"] or "",
            }
        ),
        section("Held", bullets(f"{hold['agent'] or 'Everyone'}: {hold['detail']}" for hold in status["holds"])),
        section(
            "Running",
            table(
                ("agent", "state", "task", "reason", "cost>"),
                (
                    (
                        a["slug"],
                        state(a["state"]),
                        a["run"]["task_id"],
                        a["run"]["reason"],
                        usd(a["run"]["cost_usd"]),
                    )
                    for a in running
                ),
            ),
        ),
    )


async def status(
    wait: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for it to be ready.")] = 0,
    as_json: Json = False,
    watch: Watch = False,
) -> None:
    """Say whether the company is ready, and where it listens. The exit code is 0 once it is."""
    give_up = time.monotonic() + wait

    async def fetch() -> dict[str, Any]:
        while True:
            try:
                return await _read_status()
            except SetupError, Unavailable:
                if time.monotonic() >= give_up:
                    raise
            # A company that is starting may listen elsewhere than the last one did.
            await disconnect()
            await asyncio.sleep(0.2)

    await present(fetch, _draw, as_json, watch)
