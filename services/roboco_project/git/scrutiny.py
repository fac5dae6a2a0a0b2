"""Finds the changes that make checks easier to pass, and builds the tree that shows whether new tests can fail."""

import asyncio
import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from pathspec import GitIgnoreSpec

from roboco_project.git.command import output_of
from roboco_project.git.mirror import Change, Mirror
from roboco_project.git.repository import Repository

TEST_FILES = GitIgnoreSpec.from_lines(
    [
        *("tests/", "test/", "__tests__/", "spec/", "testdata/", "test_*.*", "tests.*", "conftest.py"),
        *("*_test.*", "*_spec.*", "*.test.*", "*.spec.*", "*Test.*", "*Tests.*"),
    ]
)
CHECK_SETTINGS = GitIgnoreSpec.from_lines(
    [
        *("pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg", "noxfile.py", ".coveragerc"),
        *("ruff.toml", ".ruff.toml", "mypy.ini", ".mypy.ini", ".flake8", ".pylintrc", "pyrightconfig.json"),
        *("jest.config.*", "vitest.config.*", "playwright.config.*", ".mocharc*", "karma.conf.*", ".rspec"),
        *(".eslintrc*", ".eslintignore", "eslint.config.*", "biome.json", "tsconfig*.json", "phpunit.xml*"),
        *(".golangci.*", "clippy.toml", "/.cargo/config*", "/.config/nextest.toml", ".rubocop.yml"),
        *("/.github/workflows/", "/.gitea/workflows/", "/.forgejo/workflows/", "/.gitlab-ci.yml", "/.circleci/"),
        *("/sitecustomize.py", "/pytest.py", "/unittest.py", "/pytest/", "/unittest/"),
    ]
)
# Files that also hold dependencies count only when one of these parts changes.
PARTS_FOR_CHECKS: dict[str, tuple[Callable[[str], Any], tuple[str, ...]]] = {
    "pyproject.toml": (tomllib.loads, ("tool.pytest", "tool.ruff", "tool.mypy", "tool.coverage", "tool.tox")),
    "package.json": (json.loads, ("scripts", "jest", "mocha", "eslintConfig")),
    "Cargo.toml": (tomllib.loads, ("lints", "test", "lib.test", "package.autotests", "profile.test")),
}
RUNNERS = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile", "Justfile")}
PROGRAM = re.compile(
    r"(?:^|[;&|(])\s*(?:\w+=\S*\s+)*(?:(?:\S*/)?(?:sh|bash|python[\d.]*|node|ruby)\s+)?([\w./-]+)"
)

TEST_NAME = re.compile(
    r"""\s*(?:(?:async )?def (test\w*)|func (Test\w*)|(?:it|test)(?:\.\w+)?[( ]\s*["'`](.{1,200}?)["'`]"""
    r"""|(#\[(?:\w+::)?test\b|@Test\b|\[Fact\]))"""
)
SKIP = re.compile(
    r"mark\.(?:skip|xfail)|pytest\.(?:skip|xfail|importorskip|exit)\b|@(?:unittest\.)?(?:skip|expectedFailure)"
    r"|\.skipTest\(|\bSkipTest\b|\b(?:it|test|describe)\.(?:skip|only|todo)\b|^\s*x(?:it|describe|test)[( ]"
    r"|\bt\.Skip(?:f|Now)?\(|#\[ignore\b|@(?:Disabled|Ignore)\b|\bcollect_ignore|\bdef pytest_\w+\(|__test__ *="
)
MAX_CONCERNS = 30
MAX_PATCH = 32 << 20


