"""Tools with which an agent waits or ends its run, and the CEO's controls over agents and money."""

from typing import Any

from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco_common.company import Role
from roboco_common.guidance import STOP
from roboco_common.protodata import to_data
from roboco_mcp.replies import Reply, present, reply
from roboco_mcp.tool import Call, Tool, answers, pages

NEWEST_ENTRIES = 20


async def wait(call: Call, request: pb.WaitRequest) -> Reply:
    request.wait_seconds = call.patience
    if news := (await call.send(request)).news:
        return reply("answered", "Go on with this news, or wait again if it is not your answer.", news=list(news))
    if call.caller.run_id:
        return reply("waiting", "Nothing yet. Stop: RoboCo starts you again when there is news.", STOP)
    return reply("waiting", "Nothing yet. Look again later.", "WAIT")


async def idle(call: Call, request: pb.GoIdleRequest) -> Reply:
    await call.send(request)
    return reply("idle", "Stop: RoboCo starts you again when there is work.", STOP)


def _run(run: Any) -> dict[str, Any]:
    return {name: value for name, value in to_data(run).items() if not name.endswith("_tokens")}


def _agent(agent: Any) -> dict[str, Any]:
    return present(
        slug=agent.slug,
        state=to_data(agent).get("state"),
        task_id=agent.run.task_id or agent.wait.task_id,
        waiting_for=agent.wait.waiting_for,
        paused=agent.paused,
        in_use_by_person=agent.in_use_by_person,
        cost_today_usd=round(agent.cost_today_usd, 2),
    )


async def status(call: Call, request: pb.GetStatusRequest) -> Reply:
    found = await call.send(request)
    return reply("ok", **to_data(found) | {"agents": [_agent(agent) for agent in found.agents]})


async def control(call: Call, request: Any) -> Reply:
    changed = await call.send(request)
    return reply("ok", getattr(changed, "held_by", "") or "It is under way.", agent=_agent(changed.agent))


async def steer(call: Call, request: pb.SteerAgentRequest) -> Reply:
    await call.send(request)
    return reply("sent", "The agent gets it with its next tool result, or is started for it.")


async def transcript(call: Call, request: pb.GetTranscriptRequest) -> Reply:
    request.after = call.arguments.get("after", -NEWEST_ENTRIES)
    found = await call.send(request)
    entries = [present(number=e.number, kind=e.kind, tool=e.tool, text=e.text) for e in found.entries]
    return reply("ok", "To read on, pass the last number as after.", run=_run(found.run), entries=entries)


TOOLS = [
    Tool(
        "roboco_agent_wait",
        pb.WaitRequest,
        wait,
        "Waits at no cost for a mention, a reply or a notification, and returns it. Never poll or sleep.",
        waiting_for="Whose answer, on what",
    ).hidden_from(Role.CEO),
    Tool(
        "roboco_agent_idle",
        pb.GoIdleRequest,
        idle,
        "Ends your run when nothing is your turn.",
    ).hidden_from(Role.CEO),
    Tool(
        "roboco_company_status",
        pb.GetStatusRequest,
        status,
        "Each agent's state, today's spending, and all that holds the company.",
    ),
    Tool(
        "roboco_company_pause",
        pb.PauseRequest,
        answers("paused"),
        "Starts no more runs. Live runs end before their next model call.",
        agent="Default: the whole company",
    ),
    Tool(
        "roboco_company_resume",
        pb.ResumeRequest,
        answers("resumed"),
        "Lifts the holds on one agent, or on all.",
        agent="Default: the whole company",
    ),
    Tool(
        "roboco_company_costs",
        pb.GetCostsRequest,
        answers("ok"),
        "Spending by day, agent, team and task, against the budgets.",
        "task_id",
        days="Default: 30",
    ),
    Tool(
        "roboco_company_raise_budget",
        pb.RaiseBudgetRequest,
        answers("raised"),
        "Raises a task's budget or today's, so that stopped work goes on. Only on the CEO's own word.",
        task_id="Default: today's budget",
        limit_usd="Default: the configured budget once more",
    ),
    Tool(
        "roboco_company_board_meeting",
        pb.CallBoardMeetingRequest,
        answers("called"),
        "Starts the Product Owner and the Head of Marketing on one agenda.",
        "agenda",
    ),
    Tool(
        "roboco_agent_spawn",
        pb.SpawnAgentRequest,
        control,
        "Starts an agent, even with no task.",
        "agent",
        "prompt",
    ),
    Tool(
        "roboco_agent_stop",
        pb.StopAgentRequest,
        control,
        "Ends an agent's run and pauses it. Its work is kept.",
        "agent",
    ),
    Tool(
        "roboco_agent_restart",
        pb.RestartAgentRequest,
        control,
        "Restarts an agent with a fresh conversation.",
        "agent",
    ),
    Tool(
        "roboco_agent_steer",
        pb.SteerAgentRequest,
        steer,
        "Gives the CEO's words to an agent as it works.",
        "agent",
        "text",
    ),
    Tool(
        "roboco_agent_runs",
        pb.ListRunsRequest,
        pages("runs", _run),
        "Runs with their reason, outcome and cost, newest first.",
        *("agent", "task_id", "live_only", "page_token"),
    ),
    Tool(
        "roboco_agent_transcript",
        pb.GetTranscriptRequest,
        transcript,
        "What an agent said and did in a run, redacted.",
        "agent",
        run_id="Default: the agent's latest",
        after="An entry's number, or 0 for the start. Default: the newest 20",
    ),
]
