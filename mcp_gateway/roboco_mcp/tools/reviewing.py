"""Tools that judge submitted work: QA's, the documenter's, the PM's and the CEO's."""

from typing import Any

from roboco.task.v1 import task_service_pb2 as pb
from roboco_mcp.replies import Reply
from roboco_mcp.tasks import move, settled, task_reply
from roboco_mcp.tool import Arg, Call

# The approver has nothing more to do, so it does not sit out a long queue.
LANDING_SECONDS = 20
EVIDENCE = Arg("For each criterion, by its number from 1: what you ran, and what it showed", required=True)
ISSUES = "For each fault: how to reproduce it, what you expected, and what happened"


async def approve(call: Call, request: Any) -> Reply:
    task = await settled(call, (await call.send(request)).task, LANDING_SECONDS)
    return task_reply(call, task, merge_sha=task.landing.merge_sha, landing=task.landing.detail)


TOOLS = [
    move(
        pb.PassQaRequest,
        "Passes the submitted commit on to the documenter, and ends your run.",
        notes="What you tested, and any risk that remains",
        criteria=EVIDENCE,
    ),
    move(
        pb.FailQaRequest,
        "Returns the task to its author, and ends your run. List every fault at once.",
        issues=ISSUES,
        severity="low, medium, high or critical",
    ),
    move(
        pb.PassPrRequest,
        "Passes a parent task's assembled branch on to its PM, and ends your run.",
        notes="How you tested the parts together",
        criteria=EVIDENCE,
    ),
    move(
        pb.FailPrRequest, "Returns a parent task's assembled branch to its PM, and ends your run.", issues=ISSUES
    ),
    move(
        pb.SubmitDocsRequest,
        "Submits your commits, if you made any, and ends your run. A change outside the docs is refused.",
        documentation="What you documented and where, or why nothing had to change",
    ),
    move(
        pb.CompleteTaskRequest,
        "Your approval as the PM. RoboCo merges the task, or asks the CEO first.",
        run=approve,
        notes="What was delivered and any risk, for the CEO",
    ),
    move(
        pb.RequestChangesRequest,
        "Returns a task that awaits your approval to its author. It will pass QA again.",
        issues="Each change that you need, and why",
    ),
    move(
        pb.ApproveTaskRequest,
        "The CEO's approval: RoboCo merges the task. Only on the CEO's own word.",
        "notes",
        run=approve,
        sha="Approve only this head",
    ),
    move(pb.RejectTaskRequest, "Returns a task that awaits the CEO to its author.", "reason"),
]
