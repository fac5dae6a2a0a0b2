"""The files of `.tasks/active/TASK-n/`, a read-only view of a task inside its checkouts."""

from collections.abc import Iterable

from roboco.task.v1.task_pb2 import Task


def render_view(task: Task) -> dict[str, str]:
    criteria = [f"{criterion.id}. {criterion.text}" for criterion in task.acceptance_criteria]
    request = task.original_request if task.parent_id else ""
    notes = [*task.checkpoints, *task.progress_updates]
    files = {
        "README.md": [
            f"# {task.id}: {task.title}",
            task.description,
            _section("Acceptance criteria", "\n".join(criteria)),
            _section("The CEO's request", request),
            _section("Feedback", _bullets(task.feedback.issues)),
            _section("Related work", _bullets(task.proactive_context)),
        ],
        "plan.md": [task.plan.approach, _bullets(task.plan.sub_tasks)],
        "journal.md": [
            task.quick_context,
            _bullets(f"{note.author}: {note.text}" for note in notes),
            task.dev_notes,
        ],
        "handoff.md": [task.handoff.text],
    }
    return {name: "\n\n".join(filter(None, parts)) + "\n" for name, parts in files.items() if any(parts)}


def _section(heading: str, text: str) -> str:
    return f"## {heading}\n\n{text}" if text else ""


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
