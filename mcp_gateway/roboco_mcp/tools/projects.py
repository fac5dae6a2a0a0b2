"""Tools for projects, and for what git says of finished work."""

from typing import Any

from roboco.project.v1 import evidence_pb2 as evidence
from roboco.project.v1 import project_pb2 as pb
from roboco_common.company import Role
from roboco_common.protodata import to_data
from roboco_mcp.replies import Reply, present, reply
from roboco_mcp.tasks import checks_of
from roboco_mcp.tool import Arg, Call, Tool, answers, pages

COMMANDS = tuple(f"{name}_command" for name in ("setup", "test", "lint", "typecheck", "build", "format"))
CONTEXT = ("slug", "tech_stack", "default_branch", "docs_path", *COMMANDS)
SETTINGS = {
    name: Arg(field=f"project.{name}")
    for name in (
        *("name", "description", "default_branch", "assigned_cell", "allowed_agents", "protected_branches"),
        *("auto_merge", "pr_required", "copy_files", "doc_globs", "check_timeout_seconds", *COMMANDS),
    )
}
STILL_RUNNING = "It is still running. Call again for the result."


def context(project: pb.Project) -> dict[str, Any]:
    """What someone needs to know who works in the project."""
    return present(**{name: getattr(project, name) for name in CONTEXT})


def _listed(project: pb.Project) -> dict[str, Any]:
    return present(
        slug=project.slug,
        description=project.description,
        tech_stack=project.tech_stack,
        assigned_cell=project.assigned_cell,
        inactive=not project.is_active,
    )


def _whole(project: pb.Project) -> dict[str, Any]:
    data = to_data(project) | {"auto_merge": project.auto_merge}
    trial = present(running=project.trial.running, remarks=list(project.trial.remarks))
    shown = {name: data[name] for name in ("git_url", *SETTINGS) if name in data}
    return context(project) | shown | _listed(project) | present(trial=trial | checks_of(project.trial.report))


async def get(call: Call, request: pb.GetProjectRequest) -> Reply:
    return reply("ok", project=_whole((await call.send(request)).project))


async def save(call: Call, request: Any) -> Reply:
    request.wait_seconds = call.patience
    if isinstance(request, pb.UpdateProjectRequest):
        request.update_mask.paths.extend(name for name in call.arguments if name != "slug")
    return reply("saved", "Read the trial of its commands.", project=_whole((await call.send(request)).project))


async def verify(call: Call, request: evidence.VerifyTaskRequest) -> Reply:
    request.wait_seconds = call.patience
    result = await call.send(request)
    if not result.finished:
        return reply("running", STILL_RUNNING, "WAIT")
    status = "verified" if result.verified else "not_verified"
    return reply(status, problems=list(result.problems), checks=checks_of(result.checks))


async def revert(call: Call, request: evidence.RevertTaskRequest) -> Reply:
    request.wait_seconds = call.patience
    result = await call.send(request)
    if not result.finished:
        return reply("running", result.detail or STILL_RUNNING, "WAIT")
    return reply("reverted", target_branch=result.target_branch, revert_sha=result.revert_sha)


TOOLS = [
    Tool(
        "roboco_project_list",
        pb.ListProjectsRequest,
        pages("projects", _listed),
        "The company's repositories.",
        "page_token",
        include_inactive=Arg(shown_to=[Role.CEO]),
    ),
    Tool("roboco_project_get", pb.GetProjectRequest, get, "A project's commands and rules.", "slug"),
    Tool(
        "roboco_project_create",
        pb.CreateProjectRequest,
        save,
        "Adds a repository, and tries its commands once. With none given, RoboCo proposes some.",
        git_url=Arg("An absolute path, or a URL", field="project.git_url", required=True),
        slug=Arg(field="project.slug"),
        **SETTINGS,
    ),
    Tool(
        "roboco_project_update",
        pb.UpdateProjectRequest,
        save,
        "Changes the fields that you pass. is_active=false deactivates the project.",
        slug=Arg(field="project.slug", required=True),
        is_active=Arg(field="project.is_active"),
        **SETTINGS,
    ),
    Tool(
        "roboco_task_verify",
        evidence.VerifyTaskRequest,
        verify,
        "Holds a completed task's receipt against git, and runs its checks again.",
        "task_id",
    ),
    Tool(
        "roboco_task_revert",
        evidence.RevertTaskRequest,
        revert,
        "Undoes a completed task with a new commit, through the merge queue.",
        "task_id",
    ),
    Tool(
        "roboco_work_list",
        evidence.ListSavedWorkRequest,
        pages("saved_work"),
        "What RoboCo saved from agents' checkouts, committed or not, newest first.",
        "task_id",
        "page_token",
    ),
    Tool(
        "roboco_work_recover",
        evidence.RecoverWorkRequest,
        answers("recovered"),
        "Puts saved work on a new branch of the project's repository.",
        "task_id",
        id="Default: the newest save",
    ),
]
