"""Filing tasks and initiatives, and editing what they ask for."""

from contextlib import suppress
from typing import Annotated

import typer
from google.protobuf.timestamp_pb2 import Timestamp

from roboco.task.v1 import task_pb2
from roboco.task.v1 import task_service_pb2 as pb
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_cli.connection import call
from roboco_cli.options import Json, TaskId, choice, number_of, split, text_or_stdin, when
from roboco_cli.output import bullets, report, section, show
from roboco_cli.tasks import holds_on, standing
from roboco_common.errors import Refused
from roboco_common.protodata import timestamp

Criteria = Annotated[
    list[str] | None,
    typer.Option("--criterion", "-c", metavar="TEXT", help="What QA must see to pass it. Repeat it for each."),
]
Description = Annotated[str | None, typer.Option("--description", "-d", metavar="TEXT", help="- reads stdin.")]
Project = Annotated[str, typer.Option("--project", "-p", metavar="SLUG")]
Cell = Annotated[str, typer.Option("--cell", "--team", metavar="CELL", help="Default: the project's.")]
Assignee = Annotated[str, typer.Option(metavar="AGENT", help="A developer; or a PM, to split it.")]
Priority = Annotated[str, choice(task_pb2.Priority, purpose="P0 is the most urgent, and P2 the default.")]
Complexity = Annotated[str, choice(task_pb2.Complexity)]
Deadline = Annotated[str, typer.Option(metavar="WHEN", help="Such as 3d or 2027-01-31.")]
Dependencies = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="It waits for this task. May be repeated.")
]
MAJOR = "Landing needs you even under auto-merge."


def _deadline(typed: str) -> Timestamp | None:
    return timestamp(when(typed, future=True)) if typed else None


async def _report_filed(task: task_pb2.Task, as_json: bool, remark: str | None = None) -> None:
    report(task, as_json, remark, standing(task))
    # The task is filed, and a failure now would have the user file it again.
    with suppress(Refused):
        if not as_json and (held := await holds_on(task.turn.actor)):
            show(section("Not started, because", bullets(held)))


async def create(
    title: Annotated[str, typer.Argument(metavar="TITLE")],
    more_criteria: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    project: Project = "",
    criteria: Criteria = None,
    description: Description = None,
    assign: Assignee = "",
    priority: Priority = "",
    task_type: Annotated[str, choice(task_pb2.TaskType, "--type")] = "",
    kind: Annotated[
        str, choice(task_pb2.BranchReason, purpose="For a bug, the new tests are tried without the fix.")
    ] = "",
    depends_on: Dependencies = None,
    parent: Annotated[str, typer.Option(metavar="ID")] = "",
    cell: Cell = "",
    complexity: Complexity = "",
    deadline: Deadline = "",
    major: Annotated[bool, typer.Option("--major", help=MAJOR)] = False,
    backlog: Annotated[bool, typer.Option("--backlog", help="Hold it until it is activated.")] = False,
    as_json: Json = False,
) -> None:
    """File a task. It needs a project and at least one criterion."""
    # `--criterion "one thing" "another thing"` gives two. A lone word is more likely a lost pair of quotes.
    if stray := [word for word in more_criteria or [] if not criteria or len(word.split()) < 2]:
        raise typer.BadParameter(f"{stray[0][:60]!r} stands alone. Put the title and each --criterion in quotes.")
    if not any(map(str.strip, criteria or [])):
        raise typer.BadParameter('a task needs acceptance criteria. Add one with --criterion "what QA must see".')
    request = pb.CreateTaskRequest(
        title=title,
        description=text_or_stdin(description or ""),
        acceptance_criteria=[*(criteria or []), *(more_criteria or [])],
        project=project,
        team=cell,
        assigned_to=assign,
        priority=number_of(task_pb2.Priority, priority),
        task_type=number_of(task_pb2.TaskType, task_type),
        branch_reason=number_of(task_pb2.BranchReason, kind),
        estimated_complexity=number_of(task_pb2.Complexity, complexity),
        parent_id=parent,
        depends_on=split(depends_on),
        deadline=_deadline(deadline),
        major=major,
        backlog=backlog,
    )
    filed = await call(TaskServiceStub).CreateTask(request)
    same = f"{filed.task.id} has this title, so nothing was filed. `roboco task edit` changes it."
    await _report_filed(filed.task, as_json, same if filed.already_filed else None)


async def initiative(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="In your own words. - reads stdin.")],
    project: Annotated[
        list[str] | None, typer.Option("--project", "-p", metavar="SLUG", help="May be repeated.")
    ] = None,
    planner: Annotated[str, typer.Option(metavar="AGENT", help="Default: the Main PM.")] = "",
    priority: Priority = "",
    as_json: Json = False,
) -> None:
    """Ask for something large. The PMs give it criteria and split it into tasks."""
    request = pb.CreateInitiativeRequest(
        text=text_or_stdin(text),
        projects=split(project),
        planner=planner,
        priority=number_of(task_pb2.Priority, priority),
    )
    task = (await call(TaskServiceStub).CreateInitiative(request)).task
    await _report_filed(task, as_json)


async def edit(
    task_id: TaskId,
    title: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    description: Description = None,
    criteria: Criteria = None,
    priority: Priority = "",
    complexity: Complexity = "",
    deadline: Deadline = "",
    major: Annotated[bool | None, typer.Option(help=MAJOR)] = None,
    depends_on: Dependencies = None,
    drop_dependency: Annotated[list[str] | None, typer.Option(metavar="ID")] = None,
    as_json: Json = False,
) -> None:
    """Change what a task asks for. Criteria replace the whole list, and a changed one goes through QA again."""
    request = pb.UpdateTaskRequest(
        title=title,
        description=description and text_or_stdin(description),
        acceptance_criteria=criteria,
        priority=number_of(task_pb2.Priority, priority),
        estimated_complexity=number_of(task_pb2.Complexity, complexity),
        deadline=_deadline(deadline),
        major=major,
        add_dependencies=split(depends_on),
        remove_dependencies=split(drop_dependency),
    )
    if not request.ByteSize():
        raise typer.BadParameter("name something to change, such as --priority P1.")
    request.task_id = task_id
    task = (await call(TaskServiceStub).UpdateTask(request)).task
    report(task, as_json, standing(task))


async def activate(
    task_id: TaskId, criteria: Criteria = None, project: Project = "", cell: Cell = "", as_json: Json = False
) -> None:
    """Take a task out of the backlog."""
    request = pb.ActivateTaskRequest(task_id=task_id, acceptance_criteria=criteria, project=project, team=cell)
    task = (await call(TaskServiceStub).ActivateTask(request)).task
    report(task, as_json, standing(task))
