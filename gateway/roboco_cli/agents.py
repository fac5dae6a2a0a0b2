"""Watching and steering the agents."""

from typing import Annotated

import typer

from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco.orchestrator.v1 import run_pb2
from roboco.orchestrator.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from roboco_cli.connection import WAIT_SECONDS, call
from roboco_cli.options import AgentName, Json, Limit, NoWait, Watch, text_or_stdin
from roboco_cli.output import (
    Part,
    bullets,
    listing,
    present,
    print_json,
    progress,
    report,
    section,
    show,
    state,
    table,
)
from roboco_cli.text import clock, one_line, usd
from roboco_common.protodata import enum_label, moment

Anyone = Annotated[str, typer.Argument(metavar="AGENT", help="Default: the whole company.", show_default=False)]


def _doing(agent: run_pb2.Agent) -> str:
    if agent.HasField("wait"):
        return f"waits for {agent.wait.waiting_for}"
    if agent.HasField("run"):
        return f"{agent.run.reason} {agent.run.task_id}"
    return "paused" if agent.paused else "in use by a person" if agent.in_use_by_person else ""


def _draw(agents: list[run_pb2.Agent]) -> Part:
    rows = (
        (
            a.slug,
            a.role,
            a.team,
            a.model,
            state(enum_label(run_pb2.AgentState, a.state)),
            usd(a.cost_today_usd),
            _doing(a),
        )
        for a in agents
    )
    return table(("agent", "role", "team", "model", "state", "today>", "doing*"), rows)


async def list_agents(as_json: Json = False, watch: Watch = False) -> None:
    """List the agents, and what each is doing."""

    async def fetch() -> list[run_pb2.Agent]:
        return list((await call(OrchestratorServiceStub).GetStatus(pb.GetStatusRequest())).agents)

    await present(fetch, _draw, as_json, watch)


def _report_start(started: pb.SpawnAgentResponse | pb.RestartAgentResponse, as_json: bool) -> None:
    slug = started.agent.slug
    held = f"{slug} starts once this has passed: {started.held_by}"
    report(
        started,
        as_json,
        held if started.held_by else f"{slug} is starting. Follow it: roboco agent logs {slug} --watch",
    )


async def spawn(
    agent: AgentName,
    prompt: Annotated[str, typer.Option(metavar="TEXT", help="What it is started for. - reads stdin.")] = "",
    as_json: Json = False,
) -> None:
    """Start an agent, even if it has no task."""
    request = pb.SpawnAgentRequest(agent=agent, prompt=text_or_stdin(prompt))
    _report_start(await call(OrchestratorServiceStub).SpawnAgent(request), as_json)


async def restart(agent: AgentName, as_json: Json = False) -> None:
    """End an agent's run, and start it with a fresh conversation."""
    _report_start(await call(OrchestratorServiceStub).RestartAgent(pb.RestartAgentRequest(agent=agent)), as_json)


async def stop(agent: AgentName, as_json: Json = False) -> None:
    """End an agent's run, keeping its work, and pause the agent."""
    stopped = (await call(OrchestratorServiceStub).StopAgent(pb.StopAgentRequest(agent=agent))).agent
    report(stopped, as_json, f"{stopped.slug} is stopped. `roboco resume {stopped.slug}` lets it work again.")


