"""What to tell an agent about a task: the next step, and the tool that takes it."""

from typing import NamedTuple

from roboco.task.v1.task_pb2 import WAIT_CHECKS, Task
from roboco_common.identity import Caller
from roboco_common.lifecycle import ENDED, is_turn_of, status_label

# The step that ends a run: the task is out of the agent's hands.
STOP = "STOP"


class Step(NamedTuple):
    name: str
    guidance: str


# By the action of the task's turn.
STEPS = {
    "activate": Step("SPECIFY", "Give it acceptance criteria that can be tested, and call roboco_task_activate."),
    "assign": Step(
        "ASSIGN", "No agent in the roster may take it on. Call roboco_task_assign, or roboco_task_cancel."
    ),
    "cancel": Step("CANCEL", "Its cell has left the roster. Put the cell back, or call roboco_task_cancel."),
    "claim": Step("CLAIM", "Call roboco_task_claim."),
    "plan": Step("PLAN", "Read the criteria and the code, then call roboco_task_plan with start=true."),
    "start": Step("START", "Call roboco_task_start, and deal with any feedback."),
    "submit_qa": Step("EXECUTE", "Build it, run the checks and commit. Then call roboco_task_submit_qa."),
    "resume": Step("RESUME", "Call roboco_task_resume, and go on from the checkpoint."),
    "create": Step("DELEGATE", "Call roboco_task_create for each child, with this task as parent_id."),
    "submit_up": Step(
        "DECIDE", "Add a child with roboco_task_create, or call roboco_task_submit_up or roboco_task_cancel."
    ),
    "qa_pass": Step("REVIEW", "Run it and try to break it. Then call roboco_task_qa_pass or roboco_task_qa_fail."),
    "pr_pass": Step("REVIEW", "Test the parts together. Then call roboco_task_pr_pass or roboco_task_pr_fail."),
    "submit_docs": Step("DOCUMENT", "Update and commit the docs, then call roboco_task_submit_docs."),
    "complete": Step("APPROVE", "Call roboco_task_complete, or roboco_task_request_changes."),
    "approve": Step("APPROVE", "Call roboco_task_approve, or roboco_task_reject."),
    "unblock": Step("UNBLOCK", "Resolve the blocker and call roboco_task_unblock, or roboco_task_cancel."),
    "release": Step("RELEASE", "Mend the cause and call roboco_task_release, or roboco_task_cancel."),
}


def next_step(task: Task, caller: Caller) -> Step:
    if task.status in ENDED:
        return Step(STOP, f"{task.id} is {status_label(task.status)}. Nothing is left to do on it.")
    if is_turn_of(task, caller.slug, caller.role, caller.cell):
        if task.is_parent and task.turn.action == "plan":
            return Step("PLAN", "Create any further children, then call roboco_task_plan with start=true.")
        return STEPS[task.turn.action]
    if task.turn.wait == WAIT_CHECKS and task.assigned_to == caller.slug:
        return Step(STOP, f"The checks of {task.id} are still running. Stop: RoboCo calls you back if needed.")
    return Step(STOP, f"{task.turn.description} Nothing on {task.id} needs you now.")
