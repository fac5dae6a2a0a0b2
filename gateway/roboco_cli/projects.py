"""The repositories that the company works on."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from google.protobuf.field_mask_pb2 import FieldMask

from roboco.project.v1 import project_pb2 as pb
from roboco.project.v1.project_pb2_grpc import ProjectServiceStub
from roboco_cli.checks import draw_checks
from roboco_cli.connection import WAIT_SECONDS, call, pages
from roboco_cli.options import Json, NoWait, split
from roboco_cli.output import Part, bullets, fields, page, present, progress, report, section, styled, table

# As git tells them apart: a colon before any slash makes it a remote.
REMOTE = re.compile(r"[^/]+:")
COMMANDS = ("setup", "test", "lint", "typecheck", "build", "format")

Slug = Annotated[str, typer.Argument(metavar="SLUG")]
Words = Annotated[str | None, typer.Option(metavar="TEXT")]
Cell = Annotated[str | None, typer.Option("--cell", metavar="CELL", help="The cell that takes its tasks.")]
Branch = Annotated[
    str | None, typer.Option("--branch", "--default-branch", metavar="NAME", help="Where tasks land.")
]
Setup = Annotated[str | None, typer.Option(metavar="COMMAND", help="Prepares each checkout.")]
Check = Annotated[str | None, typer.Option(metavar="COMMAND", help="Must pass for a task to land.")]
Format = Annotated[str | None, typer.Option(metavar="COMMAND", help="For agents to use. It is no check.")]
AutoMerge = Annotated[bool | None, typer.Option(help="Land on the PM's word, without your approval.")]
PrRequired = Annotated[bool | None, typer.Option(help="Where a forge is connected, land through a pull request.")]
Copied = Annotated[
    list[str] | None,
    typer.Option("--copy", metavar="PATH", help="An ignored file, such as .env, for each checkout."),
]
Protected = Annotated[
    list[str] | None, typer.Option("--protect", metavar="PATTERN", help="Landing here needs you.")
]
Allowed = Annotated[list[str] | None, typer.Option("--allow", metavar="AGENT", help="Only these developers.")]
Docs = Annotated[list[str] | None, typer.Option("--docs", metavar="GLOB", help="What a documenter may change.")]
Timeout = Annotated[
    float | None, typer.Option("--check-timeout", min=0, metavar="SECONDS", help="For one command.")
]


def located(path_or_url: str) -> str:
    """The service has another working directory, so a path is made absolute here."""
    typed = path_or_url if Path(path_or_url).exists() else path_or_url.strip()
    if not typed or (REMOTE.match(typed) and not Path(typed).exists()):
        return typed
    return str(Path(os.path.expanduser(typed)).resolve())  # noqa: PTH111  (Path's raises for an unknown user)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed, which have the names of the project's fields."""
    given = {name: options[name] for name in pb.Project.DESCRIPTOR.fields_by_name if options.get(name) is not None}
    if "allowed_agents" in given:
        given["allowed_agents"] = split(given["allowed_agents"])
    if "git_url" in given:
        given["git_url"] = located(given["git_url"])
    return given


def _draw(project: pb.Project) -> Part:
    trial = project.trial
    commands = {f"{name.title()} command": getattr(project, f"{name}_command") for name in COMMANDS}
    return page(
        styled(project.slug + ("" if project.is_active else " (inactive)"), "bold"),
        fields(
            {
                "Repository": project.git_url,
                "Branch": project.default_branch,
                "Cell": project.assigned_cell,
                "Developers": ", ".join(project.allowed_agents),
                "Landing": "on the PM's word" if project.auto_merge else "needs your approval",
                "Also protected": ", ".join(project.protected_branches),
                **commands,
                "Copied files": ", ".join(project.copy_files),
                "Description": project.description,
            }
        ),
        section(
            "Trial of the commands",
            f"It is running. `roboco project show {project.slug}` gives the result." if trial.running else None,
            draw_checks(trial.report),
            bullets(trial.remarks),
        ),
    )


