"""The part of `roboco up` that stays. It imports next to nothing, so that it needs little memory."""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass
from functools import partial

from roboco_bootstrap.children import PYTHON, child
from roboco_bootstrap.postgres import Postgres
from roboco_bootstrap.supervisor import Supervisor, reporting_errors, say, supervise
from roboco_common.home import Home

# They stop from the last to the first: the orchestrator needs the others to save its agents' work.
PROCESSES = {
    "services": ("task", "project", "journal", "notification", "messaging", "audit"),
    "gateways": ("mcp", "gateway"),
    "orchestrator": ("orchestrator",),
}
MODEL_VARIABLES = ("ANTHROPIC_", "CLAUDE_CODE_OAUTH_TOKEN")


@dataclass(frozen=True)
class Plan:
    lock: int
    postgres_port: int | None
    tls: bool
    agents: bool
    spawn: list[str]

    @property
    def command(self) -> list[str]:
        return [*PYTHON, "roboco_bootstrap.resident", json.dumps(asdict(self))]


def environment_for(components: Sequence[str]) -> dict[str, str]:
    """Only the orchestrator gets the model credential, and nobody the database's admin URL."""
    hidden = ("ROBOCO_DATABASE_URL", *(() if "orchestrator" in components else MODEL_VARIABLES))
    return {name: value for name, value in os.environ.items() if not name.startswith(hidden)}


async def run_company(home: Home, plan: Plan, supervisor: Supervisor) -> None:
    async with AsyncExitStack() as stack:
        stack.callback(home.endpoints_file.unlink, missing_ok=True)
        if plan.postgres_port:
            tls = (home.tls_server_file, home.tls_authority_file) if plan.tls else None
            postgres = Postgres.at(home.path / "postgres", plan.postgres_port, tls=tls)
            await stack.enter_async_context(supervisor.keeping({"Postgres": postgres.running}))
        for name, components in PROCESSES.items():
            command = [*PYTHON, "roboco_bootstrap.host", *components]
            start = supervisor.reporting(command, environment_for(components), holding=[plan.lock])
            await stack.enter_async_context(supervisor.keeping({f"The {name} process": start}))
        await supervisor.until_reported(len(PROCESSES))
        await announce(home, supervisor, plan.agents)
        stack.callback(say, "Stopping. All work is kept.")
        if plan.spawn:
            await stack.enter_async_context(child([*PYTHON, "roboco_bootstrap.spawn", *plan.spawn]))
        await asyncio.Event().wait()


async def announce(home: Home, supervisor: Supervisor, agents: bool) -> None:
    """Ends the start, once the `roboco` command has the token that it needs."""
    while not home.ceo_token_file.exists():
        await asyncio.sleep(0.02)
    supervisor.ready = True
    say(_greeting(home, agents))


def _greeting(home: Home, agents: bool) -> str:
    endpoints = home.read_endpoints()
    lines = [
        "RoboCo is ready. Ctrl-C stops it.",
        f"  Dashboard  {endpoints.dashboard_url}  (`roboco open` logs you in)",
        f"  MCP        {endpoints.mcp_url}",
        f"  Home       {home.path}",
    ]
    if not agents:
        lines.append("No agent will be started.")
    elif not any(os.environ.get(name, "").strip() for name in ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")):
        lines.append(
            "Agents are held, because there is no model credential. Start again with ANTHROPIC_API_KEY set,\n"
            "or with CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`."
        )
    if not (home.path / "projects").exists():
        lines += [
            "Next, in another terminal:",
            "  roboco project add ./my-repo",
            '  roboco task create "Add a greeting" --project my-repo --criterion "greet() returns hello"',
        ]
    return "\n".join(lines)


if __name__ == "__main__":
    with reporting_errors():
        asyncio.run(supervise(partial(run_company, Home.locate(), Plan(**json.loads(sys.argv[1])))))
