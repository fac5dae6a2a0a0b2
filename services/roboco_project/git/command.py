"""How git is called, and how it fails."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from roboco_common.errors import Invalid, Refused
from roboco_project.git.process import Finished, run

SECONDS = 1800
# `merge-tree --write-tree` came with this version.
OLDEST_GIT = (2, 38)

# No hook runs, whoever wrote it, and git starts nothing that outlives the command.
GIT = (
    "git",
    *("-c", "core.hooksPath=/dev/null"),
    *("-c", "core.fsmonitor=false"),
    *("-c", "maintenance.auto=false"),
    *("-c", "gc.auto=0"),
)
PLAIN = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
# For RoboCo's own repositories, where the user's settings (signing, filters, diff tools) have no say.
OWN = {
    **PLAIN,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "RoboCo"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "roboco@roboco.invalid"),
}

OBJECT_NAME = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# The rules of git-check-ref-format(1) for a branch.
NOT_IN_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD)?$")


class GitFailed(Refused):
    """A git command failed where it should not."""

    def __init__(self, finished: Finished) -> None:
        super().__init__("GIT_FAILED", f"git failed: {complaint(finished)}")


def complaint(finished: Finished) -> str:
    """What git said went wrong, short enough for a status message."""
    if finished.stopped_at:
        return f"it ran past its {finished.stopped_at} limit"
    said = (finished.stderr or finished.stdout).replace("\0", " ").splitlines()
    return "\n".join(line.rstrip() for line in said if line.strip() and not line.startswith("hint:"))[-1500:]


def output_of(finished: Finished) -> str:
    if not finished.ok:
        raise GitFailed(finished)
    return finished.stdout.removesuffix("\n")


async def git(
    cwd: Path,
    *args: str | Path,
    env: Mapping[str, str],
    seconds: float = SECONDS,
    stdin: bytes | None = None,
    farewell: str | None = None,
) -> Finished:
    """Runs git outside the sandbox: only ever in a repository that no agent can write."""
    return await run([*GIT, *args], cwd=cwd, env=env, seconds=seconds, stdin=stdin, farewell=farewell)


def own_environment() -> dict[str, str]:
    return {"PATH": os.environ.get("PATH", os.defpath), **OWN}


def branch_name(typed: str) -> str:
    name = typed.strip().removeprefix("refs/heads/")
    if NOT_IN_A_BRANCH.search(name):
        raise Invalid("BAD_BRANCH", f"{name!r} cannot be the name of a git branch.")
    return name


async def require_recent_git() -> None:
    try:
        said = output_of(await git(Path("/"), "version", env=own_environment()))
    except FileNotFoundError:
        said = "no git"
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
        wanted = ".".join(map(str, OLDEST_GIT))
        raise Refused("GIT_TOO_OLD", f"RoboCo needs git {wanted} or later on its PATH, and found {said}.")
