"""Tools for a task's author, from the claim to the submission, and for anyone who is blocked."""

from contextlib import suppress
from typing import Any

from roboco.project.v1.checkout_pb2 import Checkout
from roboco.project.v1.project_pb2 import GetProjectRequest
from roboco.project.v1.work_pb2 import CHECK_OUTCOME_PASSED, CHECK_OUTCOME_UNSPECIFIED
from roboco.task.v1 import task_service_pb2 as pb
from roboco.task.v1.task_pb2 import Task
from roboco_common.errors import Refused
from roboco_common.lifecycle import IN_PROGRESS
from roboco_mcp.arguments import TEXT, read_notes
from roboco_mcp.replies import Reply, present
from roboco_mcp.tasks import checks_of, move, moved, settled, specification, standing, task_reply
from roboco_mcp.tool import Arg, Call
from roboco_mcp.tools.projects import context


def _place(call: Call, task: Task, checkout: Checkout) -> dict[str, Any]:
    if call.caller.run_id and task.id != call.caller.task_id:
        # The run's sandbox holds only its own task's checkout.
        return {}
    if checkout.ready:
        return {"workspace": checkout.path, "branch": checkout.branch, "remarks": list(checkout.remarks)}
    waiting = "Your checkout is still being prepared. Call roboco_task_get with part=workspace for its path."
    return {"remarks": [*checkout.remarks, waiting]} if task.project else {}


async def claim(call: Call, request: pb.ClaimTaskRequest) -> Reply:
    claimed = await call.send(request)
    task, project = claimed.task, None
    if task.project:
        with suppress(Refused):
            project = context((await call.send(GetProjectRequest(slug=task.project))).project)
    place, view = _place(call, task, claimed.checkout), specification(task) | standing(task)
    return task_reply(call, task, view, **place, project=project, related=list(task.proactive_context))


async def take_up(call: Call, request: Any) -> Reply:
    task = (await call.send(request)).task
    checkout = Checkout(ready=True, path=task.workspace)
    # A run's checkout was brought up to date before it started. A person's may lack the documenter's commits.
    if not call.caller.run_id:
        try:
            opened = pb.OpenWorkspaceRequest(task_id=task.id, wait_seconds=call.patience)
            checkout = (await call.send(opened)).checkout
        except Refused as refusal:
            # The move was made, so this must not read as its refusal.
            checkout = Checkout(remarks=[refusal.guidance])
    return task_reply(call, task, **standing(task), **_place(call, task, checkout))


async def progress(call: Call, request: pb.ReportProgressRequest) -> Reply:
    parts = [f"{name.title()}: {text}" for name in ("completed", "next") if (text := call.arguments.get(name))]
    request.update = "\n".join(filter(None, [request.update, *parts]))
    return await moved(call, request)


async def submit(call: Call, request: Any) -> Reply:
    submitted = await call.send(request)
    task = await settled(call, submitted.task, call.patience)
    left_out = present(untracked_files=list(getattr(submitted, "untracked_files", ())))
    checks = checks_of(task.checks)
    if task.checks.outcome in (CHECK_OUTCOME_UNSPECIFIED, CHECK_OUTCOME_PASSED):
        return task_reply(call, task, checks=checks.get("summary"), **left_out)
    issues = list(task.feedback.issues) or [task.checks.summary]
    answer = task_reply(
        call, task, reason="CHECKS_FAILED", missing=issues, failed=checks.get("failed"), **left_out
    )
    if task.status == IN_PROGRESS:
        answer |= {
            "next_step": "FIX",
            "guidance": "The task is back with you. Mend the cause, commit, and call again.",
        }
    return answer | {"status": "rejected"}


TOOLS = [
    move(
        pb.ClaimTaskRequest,
        "Takes a pending task, or a review that is your turn. Replies with the criteria and your checkout.",
        run=claim,
    ),
    move(
        pb.PlanTaskRequest,
        "Records your plan, which a task needs before it starts. Pass start=true to start in the same call.",
        "approach",
        "sub_tasks",
        "start",
    ),
    move(pb.StartTaskRequest, "Starts a planned task, or its revision after a rejection.", run=take_up),
    move(
        pb.ReportProgressRequest,
        "On a long task, notes what is done and what is next.",
        "update",
        run=progress,
        completed=Arg(kind=TEXT, shown_to=()),
        next=Arg(kind=TEXT, shown_to=()),
    ),
    move(
        pb.SubmitVerificationRequest,
        "Runs the project's checks on your HEAD in a clean checkout, and hands nothing over.",
        run=submit,
    ),
    move(
        pb.SubmitQaRequest,
        "Submits your committed HEAD. RoboCo runs the checks: a failure comes back with its output, "
        "and a pass goes to QA and ends your run. Leave out only what you wrote earlier.",
        run=submit,
        dev_notes="For QA: what changed, and how you tested it",
        handoff=Arg("For the documenter: what users must know", read=read_notes),
        journal="Two entries: a decision with its reason, and a lesson",
    ),
    move(
        pb.SaveHandoffRequest,
        "Writes or replaces the handoff for the documenter, until the docs are done.",
        handoff=Arg(read=read_notes),
    ),
    move(
        pb.PauseTaskRequest,
        "Sets your task aside for a more urgent one. It stays yours.",
        checkpoint=Arg("Where you are, and what is next", read=read_notes),
    ),
    move(pb.ResumeTaskRequest, "Takes up your paused task. Replies with its checkpoint.", run=take_up),
    move(pb.UnclaimTaskRequest, "Gives back a task that you cannot do. Its commits are kept.", "reason"),
    move(
        pb.BlockTaskRequest,
        "For when you cannot go on without someone else. Tells whoever is above you, and ends your run.",
        "reason",
        "what_needed",
        "who_can_help",
        blocking_task_id="Unblocks when this task completes",
    ),
    move(
        pb.UnblockTaskRequest,
        "Returns a blocked task to where it was.",
        resolution="The answer, shown to whoever was blocked",
    ),
    move(pb.EscalateTaskRequest, "Passes a blocked task one level up: cell PM, Main PM, CEO.", "reason"),
]
