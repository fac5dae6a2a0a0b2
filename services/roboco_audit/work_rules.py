"""The rules and the spot check that look at a task's work itself. They do no I/O."""

import re
from collections.abc import Iterator, Sequence

from roboco.task.v1.task_pb2 import TASK_TYPE_CODE, Task
from roboco_audit.rules import Finding
from roboco_common.company import Role
from roboco_common.lifecycle import COMPLETED, IN_REVIEW

# Below these numbers of words, a spot check finds no substance.
LEAST_DOCUMENTATION, LEAST_REVIEW, LEAST_JOURNEY, LEAST_EVIDENCE = 20, 15, 25, 3

_TEST_FILE = re.compile(r"(?i:(?:^|[/_.-])(?:tests?|specs?|testing|e2e)(?:[/_.-]|$))|[a-z](?:Tests?|Spec)\.")
_TEST_WORD = re.compile(r"(?<![a-z])(?:py|unit|vi|doc)?test", re.I)
_DOC_FILE = re.compile(r"\.(?:mdx?|markdown|rst|adoc|txt)\"?\s*$", re.I)
# Chinese and Japanese put no spaces between words.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u3040-\u30ff\u3400-\u9fff]+")


def words_in(*texts: str) -> int:
    return sum(any(map(str.isalnum, word)) for text in texts for word in _WORD.findall(text))


def added_docs(patch: str) -> Iterator[str]:
    """The lines that a unified diff adds to documents."""
    in_docs = False
    for line in patch.splitlines():
        if line.startswith("diff --git "):
            in_docs = bool(_DOC_FILE.search(line))
        elif in_docs and line.startswith("+") and not line.startswith("+++ "):
            yield line[1:]


def _finding(rule: str, task: Task, description: str, evidence: list[str], agent: str = "") -> Finding:
    return Finding(rule, task.id, description, evidence, task.id, agent or task.assigned_to)


def of_submission(task: Task) -> Iterator[Finding]:
    commits = [f"commit {commit.sha[:12]}: {commit.subject}" for commit in task.work.commits]
    mentioned = any(_TEST_WORD.search(commit.subject) for commit in task.work.commits)
    if task.task_type == TASK_TYPE_CODE and commits and not mentioned:
        yield _finding("no_tests_mentioned", task, f"No commit of {task.id} mentions a test.", commits)


def of_documentation(task: Task, patch: str, documenter: str, least: int) -> Iterator[Finding]:
    if (words := words_in(task.documentation, *added_docs(patch))) < least:
        description = f"The documentation of {task.id} has {words} words, and {least} are expected."
        yield _finding("thin_documentation", task, description, [task.documentation], documenter)


def of_completion(task: Task, journal: Sequence[str]) -> Iterator[Finding]:
    if not journal or not task.dev_notes:
        lacking = "dev notes" if journal else "a journal entry"
        description = f"{task.id} was completed without {lacking} by its author."
        yield _finding("no_journey_notes", task, description, [f"commit {task.work.head_sha[:12]}"])


def of_commits(task: Task, agent: str, role: Role | None, shas: Sequence[str]) -> Iterator[Finding]:
    """Reviewers never commit, and an author does not once the task is handed over."""
    if agent == task.assigned_to:
        has_task = task.status not in (*IN_REVIEW, COMPLETED)
    else:
        # A developer who lost the task made its commits before that.
        has_task = role in (Role.DEVELOPER, Role.DOCUMENTER)
    # The newest commit decides: all before a submitted one were submitted with it.
    if not has_task and shas[0] not in {commit.sha for commit in task.work.commits}:
        description = f"{agent} committed in its checkout of {task.id}, which was not its task to work on."
        yield Finding(
            "commit_without_task", agent, description, [f"commit {sha[:12]}" for sha in shas], task.id, agent
        )


def spot_check(task: Task, patch: str, journal: Sequence[str]) -> list[str]:
    evidence = [criterion.evidence for criterion in task.acceptance_criteria]
    pasted = len(evidence) > 1 and len({text.lower() for text in evidence}) == 1
    unproven = [str(item.id) for item in task.acceptance_criteria if words_in(item.evidence) < LEAST_EVIDENCE]
    problems = {
        "No test was added or changed.": task.task_type == TASK_TYPE_CODE
        and not any(map(_TEST_FILE.search, task.work.files)),
        "The documentation is missing or says almost nothing.": words_in(task.documentation, *added_docs(patch))
        < LEAST_DOCUMENTATION,
        "QA's review looks superficial.": pasted or words_in(task.qa_notes, *evidence) < LEAST_REVIEW,
        "The author's notes lack detail.": words_in(task.dev_notes, *journal) < LEAST_JOURNEY,
        f"QA gave no real evidence for criterion {', '.join(unproven)}.": bool(unproven),
    }
    return [problem for problem, found in problems.items() if found]
