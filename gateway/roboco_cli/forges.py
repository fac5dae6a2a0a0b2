"""Connecting GitHub, Gitea, Forgejo and GitLab, and importing their issues."""

import sys
from functools import partial
from getpass import getpass
from typing import Annotated

import typer

from roboco.project.v1 import forge_pb2 as pb
from roboco.project.v1.forge_pb2_grpc import ForgeServiceStub
from roboco.task.v1 import task_pb2
from roboco.task.v1.task_service_pb2 import GetTaskRequest
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_cli.connection import call, pages
from roboco_cli.filing import Assignee, Criteria, Priority, Project
from roboco_cli.options import Json, choice, number_of, text_or_stdin
from roboco_cli.output import Part, present, progress, report, table
from roboco_cli.tasks import standing
from roboco_common.errors import Invalid
from roboco_common.protodata import enum_label

Url = Annotated[
    str,
    typer.Argument(metavar="URL", help="Such as https://github.com, or https://github.com/acme for one owner."),
]


async def connect(
    url: Url,
    kind: Annotated[str, choice(pb.ForgeKind, purpose="Default: whichever answers. Forgejo is gitea.")] = "",
    as_json: Json = False,
) -> None:
    """Give RoboCo a token for a forge. It is asked for, or read from stdin, and stays out of your shell's history."""
    wanted = number_of(pb.ForgeKind, kind.lower().replace("forgejo", "gitea"))
    token = getpass("Token: ") if sys.stdin.isatty() else text_or_stdin("-")
    if not token.strip():
        raise Invalid("INVALID_ARGUMENT", "No token was given. Type it when asked, or pipe it in.")
    with progress("Asking the forge"):
        forge = (
            await call(ForgeServiceStub).ConnectForge(pb.ConnectForgeRequest(url=url, token=token, kind=wanted))
        ).forge
    used = (
        f"It serves {', '.join(forge.projects)}."
        if forge.projects
        else "Add a repository on it with `roboco project add URL`."
    )
    report(forge, as_json, f"Connected {forge.url} as {forge.account}. {used}")


def _draw(forges: list[pb.Forge]) -> Part:
    rows = (
        (f.url, enum_label(pb.ForgeKind, f.kind), f.account, f.connect_time, ", ".join(f.projects)) for f in forges
    )
    empty = "No forge is connected. `roboco forge connect URL` does that."
    return table(("url", "kind", "account", "connected", "projects*"), rows, empty)


async def list_forges(as_json: Json = False) -> None:
    """List the connected forges."""
    await present(
        partial(pages, call(ForgeServiceStub).ListForges, pb.ListForgesRequest(), "forges"), _draw, as_json
    )


async def disconnect(url: Url, as_json: Json = False) -> None:
    """Forget a forge's token. Its projects land by a plain push again."""
    await call(ForgeServiceStub).DisconnectForge(pb.DisconnectForgeRequest(url=url))
    report({"url": url}, as_json, "The token is forgotten. You may also revoke it on the forge.")


async def import_issue(
    issue: Annotated[str, typer.Argument(metavar="URL|NUMBER", help="A number needs --project.")],
    project: Project = "",
    criteria: Criteria = None,
    priority: Priority = "",
    assign: Assignee = "",
    as_json: Json = False,
) -> None:
    """File a forge's issue as a task. The issue is closed once the task has landed."""
    request = pb.ImportIssueRequest(
        issue=issue,
        project=project,
        acceptance_criteria=criteria,
        priority=enum_label(task_pb2.Priority, number_of(task_pb2.Priority, priority)),
        assigned_to=assign,
    )
    imported = await call(ForgeServiceStub).ImportIssue(request)
    task = (await call(TaskServiceStub).GetTask(GetTaskRequest(task_id=imported.task_id))).task
    report(task, as_json, None if imported.created else "That issue already has a task.", standing(task))
