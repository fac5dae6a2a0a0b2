"""The CEO's decisions on a task."""

from typing import Annotated

import typer

from roboco.task.v1 import task_pb2
from roboco.task.v1 import task_service_pb2 as pb
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_cli.checks import draw_checks
from roboco_cli.connection import call
from roboco_cli.options import AgentName, Json, NoWait, TaskId, text_or_stdin
from roboco_cli.output import progress, report, section
from roboco_cli.tasks import standing
from roboco_common.errors import Refused

Reason = Annotated[str, typer.Option("--reason", "-r", metavar="TEXT", help="The agents read it. - reads stdin.")]
Notes = Annotated[str, typer.Option(metavar="TEXT")]


async def approve(
    task_id: TaskId,
    notes: Notes = "",
    sha: Annotated[str, typer.Option(metavar="COMMIT", help="Approve only if this is still the head.")] = "",
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Approve a task and wait for it to land. If it does not land, the exit code is 1."""
    tasks = call(TaskServiceStub)
    task = (await tasks.ApproveTask(pb.ApproveTaskRequest(task_id=task_id, notes=notes, sha=sha))).task
    route = f" through {task.pr_url}" if task.pr_url else ""
    with progress(f"Landing {task.id}{route}. It goes on if you press Ctrl-C."):
        # A landing has a detail while it waits for a person, who may be the one waiting here.
        while task.turn.wait == task_pb2.WAIT_LANDING and not (no_wait or task.landing.detail):
            task = (await tasks.WaitForTask(pb.WaitForTaskRequest(task_id=task.id, wait_seconds=1))).task
    if no_wait or task.status == task_pb2.TASK_STATUS_COMPLETED:
        report(task, as_json, standing(task))
        return
    report(task, as_json, section("Checks of the merge result", draw_checks(task.landing.checks)))
    if task.landing.queued:
        raise Refused(
            "LANDING_DELAYED", f"{task.id} is approved, and lands by itself once it can. {task.landing.detail}"
        )
    cause = task.landing.detail or task.blocker.reason or "\n".join(task.feedback.issues)
    raise Refused("NOT_LANDED", f"{task.id} did not land. {cause}\n{standing(task)}")


async def reject(task_id: TaskId, reason: Reason, as_json: Json = False) -> None:
    """Send a task back to its author."""
    request = pb.RejectTaskRequest(task_id=task_id, reason=text_or_stdin(reason))
    task = (await call(TaskServiceStub).RejectTask(request)).task
    report(task, as_json, standing(task))


async def cancel(task_id: TaskId, reason: Reason, as_json: Json = False) -> None:
    """Cancel a task and its open children. Their work is saved."""
    request = pb.CancelTaskRequest(task_id=task_id, reason=text_or_stdin(reason))
    task = (await call(TaskServiceStub).CancelTask(request)).task
    report(task, as_json, standing(task))


async def assign(task_id: TaskId, agent: AgentName, reason: Reason = "", as_json: Json = False) -> None:
    """Give a task to an agent. One that has been started needs a reason, and keeps its branch."""
    request = pb.AssignTaskRequest(task_id=task_id, agent=agent, reason=text_or_stdin(reason))
    task = (await call(TaskServiceStub).AssignTask(request)).task
    report(task, as_json, standing(task))


async def unblock(
    task_id: TaskId,
    answer: Annotated[
        str, typer.Option("--answer", "--reason", metavar="TEXT", help="For the blocked agent.")
    ] = "",
    as_json: Json = False,
) -> None:
    """Let a blocked task go on."""
    request = pb.UnblockTaskRequest(task_id=task_id, resolution=text_or_stdin(answer))
    task = (await call(TaskServiceStub).UnblockTask(request)).task
    report(task, as_json, standing(task))


async def release(task_id: TaskId, notes: Notes = "", as_json: Json = False) -> None:
    """Let a quarantined task go on."""
    task = (await call(TaskServiceStub).ReleaseTask(pb.ReleaseTaskRequest(task_id=task_id, notes=notes))).task
    report(task, as_json, standing(task))
