"""Reading tasks."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

import typer

from roboco.project.v1 import work_pb2
from roboco.task.v1 import task_pb2
from roboco.task.v1 import task_service_pb2 as pb
from roboco.task.v1.task_pb2 import Task
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_cli.checks import draw_checks
from roboco_cli.connection import call
from roboco_cli.options import Json, Limit, TaskId, Watch, choice, number_of, split
from roboco_cli.output import (
    Part,
    as_data,
    bullets,
    fields,
    listing,
    page,
    present,
    report,
    section,
    state,
    styled,
    table,
)
from roboco_cli.text import one_line, relative
from roboco_common.protodata import enum_label, moment
lazy from roboco.orchestrator.v1.orchestrator_pb2 import GetStatusRequest
lazy from roboco.orchestrator.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
lazy from roboco.project.v1.evidence_pb2 import ReceiptApproval, ReceiptCriterion

CEO_COMMANDS = {
    "approve": "`roboco task approve {id}{head}`, or `roboco task reject {id} --reason TEXT`",
    "unblock": "`roboco task unblock {id} --answer TEXT`",
    "release": "`roboco task release {id}`",
    "activate": "`roboco task activate {id}`",
}


def status_of(task: Task) -> str:
    return enum_label(task_pb2.TaskStatus, task.status)


def next_of(task: Task) -> str:
    who = task.turn.actor or enum_label(task_pb2.Wait, task.turn.wait)
    return f"{who} (overdue)" if task.turn.overdue else who


def standing(task: Task) -> str:
    """Where a task is, in a sentence or two."""
    if task.status == task_pb2.TASK_STATUS_CANCELLED:
        return f"{task.id} is cancelled: {one_line(task.cancel_reason)}"
    if task.status != task_pb2.TASK_STATUS_COMPLETED:
        return f"{task.id} is {status_of(task)}. {task.turn.description}"
    landing = task.landing
    if landing.revert_sha:
        return f"{task.id} was completed, and then reverted by {landing.revert_sha[:12]}."
    if landing.outcome == work_pb2.LANDING_OUTCOME_EMPTY:
        return f"{task.id} is completed. {landing.target_branch} already had the same changes."
    merged = f" It is in {landing.target_branch} as {landing.merge_sha[:12]}." if landing.merge_sha else ""
    return f"{task.id} is completed.{merged}"


def task_table(tasks: Iterable[Task], empty: str = "") -> Part:
    rows = (
        (
            t.id,
            state(enum_label(task_pb2.Priority, t.priority)),
            state(status_of(t)),
            t.project,
            next_of(t),
            t.title,
        )
        for t in tasks
    )
    return table(("id", "pri", "status", "project", "next", "title*"), rows, empty)


async def list_tasks(
    query: Annotated[
        str, typer.Option("--search", "-s", metavar="WORDS", help="In the title or description.")
    ] = "",
    status: Annotated[list[str] | None, choice(task_pb2.TaskStatus, purpose="May be repeated.")] = None,
    open_only: Annotated[bool, typer.Option("--open", help="Leave out completed and cancelled tasks.")] = False,
    project: Annotated[str, typer.Option(metavar="SLUG")] = "",
    team: Annotated[str, typer.Option("--cell", "--team", metavar="CELL")] = "",
    assigned_to: Annotated[
        str, typer.Option("--assigned-to", "--agent", metavar="AGENT", help="The author.")
    ] = "",
    next_actor: Annotated[str, typer.Option("--next", metavar="AGENT|ceo", help="Whose turn it is.")] = "",
    parent: Annotated[str, typer.Option(metavar="ID", help="Only this task's children.")] = "",
    limit: Limit = None,
    as_json: Json = False,
    watch: Watch = False,
) -> None:
    """List tasks, newest first, with who acts next."""
    request = pb.ListTasksRequest(
        statuses=[number_of(task_pb2.TaskStatus, name) for name in split(status)],
        open_only=open_only,
        assigned_to=assigned_to,
        team=team,
        project=project,
        parent_id=parent,
        next_actor=next_actor,
        query=query,
    )
    empty = "No task matches." if request.ByteSize() else "No task yet. File one with `roboco task create`."
    draw = partial(task_table, empty=empty)
    await listing(call(TaskServiceStub).ListTasks, request, "tasks", draw, limit, as_json, watch)


def draw_criteria(criteria: Iterable[task_pb2.Criterion | ReceiptCriterion]) -> Part:
    lines = {f"{c.id}.": c.text + (f"\nEvidence: {c.evidence}" if c.evidence else "") for c in criteria}
    return section("Acceptance criteria", fields(lines))


def draw_approvals(approvals: Iterable[task_pb2.Approval | ReceiptApproval]) -> Part:
    return section(
        "Approvals", table(("by", "commit", "when"), ((a.approver, a.sha[:12], a.time) for a in approvals))
    )


def obstacles(task: Task) -> Part:
    """All that keeps a task from going on, or that sent it back."""
    blocker = task.blocker
    return page(
        section(
            "Blocker",
            fields(
                {
                    "Reason": blocker.reason,
                    "Needed": blocker.what_needed,
                    "Raised by": blocker.raised_by,
                    "Waits for": blocker.blocking_task_id,
                }
            ),
        ),
        section("Unmet dependencies", ", ".join(d.task_id for d in task.dependencies if not d.met)),
        section(f"Sent back by {task.feedback.author}", bullets(task.feedback.issues)),
        section("Landing", task.landing.detail),
        section("Concerns", bullets(task.work.concerns)),
    )


def _draw(found: dict[str, Any]) -> Part:
    task: Task = found["task"]
    return page(
        styled(f"{task.id}  {one_line(task.title)}", "bold"),
        standing(task),
        " ",
        fields(
            {
                "Project": task.project or ", ".join(task.projects),
                "Priority": state(enum_label(task_pb2.Priority, task.priority)),
                "Type": enum_label(task_pb2.TaskType, task.task_type) + (", major" if task.major else ""),
                "Author": task.assigned_to,
                "PM": task.owner,
                "Parent": task.parent_id,
                "Depends on": ", ".join(dependency.task_id for dependency in task.dependencies),
                "Filed": f"{relative(moment(task.create_time))} by {task.created_by}",
                "Deadline": task.deadline,
                "Branch": task.branch_name,
                "Pull request": task.pr_url,
                "Issue": task.source_url,
            }
        ),
        obstacles(task),
        section("Description", task.description),
        draw_criteria(task.acceptance_criteria),
        section("Plan", task.plan.approach, bullets(task.plan.sub_tasks)),
        section("Progress", bullets(f"{note.author}: {note.text}" for note in task.progress_updates)),
        section("Children", task_table(found["children"])),
        section("Commits", table(("commit", "subject*"), ((c.sha[:12], c.subject) for c in task.work.commits))),
        section("Checks", draw_checks(task.landing.checks if task.landing.checks.outcome else task.checks)),
        section("Developer's notes", task.dev_notes),
        section("QA's notes", task.qa_notes),
        section("Documentation", task.documentation),
        section("Auditor's notes", task.auditor_notes),
        draw_approvals(task.approvals),
    )


async def show(task_id: TaskId, as_json: Json = False, watch: Watch = False) -> None:
    """Show a task: criteria, plan, children, commits, checks and approvals."""

    async def fetch() -> dict[str, Any]:
        found = await call(TaskServiceStub).GetTask(pb.GetTaskRequest(task_id=task_id, with_children=True))
        return (as_data(found.task) if as_json else {"task": found.task}) | {"children": list(found.children)}

    await present(fetch, _draw, as_json, watch)


async def why(task_id: TaskId, as_json: Json = False) -> None:
    """Say who acts next on a task, and what holds it up."""
    task = (await call(TaskServiceStub).GetTask(pb.GetTaskRequest(task_id=task_id))).task
    turn = task.turn
    held = await holds_on(turn.actor)
    data = as_data(task)
    head = task.work.head_sha and f" --sha {task.work.head_sha[:12]}"
    command = CEO_COMMANDS.get(turn.action, "").format(id=task.id, head=head) if turn.actor == "ceo" else ""
    report(
        {name: data[name] for name in ("id", "title", "status", "turn", "blocker", "dependencies", "feedback")}
        | {"explanation": standing(task), "held_by": held},
        as_json,
        standing(task),
        fields(
            {"Since": turn.start_time, "Was due" if turn.overdue else "Escalates": turn.deadline, "Run": command}
        ),
        section("Not started, because", bullets(held)),
        obstacles(task),
    )


async def holds_on(actor: str) -> list[str]:
    """What keeps the orchestrator from starting an agent, or any developer of a cell."""
    if actor in ("", "ceo"):
        return []
    status = await call(OrchestratorServiceStub).GetStatus(GetStatusRequest())
    agents = [a for a in status.agents if actor in (a.slug, f"{a.role}s:{a.team}")]
    if any(agent.HasField("run") for agent in agents if agent.slug == actor):
        return []
    slugs = {"", *(agent.slug for agent in agents)}
    reasons = [hold.detail for hold in status.holds if hold.agent in slugs]
    reasons += [f"A person works as {agent.slug}." for agent in agents if agent.in_use_by_person]
    reasons += [f"{agent.slug} waits for {agent.wait.waiting_for}" for agent in agents if agent.HasField("wait")]
    if not status.spawns_agents:
        reasons.append("The company runs with --no-agents.")
    elif sum(agent.HasField("run") for agent in status.agents) >= status.max_running_agents:
        reasons.append(f"All {status.max_running_agents} slots are in use. The setting is max_running_agents.")
    return reasons


def _draw_history(entries: list[task_pb2.HistoryEntry]) -> Part:
    rows = (
        (e.time, e.actor, e.action, state(enum_label(task_pb2.TaskStatus, e.to_status)), e.note) for e in entries
    )
    return table(("when", "who", "did", "status", "note*"), rows)


async def history(task_id: TaskId, limit: Limit = None, as_json: Json = False, watch: Watch = False) -> None:
    """List all that happened to a task, newest first."""
    request = pb.ListTaskHistoryRequest(task_id=task_id)
    await listing(call(TaskServiceStub).ListTaskHistory, request, "entries", _draw_history, limit, as_json, watch)
