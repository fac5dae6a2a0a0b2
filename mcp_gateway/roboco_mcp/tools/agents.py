"""Tools with which an agent waits or ends its run."""

from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco_common.company import Role
from roboco_common.guidance import STOP
from roboco_mcp.replies import Reply, reply
from roboco_mcp.tool import Call, Tool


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
]