async def concerns_of(repository: Repository, base: str, head: str, changes: Sequence[Change]) -> list[str]:
    """One line for each deleted or skipped test, and for each edit to the configuration of the checks."""
    mirror, recipe = repository.mirror, repository.recipe
    programs = _programs([recipe.setup, *(command for _, command in recipe.checks)])
    concerns = [
        f"{change.path}: the configuration of the checks was changed"
        for change in changes
        if CHECK_SETTINGS.match_file(change.path)
        or (change.path in programs and not TEST_FILES.match_file(change.path))
        or await _changes_part_for_checks(mirror, base, head, change.path)
    ]
    patch, too_large = await mirror.patch(base, head, MAX_PATCH, "-U0")
    if too_large:
        concerns.insert(0, "the change is too large to search for deleted or skipped tests")
    else:
        concerns += await asyncio.to_thread(_weakened_tests, patch, changes)
    more = len(concerns) - MAX_CONCERNS
    return [concern[:300] for concern in concerns[:MAX_CONCERNS]] + ([f"and {more} more"] if more > 0 else [])


async def without_the_fix(repository: Repository, base: str, head: str, changes: Sequence[Change]) -> str | None:
    """A commit with the base's code and the task's tests. None if the task wrote no test."""
    tests = {change.path for change in changes if change.status != "D" and TEST_FILES.match_file(change.path)}
    if not tests:
        return None
    mirror = repository.mirror
    entries = (await mirror.git("ls-tree", "-r", "-z", head)).split("\0")
    chosen = "".join(f"{entry}\0" for entry in entries if entry.partition("\t")[2] in tests)
    async with repository.index_of(base) as env:
        output_of(await mirror.attempt("update-index", "-z", "--index-info", env=env, stdin=chosen.encode()))
        tree = output_of(await mirror.attempt("write-tree", env=env))
    return await mirror.commit(tree, [base], "The new tests without the fix")


def _programs(commands: Sequence[str]) -> set[str]:
    """The files of the repository that these commands may run."""
    named = {str(PurePosixPath(word)) for command in commands for word in PROGRAM.findall(command)}
    return named.union(*(RUNNERS.get(word, ()) for word in named))


async def _changes_part_for_checks(mirror: Mirror, base: str, head: str, path: str) -> bool:
    if (known := PARTS_FOR_CHECKS.get(PurePosixPath(path).name)) is None:
        return False
    parse, parts = known

    async def settings_at(commit: str) -> list[Any]:
        document = {}
        with suppress(ValueError, RecursionError):
            document = parse((await mirror.file(commit, path) or "").removeprefix("\ufeff"))
        return [_lookup(document, part.split(".")) for part in parts]

    return await settings_at(base) != await settings_at(head)


def _lookup(document: Any, keys: list[str]) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _weakened_tests(patch: str, changes: Sequence[Change]) -> list[str]:
    """Compares all removed lines with all added ones, so that a test that only moved is no concern."""
    tests: Counter[str] = Counter()
    skips: Counter[str] = Counter()
    last_seen: dict[str, str] = {}
    path, in_header, holds_tests = "", False, False
    for line in patch.split("\n"):
        in_header = line.startswith("diff --git ") or (in_header and not line.startswith("@@"))
        if in_header and line.startswith(("--- ", "+++ ")) and line[4:] != "/dev/null":
            path = line[4:].strip('\t"')[2:]
            holds_tests = TEST_FILES.match_file(path) or path.endswith(".rs")
        elif holds_tests and not in_header and line.startswith(("+", "-")):
            sign, text = (1 if line[0] == "+" else -1), line[1:400]
            if found := TEST_NAME.match(text):
                name = "".join(filter(None, found.groups()))
                tests[name] += sign
                last_seen |= {name: path} if sign < 0 else {}
            if SKIP.search(text):
                skips[text.strip()] += sign
                last_seen |= {text.strip(): path} if sign > 0 else {}

    concerns = [f"{last_seen[name]}: a test was deleted or renamed: {name}" for name, n in tests.items() if n < 0]
    concerns += [f"{last_seen[text]}: tests may be skipped by: {text}" for text, n in skips.items() if n > 0]
    added = {PurePosixPath(change.path).name for change in changes if change.status == "A"}
    return concerns + [
        f"{change.path}: a test file was deleted"
        for change in changes
        if change.status == "D"
        and TEST_FILES.match_file(change.path)
        and PurePosixPath(change.path).name not in added
    ]
