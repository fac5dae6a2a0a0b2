"""What the task tools share: how a task is shown, and the reply to a move."""

from contextlib import suppress
from typing import Any

from google.protobuf.message import Message

from roboco.common.v1 import options_pb2
from roboco.project.v1.work_pb2 import CheckReport
from roboco.task.v1.task_pb2 import WAIT_CHECKS, WAIT_LANDING, Priority, Task
from roboco.task.v1.task_service_pb2 import WaitForTaskRequest
from roboco_common.errors import Refused
from roboco_common.guidance import STOP, next_step
from roboco_common.lifecycle import status_label, tool_for
from roboco_common.protodata import enum_label, to_data
from roboco_mcp.replies import CONTINUE, Reply, present, reply
from roboco_mcp.tool import Arg, Call, Handler, Tool, method_of


def brief(task: Task) -> dict[str, Any]:
    return present(
        id=task.id,
        title=task.title,
        status=status_label(task.status),
        priority=enum_label(Priority, task.priority),
        project=task.project,
        assigned_to=task.assigned_to,
        parent_id=task.parent_id,
        next_actor=task.turn.actor,
    )


def checks_of(report: CheckReport) -> dict[str, Any]:
    """Only a command that failed brings its output."""
    failed = [to_data(check) for check in report.checks if check.exit_code or check.timed_out]
    return present(summary=report.summary, failed=failed, remarks=list(report.remarks))


def standing(task: Task) -> dict[str, Any]:
    """What someone needs who takes the task up again."""
    return present(
        checkpoint=task.checkpoints and task.checkpoints[-1].text,
        feedback=to_data(task.feedback),
    )


def specification(task: Task) -> dict[str, Any]:
    return brief(task) | present(
        description=task.description,
        original_request=task.original_request not in (task.description, task.title) and task.original_request,
        acceptance_criteria=[to_data(criterion) for criterion in task.acceptance_criteria],
        deadline=task.HasField("deadline") and task.deadline.ToJsonString(),
    )


def record(task: Task) -> dict[str, Any]:
    """All that helps to work on a task or to judge it, and none of the lifecycle's bookkeeping."""
    work, progress = task.work, task.progress_updates
    return (specification(task) | standing(task)) | present(
        team=task.team,
        owner=task.owner,
        major=task.major,
        projects=list(task.projects),
        dependencies=[{"task_id": needed.task_id, "met": needed.met} for needed in task.dependencies],
        blocker=to_data(task.blocker),
        plan=to_data(task.plan),
        progress=progress and progress[-1].text,
        quick_context=task.quick_context,
        dev_notes=task.dev_notes,
        handoff=task.handoff.text,
        qa_notes=task.qa_notes,
        documentation=task.documentation,
        auditor_notes=task.auditor_notes,
        work=present(
            base_sha=work.base_sha, head_sha=work.head_sha, files=list(work.files), concerns=list(work.concerns)
        ),
        checks=checks_of(task.checks),
        landing=present(merge_sha=task.landing.merge_sha, detail=task.landing.detail),
        pr_url=task.pr_url,
        cancel_reason=task.cancel_reason,
    )


def task_reply(call: Call, task: Task, view: dict[str, Any] | None = None, **data: Any) -> Reply:
    step, guidance = next_step(task, call.caller)
    # A run goes on after it has looked at or moved a task other than its own.
    if step == STOP and call.caller.run_id and task.id != call.caller.task_id:
        step = CONTINUE
    status = status_label(task.status)
    return reply(status, guidance, step, task=view or {"id": task.id, "status": status}, **present(**data))


async def moved(call: Call, request: Any) -> Reply:
    return task_reply(call, (await call.send(request)).task)


async def settled(call: Call, task: Task, seconds: float) -> Task:
    """The task once its checks or its landing are over, if that is soon."""
    if task.turn.wait in (WAIT_CHECKS, WAIT_LANDING):
        # The move was made, so a failure here must not read as its refusal.
        with suppress(Refused):
            task = (await call.send(WaitForTaskRequest(task_id=task.id, wait_seconds=seconds))).task
    return task


def move(request: type[Message], about: str, /, *plain: str, run: Handler = moved, **described: str | Arg) -> Tool:
    """The tool for a move of the lifecycle."""
    action = method_of(request).GetOptions().Extensions[options_pb2.access].move
    return Tool(tool_for(action), request, run, about, "task_id", *plain, **described)
