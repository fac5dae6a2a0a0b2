"""Proposes a project's commands from the files at the top of its repository."""

import json
import re
from dataclasses import dataclass, field

from roboco_project.git.mirror import Mirror

NODE_INSTALLS = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci"),
}
BY_FILE = {
    "Cargo.toml": ("rust", {"test": "cargo test"}),
    "go.mod": ("go", {"test": "go test ./...", "lint": "go vet ./..."}),
    "pom.xml": ("java", {"test": "mvn --batch-mode test"}),
    "gradlew": ("java", {"test": "./gradlew --no-daemon test"}),
}


@dataclass(frozen=True)
class Proposal:
    tech_stack: str = ""
    commands: dict[str, str] = field(default_factory=dict)
    """By name: setup, test, lint, typecheck or build."""


async def propose(mirror: Mirror, commit: str) -> Proposal:
    names = await mirror.top_level(commit)
    found = [Proposal(*BY_FILE[name]) for name in BY_FILE if name in names]
    if names & {"pyproject.toml", "setup.py", "requirements.txt"}:
        found.append(_python(names, await mirror.file(commit, "pyproject.toml") or ""))
    if "package.json" in names:
        found.append(_node(names, await mirror.file(commit, "package.json") or ""))
    stacks = {proposal.tech_stack for proposal in found}
    commands: dict[str, str] = {}
    for proposal in found:
        for name, command in proposal.commands.items():
            commands[name] = f"{commands[name]} && {command}" if name in commands else command
    if "test" not in commands and re.search(
        r"^test *:", await mirror.file(commit, "Makefile") or "", re.MULTILINE
    ):
        commands["test"] = "make test"
    return Proposal("mixed" if len(stacks) > 1 else "".join(stacks), commands)


def _python(names: set[str], pyproject: str) -> Proposal:
    wanted = {
        "test": ("pytest -q", "pytest" in pyproject or bool(names & {"tests", "test", "pytest.ini"})),
        "lint": ("ruff check .", "[tool.ruff" in pyproject or "ruff.toml" in names),
    }
    tools = {name: command for name, (command, used) in wanted.items() if used}
    programs = [command.split()[0] for command in tools.values()]
    if "uv.lock" in names:
        setup = "uv sync --frozen --all-extras"
        commands = {name: f"uv run --frozen --with {tool.split()[0]} {tool}" for name, tool in tools.items()}
    elif "poetry.lock" in names:
        setup, commands = "poetry install", {name: f"poetry run {tool}" for name, tool in tools.items()}
    else:
        packages = [f"-r {name}" for name in ("requirements.txt", "requirements-dev.txt") if name in names]
        if "setup.py" in names or re.search(r"^\[(project|build-system)\]", pyproject, re.MULTILINE):
            extras = ",".join(dict.fromkeys(re.findall(r"^(dev|tests?) *= *\[", pyproject, re.MULTILINE)))
            packages.append(f'-e ".[{extras}]"' if extras else "-e .")
        setup = f"python3 -m venv .venv && .venv/bin/pip install -q {' '.join(packages + programs)}"
        commands = {name: f".venv/bin/python -m {tool}" for name, tool in tools.items()}
    return Proposal("python", {"setup": setup, **commands} if commands else {})


def _node(names: set[str], package: str) -> Proposal:
    try:
        scripts = dict(json.loads(package.removeprefix("\ufeff"))["scripts"])
    except ValueError, TypeError, KeyError:
        scripts = {}
    lock = next((name for name in NODE_INSTALLS if name in names), "")
    manager, setup = NODE_INSTALLS.get(lock, ("npm", "npm install --no-package-lock"))
    commands = {
        name: f"{manager} run {name}"
        for name in ("test", "lint", "typecheck", "build")
        if name in scripts and "no test specified" not in str(scripts[name])
    }
    stack = "typescript" if "tsconfig.json" in names else "javascript"
    return Proposal(stack, {"setup": setup, **commands} if commands else {})
