"""A run's opening message: all that the agent must know, so that it can start with no history and no look-up."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from roboco.project.v1.checkout_pb2 import Checkout
from roboco.project.v1.project_pb2 import Project
from roboco.task.v1.task_pb2 import Priority, Task
from roboco_common.guidance import STEPS
from roboco_common.lifecycle import AWAITING_DOCS, IN_REVIEW, status_label
from roboco_common.protodata import enum_label
from roboco_common.quoting import quoted
from roboco_common.redaction import clip

HEADING = "# RoboCo run for "
LONGEST_SECTION = 6000
COMMANDS = ("test", "lint", "typecheck", "build", "format")
NO_TASK = "Deal with the above, if it needs anything from you. Then call roboco_agent_idle."
NOTHING_AT_ALL = "Call roboco_task_scan. If it has nothing for you, call roboco_agent_idle."


@dataclass
class Briefing:
    agent: str
    task: Task | None = None
    children: Sequence[Task] = ()
    checkout: Checkout = field(default_factory=Checkout)
    project: Project = field(default_factory=Project)
    # How the agent's last run for this task ended, if it was cut off.
    interruption: str = ""
    news: Sequence[str] = ()
    catch_up: str = ""

    def text(self, resumed: bool) -> str:
        """A resumed conversation already has what does not change, and is not given it again."""
        task = self.task
        parts = [f"{HEADING}{self.agent}" + (f" on {task.id}" if task else "")]
        if task:
            parts += _state(task)
            parts += [] if resumed else _background(task)
            parts += _section("Children", map(_child, self.children), as_quote=False, most=16_000)
            parts += self._workspace(task)
        parts += _section("Your last run", [self.interruption], as_quote=False)
        parts += [f"## News\n{news}" for news in self.news]
        parts += _section("Missed in the channels", [self.catch_up], as_quote=False)
        step = STEPS[task.turn.action].guidance if task else NO_TASK if self.news else NOTHING_AT_ALL
        return "\n\n".join([*parts, f"## Next step\n{step}"])

    def _workspace(self, task: Task) -> Iterator[str]:
        checkout, project, work = self.checkout, self.project, task.work
        if not checkout.ready:
            yield from _section("Checkout", checkout.remarks)
            return
        lines = [f"You are in your own clone, {checkout.path}, on {checkout.branch or 'a detached HEAD'}."]
        if checkout.target_ref:
            lines.append(f"The work will land on {checkout.target_ref}.")
        if task.status in IN_REVIEW and work.head_sha:
            lines.append(f"The change is `git diff {work.base_sha[:12]} {work.head_sha[:12]}`.")
        commands = {name: getattr(project, f"{name}_command") for name in COMMANDS}
        lines += [f"The {name} command: {command}" for name, command in commands.items() if command]
        if task.status == AWAITING_DOCS:
            lines.append(f"You may change only: {' '.join(project.doc_globs)}")
        yield from _section("Checkout", [*lines, *map(quoted, checkout.remarks)], as_quote=False)
        yield from _section("About the project", [project.description])


def _state(task: Task) -> Iterator[str]:
    facts = {
        "Title": " ".join(task.title.split()),
        "Status": status_label(task.status),
        "Priority": enum_label(Priority, task.priority).upper(),
        "Project": task.project or ", ".join(task.projects),
        "Author": task.assigned_to,
        "PM": task.owner,
        "Parent": task.parent_id,
        "Depends on": ", ".join(dependency.task_id for dependency in task.dependencies),
        "Deadline": task.deadline.ToJsonString() if task.HasField("deadline") else "",
    }
    yield "\n".join(f"{name}: {value}" for name, value in facts.items() if value)
    criteria = [
        f"{item.id}. {item.text}" + (f"\n   QA saw: {clip(item.evidence, 300)}" if item.evidence else "")
        for item in task.acceptance_criteria
    ]
    yield from _section("Acceptance criteria", criteria, most=40_000)
    blocker = task.blocker
    if blocker.reason:
        needed = blocker.what_needed and f"Needed: {blocker.what_needed}"
        yield from _section(f"Blocker, raised by {blocker.raised_by}", [blocker.reason, needed])
    issues = [f"- {issue}" for issue in task.feedback.issues]
    yield from _section(f"Feedback from {task.feedback.author}", issues, most=16_000)
    yield from _section("Checkpoint", [note.text for note in task.checkpoints[-1:]])
    if task.status in IN_REVIEW:
        yield from _section("The author's notes", [task.dev_notes])
        yield from _section("Handoff", [task.handoff.text])
        yield from _section("RoboCo's checks", [task.checks.summary, *task.checks.remarks, *task.work.concerns])
        yield from _section("QA's notes", [task.qa_notes])
        yield from _section("The documenter's notes", [task.documentation])


def _background(task: Task) -> Iterator[str]:
    yield from _section("Description", [task.description], most=20_000)
    if task.original_request not in (task.description, task.title):
        yield from _section("The CEO's original request", [task.original_request])
    if task.status not in IN_REVIEW:
        yield from _section("Plan", [task.plan.approach, *(f"- {step}" for step in task.plan.sub_tasks)])
        yield from _section("Progress", [task.quick_context, *(note.text for note in task.progress_updates)])
        yield from _section("Related work", task.proactive_context)


def _child(child: Task) -> str:
    owner = child.assigned_to or f"unassigned, {child.team}"
    turn = clip(" ".join(child.turn.description.split()), 200)
    return f"- {child.id} {child.title!r} ({owner}): {status_label(child.status)}. {turn}".rstrip()


def _section(
    title: str, lines: Iterable[str], as_quote: bool = True, most: int = LONGEST_SECTION
) -> Iterator[str]:
    """What people and agents wrote is quoted, so that it cannot pass for a heading or a step of RoboCo's."""
    if body := "\n".join(filter(None, lines)):
        rest = "\n(Cut short. roboco_task_get has the rest.)" if len(body) > most else ""
        body = clip(body, most)
        yield f"## {title}\n{quoted(body) if as_quote else body}{rest}"
