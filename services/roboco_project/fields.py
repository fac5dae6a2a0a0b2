"""A project's fields: their defaults, their clean forms, and what follows from them. No I/O."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from pathspec import GitIgnoreSpec

from roboco.project.v1.project_pb2 import Project
from roboco_common.company import Company, Role
from roboco_common.errors import Invalid, did_you_mean
from roboco_common.settings import Settings
from roboco_project.git.archives import path_in_repository
from roboco_project.git.branches import PREFIX
from roboco_project.git.command import branch_name
from roboco_project.git.process import MIB
from roboco_project.git.remote import Remote
from roboco_project.git.repository import Recipe

CHECKS = ("build", "lint", "typecheck", "test")
COMMANDS = ("setup", *CHECKS)
DOC_GLOBS = ("*.md", "*.markdown", "*.rst", "*.png", "*.jpg", "*.jpeg", "*.gif", "*.svg", "*.webp")
FIRST_OUTPUT_FIELD = 30
WRITABLE = {field.name for field in Project.DESCRIPTOR.fields if 1 < field.number < FIRST_OUTPUT_FIELD}
LONGEST_CHECK_SECONDS = 86_400


def slug_of(typed: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", typed.lower()).strip("-")[:100]


def command_of(project: Project, name: str) -> str:
    return str(getattr(project, f"{name}_command"))


def has_commands(project: Project) -> bool:
    return any(command_of(project, name) for name in COMMANDS)


def recipe_of(project: Project, settings: Settings) -> Recipe:
    return Recipe(
        project.setup_command,
        tuple((name, command_of(project, name)) for name in CHECKS if command_of(project, name)),
        tuple(project.copy_files),
        project.check_timeout_seconds or settings.check_timeout_seconds,
        int(settings.check_output_mib * MIB),
    )


def needs_ceo(project: Project, branch: str) -> bool:
    protected = branch == project.default_branch or any(fnmatchcase(branch, p) for p in project.protected_branches)
    return protected and not project.auto_merge


def outside_docs(project: Project, paths: Iterable[str]) -> list[str]:
    docs = GitIgnoreSpec.from_lines(glob.lower() for glob in project.doc_globs)
    return [path for path in paths if not docs.match_file(path.lower())]


def overwritten(project: Project, source: Project, paths: Iterable[str]) -> Project:
    """A copy of the project in which these fields are as in `source`."""
    names = {path.lower().replace("-", "_") for path in paths} - {"slug"}
    if unknown := sorted(names - WRITABLE):
        problems = [f"{name[:60]} cannot be set. {did_you_mean(name, WRITABLE)}" for name in unknown]
        raise Invalid("INVALID_ARGUMENT", "Fix the update mask, and call again.", problems)
    kept = {field.name: value for field, value in project.ListFields() if field.name not in names}
    return Project(**kept, **{field.name: value for field, value in source.ListFields() if field.name in names})


def clean(project: Project, company: Company) -> None:
    """Fills in defaults and brings each field into its one form, or refuses with every problem listed."""
    problems: list[Invalid] = []

    def convert(name: str, to_clean: Callable[[str], str], default: str = "") -> None:
        value = getattr(project, name)
        try:
            if isinstance(value, str):
                setattr(project, name, to_clean(value or default) if value or default else "")
            else:
                value[:] = list(dict.fromkeys(map(to_clean, value)))
        except Invalid as problem:
            problems.append(Invalid(problem.reason, f"{name}: {problem.guidance}"))

    remote = Remote.parse(project.git_url)
    project.git_url = remote.url
    project.name = project.name or remote.name[:255]
    project.pr_required = project.pr_required or not project.HasField("pr_required")
    project.doc_globs[:] = project.doc_globs[:] or DOC_GLOBS
    convert("slug", _slug, project.name or "?")
    convert("assigned_cell", company.cell, company.cells[0])
    convert("default_branch", _default_branch)
    convert("allowed_agents", str)
    convert("copy_files", path_in_repository)
    convert("tasks_path", path_in_repository, ".tasks")
    convert("doc_globs", _glob)
    for name in (*COMMANDS, "format"):
        convert(f"{name}_command", lambda command: command.replace("\r\n", "\n").strip())
    developers = company.having(Role.DEVELOPER, project.assigned_cell)
    if developers and project.allowed_agents and set(developers).isdisjoint(project.allowed_agents):
        guidance = f"allowed_agents: nobody could build its tasks. Add one of: {', '.join(developers)}."
        problems.append(Invalid("INVALID_ARGUMENT", guidance))
    if not 0 <= project.check_timeout_seconds <= LONGEST_CHECK_SECONDS:
        problems.append(
            Invalid("INVALID_ARGUMENT", f"check_timeout_seconds: is from 0 to {LONGEST_CHECK_SECONDS}.")
        )
    if len(problems) == 1:
        raise problems[0]
    if problems:
        raise Invalid("INVALID_ARGUMENT", "Fix the project, and call again.", [p.guidance for p in problems])


def _slug(typed: str) -> str:
    if slug := slug_of(typed):
        return slug
    raise Invalid("INVALID_ARGUMENT", f"{typed!r} has no Latin letter or digit. Give a slug, such as my-repo.")


def _default_branch(typed: str) -> str:
    name = branch_name(typed)
    if name == PREFIX or name.startswith(f"{PREFIX}/task-"):
        raise Invalid(
            "BAD_BRANCH", f"RoboCo names its own branches {PREFIX}/task-N, so {name} cannot be the default."
        )
    return name


def _glob(typed: str) -> str:
    try:
        GitIgnoreSpec.from_lines([typed])
    except ValueError, re.error:
        raise Invalid("INVALID_ARGUMENT", f"{typed!r} is not a pattern that .gitignore would take.") from None
    return typed
