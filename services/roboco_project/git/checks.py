"""Runs a project's checks on one commit, in a clean checkout, and tells two failures apart."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from roboco_project.git.checkout import Checkout
from roboco_project.git.command import GitFailed
from roboco_project.git.process import MIB
from roboco_project.git.repository import Recipe, Repository

KEPT_OUTPUT = 16_000
SETUP = "setup"
# How pytest, unittest, Go, Cargo, TAP, Jest and Vitest name a failed test, and most linters a faulty file.
FAILURE = re.compile(
    r"^[ \t]*(?:(?:FAILED|ERROR:?|FAIL:?|--- FAIL:) +(\S+)|test (\S+) \.\.\. FAILED|(?:not ok \d+|[●✕×]) ([^(\n]+)"  # noqa: RUF001
    r"|(?:--> )?([\w./-]+\.\w+):\d+:(?:\d+| error))",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Outcome:
    name: str
    command: str
    exit_code: int
    output: str
    seconds: float
    stopped_at: str = ""
    """The limit that ended it: "time" or "output"."""

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.stopped_at


async def run_command(checkout: Checkout, recipe: Recipe, name: str, command: str) -> Outcome:
    started = time.monotonic()
    finished = await checkout.execute(
        command, seconds=recipe.seconds, max_output=recipe.max_output, keep=KEPT_OUTPUT
    )
    ending = {
        None: "",
        "time": f"\n[Stopped: it was still running after {recipe.seconds:g} seconds.]",
        "output": f"\n[Stopped: it printed more than {recipe.max_output / MIB:g} MiB.]",
    }[finished.stopped_at]
    output = finished.stdout.replace("\0", "\N{REPLACEMENT CHARACTER}").replace(f"{checkout.path}/", "")
    code = finished.code or (-1 if finished.stopped_at else 0)
    return Outcome(name, command, code, output + ending, time.monotonic() - started, finished.stopped_at or "")


async def run_checks(repository: Repository, commit: str, *, only: str | None = None) -> list[Outcome]:
    """Runs the setup and then every check, so that the author learns of all failures at once."""
    recipe = repository.recipe
    checks = [(name, command) for name, command in recipe.checks if only in (None, name)]
    # With no command to run, a submodule may still name a commit that nobody else has.
    if not (checks or recipe.setup or await repository.mirror.resolve(f"{commit}:.gitmodules")):
        return []
    async with repository.scratch() as checkout:
        await repository.clone(checkout, commit)
        try:
            await repository.furnish(checkout)
        except GitFailed as error:
            return [Outcome(SETUP, "git submodule update --init --recursive", 1, error.guidance, 0)]
        await repository.seed(checkout.home)
        outcomes = [await run_command(checkout, recipe, SETUP, recipe.setup)] if recipe.setup else []
        if passed(outcomes):
            outcomes += [await run_command(checkout, recipe, name, command) for name, command in checks]
            # A task's code has just had its way with this HOME. Only landed code may leave a cache behind.
            if await repository.mirror.contains(f"refs/heads/{repository.default_branch}", commit):
                await repository.keep_as_cache(checkout.home)
        return outcomes


def passed(outcomes: Sequence[Outcome]) -> bool:
    return all(outcome.passed for outcome in outcomes)


def explained_by(outcomes: Sequence[Outcome], base: Sequence[Outcome]) -> bool:
    """Whether the base fails every failed check too, in the same way, with no test or file newly at fault."""
    before = {outcome.name: outcome for outcome in base}
    return all(
        (old := before.get(new.name)) is not None
        and (old.exit_code, old.stopped_at) == (new.exit_code, new.stopped_at)
        and _culprits(new) <= _culprits(old)
        for new in outcomes
        if not new.passed
    )


def _culprits(outcome: Outcome) -> set[str]:
    return {
        name for match in FAILURE.findall(outcome.output) if not (name := "".join(match).strip()).startswith("(")
    }
