"""Where a task belongs: its project, its cell, its PM and who may build it."""

from roboco.project.v1.project_pb2 import GetProjectRequest, ListProjectsRequest, Project
from roboco.project.v1.project_pb2_grpc import ProjectServiceStub
from roboco.task.v1.task_pb2 import Task
from roboco_common.company import BOARD, PM_ROLES, Agent, Company, Role
from roboco_common.errors import Denied, Invalid, Refused
from roboco_common.identity import Caller
from roboco_common.rpc.client import Clients
from roboco_common.settings import Settings


async def active_projects(clients: Clients) -> list[Project]:
    return list((await clients(ProjectServiceStub).ListProjects(ListProjectsRequest(page_size=20))).projects)


async def get_project(clients: Clients, slug: str) -> Project:
    project: Project = (await clients(ProjectServiceStub).GetProject(GetProjectRequest(slug=slug))).project
    return project


async def find_project(clients: Clients, slug: str) -> Project:
    """The project for a new task. With no slug, the company's only one."""
    if slug:
        project = await get_project(clients, slug)
        if not project.is_active:
            raise Refused(
                "PROJECT_INACTIVE", f"{project.slug} is deactivated, and takes no new task. Ask the CEO."
            )
        return project
    projects = await active_projects(clients)
    if len(projects) != 1:
        choice = ", ".join(project.slug for project in projects)
        fix = f"Name one of: {choice}." if projects else "The CEO adds one with `roboco project add`."
        raise Invalid("PROJECT_REQUIRED", f"A task needs a project. {fix}")
    return projects[0]


def allowed_agents(project: Project, team: str, company: Company) -> list[str]:
    """A task that is given to another cell gives that cell access."""
    if team == project.assigned_cell:
        return list(project.allowed_agents)
    return [slug for slug in company.having(Role.DEVELOPER, team) if slug in project.allowed_agents]


def place(task: Task, project: Project | None, team: str, assignee: Agent | None, company: Company) -> None:
    """A developer builds a task. A PM splits it, and only the Main PM's can do without a project."""
    if assignee and assignee.role not in (Role.DEVELOPER, *PM_ROLES):
        raise Invalid(
            "NOT_ELIGIBLE", f"{assignee.slug} is a {assignee.role}. Assign a developer, or a PM to split it."
        )
    if assignee and team and assignee.team != team:
        raise Invalid(
            "NOT_ELIGIBLE", f"{assignee.slug} is not in {team}. Leave the team out, or assign one of its own."
        )
    task.team = assignee.team if assignee else team or company.cell(project.assigned_cell if project else "")
    task.is_parent = assignee is not None and assignee.role in PM_ROLES
    task.assigned_to = assignee.slug if assignee else ""
    task.owner = task.assigned_to if task.is_parent else company.having(Role.CELL_PM, task.team)[0]
    if project is None:
        if task.team != BOARD:
            raise Invalid("PROJECT_REQUIRED", "Only the Main PM's tasks may span projects. Name a project.")
        return
    task.project, task.project_cell = project.slug, project.assigned_cell
    task.allowed_agents[:] = allowed_agents(project, task.team, company)
    if assignee and not task.is_parent and task.allowed_agents and assignee.slug not in task.allowed_agents:
        allowed = ", ".join(task.allowed_agents)
        raise Invalid("NOT_ELIGIBLE", f"{assignee.slug} may not work on {project.slug}. Assign one of: {allowed}.")


def refuse_other_cell(task: Task, caller: Caller) -> None:
    if caller.role == Role.CELL_PM and task.team != caller.cell:
        raise Denied(
            "OTHER_CELL", f"You give work to {caller.cell} alone. Ask the PM of {task.team}, or the Main PM."
        )


def refuse_barren_parent(task: Task, settings: Settings) -> None:
    """A parent that may have no children could never end."""
    if task.is_parent and task.depth >= settings.max_task_depth:
        raise Refused("TOO_DEEP", "This task is too deep to have children. Give it to a developer, not a PM.")