async def steer(
    agent: AgentName,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="- reads stdin.")],
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Tell an agent something, with its next tool result. One that is not running is started."""
    orchestrator = call(OrchestratorServiceStub)
    spawns = (await orchestrator.GetStatus(pb.GetStatusRequest())).spawns_agents
    wait = WAIT_SECONDS if spawns and not no_wait else 0
    request = pb.SteerAgentRequest(agent=agent, text=text_or_stdin(text), wait_seconds=wait)
    with progress("Waiting for the agent to have it. It is kept if you press Ctrl-C."):
        wake = (await orchestrator.SteerAgent(request)).wake
    later = f"It is kept, and {wake.agent} gets it with its next tool result or its next run."
    report(wake, as_json, f"{wake.agent} has it, in {wake.run_id}." if wake.HasField("delivery_time") else later)


def _draw_wakes(wakes: list[run_pb2.Wake]) -> Part:
    rows = (
        (w.create_time, w.reason, w.sender, w.run_id if w.HasField("delivery_time") else "not yet", w.text)
        for w in wakes
    )
    return table(("when", "reason", "from", "delivered", "text*"), rows, "Nothing.")


async def told(agent: AgentName, limit: Limit = None, as_json: Json = False, watch: Watch = False) -> None:
    """List what an agent was told or is still to be told, and in which run it had it."""
    method = call(OrchestratorServiceStub).ListWakes
    await listing(method, pb.ListWakesRequest(agent=agent), "wakes", _draw_wakes, limit, as_json, watch)


async def logs(
    agent: Annotated[
        str, typer.Argument(metavar="AGENT|RUN", help="An agent's latest run, or one such as RUN-12.")
    ],
    tail: Annotated[int, typer.Option("--tail", "-n", min=0, max=10**6, metavar="N", help="Only the newest.")] = 0,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", "--follow", "-f", help="Follow it until the run ends.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print a run's transcript, with secrets masked."""
    names_run = agent.strip().lower().removeprefix("run").lstrip("-_ #").isdigit()
    request = pb.GetTranscriptRequest(**{"run_id" if names_run else "agent": agent}, after=-tail)  # type: ignore[arg-type]
    gathered: list[run_pb2.TranscriptEntry] = []
    while True:
        found = await call(OrchestratorServiceStub).GetTranscript(request)
        for entry in found.entries:
            if not as_json:
                show(
                    section(one_line(f"{clock(moment(entry.time))}  {entry.kind} {entry.tool}"), entry.text or " ")
                )
            elif watch:
                print_json(entry, indent=None)
            else:
                gathered.append(entry)
        if found.finished or not (found.entries or watch):
            break
        after = found.entries[-1].number if found.entries else max(request.after, 0)
        request = pb.GetTranscriptRequest(run_id=found.run.id, after=after, wait_seconds=WAIT_SECONDS * watch)
    run = found.run
    outcome = enum_label(run_pb2.Outcome, run.outcome) or "still running"
    if not (as_json and watch):
        report(gathered, as_json, " ", f"{run.id} of {run.agent}: {outcome}, {usd(run.cost_usd)}. {run.detail}")


async def pause(agent: Anyone = "", as_json: Json = False) -> None:
    """Start no more runs, of one agent or of all. Live runs end before their next model call."""
    await call(OrchestratorServiceStub).Pause(pb.PauseRequest(agent=agent))
    undo = f"roboco resume {agent}".strip()
    report({"paused": True}, as_json, f"{agent or 'The company'} is paused. `{undo}` lets it go on.")


async def resume(agent: Anyone = "", as_json: Json = False) -> None:
    """Lift the pause and every other hold, on one agent or on all."""
    holds = (await call(OrchestratorServiceStub).Resume(pb.ResumeRequest(agent=agent))).holds
    remaining = section("Still held", bullets(f"{hold.agent or 'Everyone'}: {hold.detail}" for hold in holds))
    report({"paused": False, "holds": holds}, as_json, f"{agent or 'The company'} is resumed.", remaining)


async def meeting(
    agenda: Annotated[str, typer.Argument(metavar="AGENDA", help="- reads stdin.")], as_json: Json = False
) -> None:
    """Start the Product Owner and the Head of Marketing on one agenda."""
    called = await call(OrchestratorServiceStub).CallBoardMeeting(
        pb.CallBoardMeetingRequest(agenda=text_or_stdin(agenda))
    )
    report(
        called,
        as_json,
        f"Called {' and '.join(called.attendees)}. Follow them: roboco channel read board-private --watch",
    )
