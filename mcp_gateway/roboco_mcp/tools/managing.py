"""Tools that file, shape and end tasks."""

from typing import Any

from roboco.project.v1.forge_pb2 import ImportIssueRequest
from roboco.task.v1 import task_service_pb2 as pb
from roboco_common.company import PM_ROLES, Role
from roboco_mcp.replies import Reply, reply
from roboco_mcp.tasks import brief, move
from roboco_mcp.tool import Arg, Call, Tool, answers

SPECIFIERS = (*PM_ROLES, Role.PRODUCT_OWNER, Role.CEO)
SPECIFIED = Arg(shown_to=SPECIFIERS)
AUTHORS = (*PM_ROLES, Role.DEVELOPER)
CRITERIA = "Each is one outcome that QA can check by running something"


async def create(call: Call, request: Any) -> Reply:
    filed = await call.send(request)
    task = filed.task
    if getattr(filed, "already_filed", False):
        guidance = (
            f"{task.id} has this title, so nothing was filed. Edit it, or give a further child another title."
        )
        return reply("already_filed", guidance, task=brief(task))
    more = ""
    if task.parent_id and call.caller.role in PM_ROLES:
        more = f" Create any further children now. Then call roboco_task_plan on {task.parent_id} with start=true."
    return reply("created", f"{task.turn.description}{more}", task=brief(task))


TOOLS = [
    Tool(
        "roboco_task_create",
        pb.CreateTaskRequest,
        create,
        "Files a task, or with parent_id a child. RoboCo starts whoever is to do it. "
        "They see only what you write here, so make it stand alone.",
        "title",
        "description",
        "parent_id",
        "priority",
        "task_type",
        "branch_reason",
        "estimated_complexity",
        "deadline",
        acceptance_criteria=CRITERIA,
        project="A slug. A child takes its parent's",
        team="The cell that builds it. Default: the project's",
        assigned_to="Leave out for any free developer. A PM would split it further",
        depends_on="Tasks whose code must be there before this one starts",
        major="Needs the CEO's approval even under auto-merge",
        backlog="Hold it until it is activated",
    ),
    Tool(
        "roboco_initiative_create",
        pb.CreateInitiativeRequest,
        create,
        "Hands a request in the CEO's own words to a planner, who gives it criteria and splits it.",
        "text",
        "projects",
        "priority",
        planner="The Product Owner or a PM. Default: the Main PM",
    ),
    Tool(
        "roboco_task_import",
        ImportIssueRequest,
        answers("imported"),
        "Files an issue of a connected forge as a task. The merge closes the issue.",
        "priority",
        "assigned_to",
        issue="Its URL, or its number",
        project="Needed with a number",
        acceptance_criteria="Default: the issue's checklist, or else its title",
    ),
    move(
        pb.ActivateTaskRequest,
        "Takes a task or an initiative out of the backlog, so that work on it starts.",
        "title",
        "description",
        "project",
        acceptance_criteria=CRITERIA,
        team="Makes an initiative one task of this cell. Leave out only if it must be split",
    ),
    move(
        pb.UpdateTaskRequest,
        "Edits the fields that you pass.",
        title=SPECIFIED,
        description=SPECIFIED,
        priority=SPECIFIED,
        estimated_complexity=SPECIFIED,
        deadline=SPECIFIED,
        major=SPECIFIED,
        acceptance_criteria=Arg("The whole new list. A changed one goes back to QA", shown_to=SPECIFIERS),
        add_dependencies=SPECIFIED,
        remove_dependencies=SPECIFIED,
        dev_notes=Arg(shown_to=AUTHORS),
        quick_context=Arg("What a fresh start must know", shown_to=AUTHORS),
        auditor_notes=Arg("Only you and the CEO see these", shown_to=[Role.AUDITOR]),
    ),
    move(
        pb.AssignTaskRequest,
        "Reserves a pending task for an agent, or moves a started one to a peer, who keeps its branch.",
        agent=Arg(required=True),
        reason="Needed if the task has an author",
    ),
    move(
        pb.SubmitUpRequest,
        "Submits a parent whose children have all ended. RoboCo does so itself, unless it was rejected.",
        "notes",
    ),
    move(pb.ReleaseTaskRequest, "Returns a quarantined task to where it was, once its cause is mended.", "notes"),
    move(pb.CancelTaskRequest, "Ends a task and its open children for good. Their work is saved.", "reason"),
]