async def _after_trial(project: pb.Project, no_wait: bool) -> pb.Project:
    with progress(f"Trying the commands of {project.slug}. It goes on if you press Ctrl-C."):
        while project.trial.running and not no_wait:
            request = pb.GetProjectRequest(slug=project.slug, wait_seconds=WAIT_SECONDS)
            project = (await call(ProjectServiceStub).GetProject(request)).project
    return project


async def add(
    git_url: Annotated[str, typer.Argument(metavar="PATH_OR_URL")],
    slug: Annotated[
        str | None, typer.Option("--slug", metavar="SLUG", help="Default: the repository's name.")
    ] = None,
    assigned_cell: Cell = None,
    test_command: Check = None,
    lint_command: Check = None,
    typecheck_command: Check = None,
    build_command: Check = None,
    setup_command: Setup = None,
    format_command: Format = None,
    auto_merge: AutoMerge = None,
    pr_required: PrRequired = None,
    default_branch: Branch = None,
    copy_files: Copied = None,
    protected_branches: Protected = None,
    allowed_agents: Allowed = None,
    doc_globs: Docs = None,
    check_timeout_seconds: Timeout = None,
    name: Words = None,
    description: Words = None,
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Add a repository, and run its commands once. With no command given, RoboCo proposes some."""
    request = pb.CreateProjectRequest(project=pb.Project(**_given(locals())))
    with progress("Reading the repository"):
        project = (await call(ProjectServiceStub).CreateProject(request)).project
    project = await _after_trial(project, no_wait)
    first_task = f'roboco task create "TITLE" --project {project.slug} --criterion "TEXT"'
    report(project, as_json, _draw(project), section("Next", first_task))


async def edit(
    project_slug: Slug,
    git_url: Annotated[str | None, typer.Option("--url", metavar="PATH_OR_URL", help="If it has moved.")] = None,
    assigned_cell: Cell = None,
    test_command: Check = None,
    lint_command: Check = None,
    typecheck_command: Check = None,
    build_command: Check = None,
    setup_command: Setup = None,
    format_command: Format = None,
    auto_merge: AutoMerge = None,
    pr_required: PrRequired = None,
    default_branch: Branch = None,
    copy_files: Copied = None,
    protected_branches: Protected = None,
    allowed_agents: Allowed = None,
    doc_globs: Docs = None,
    check_timeout_seconds: Timeout = None,
    name: Words = None,
    description: Words = None,
    is_active: Annotated[
        bool | None, typer.Option("--active/--inactive", help="Whether it takes new tasks.")
    ] = None,
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Change a project. An empty value clears a field, and a repeated option replaces its whole list."""
    changes = _given(locals())
    if not changes:
        raise typer.BadParameter("name something to change, such as --test-command.")
    request = pb.UpdateProjectRequest(
        project=pb.Project(slug=project_slug, **changes), update_mask=FieldMask(paths=changes)
    )
    project = await _after_trial((await call(ProjectServiceStub).UpdateProject(request)).project, no_wait)
    report(project, as_json, _draw(project))


async def show(slug: Slug, as_json: Json = False) -> None:
    """Show a project, and how the trial of its commands went."""
    project = (await call(ProjectServiceStub).GetProject(pb.GetProjectRequest(slug=slug))).project
    report(project, as_json, _draw(project))


def _draw_list(projects: list[pb.Project]) -> Part:
    rows = (
        (
            p.slug + ("" if p.is_active else " (inactive)"),
            p.assigned_cell,
            p.default_branch,
            p.git_url,
            p.test_command,
        )
        for p in projects
    )
    empty = "No project yet. Add one with `roboco project add PATH_OR_URL`."
    return table(("slug", "cell", "branch", "repository*", "test command*"), rows, empty)


async def list_projects(
    inactive: Annotated[bool, typer.Option("--all", help="Inactive projects too.")] = False, as_json: Json = False
) -> None:
    """List the projects."""
    request = pb.ListProjectsRequest(include_inactive=inactive)
    await present(partial(pages, call(ProjectServiceStub).ListProjects, request, "projects"), _draw_list, as_json)
