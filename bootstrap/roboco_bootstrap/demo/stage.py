"""Starts the demo's company, which touches neither the user's own home nor their model credential."""

import asyncio
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from roboco_bootstrap.children import PYTHON, child, last_words, run, until_ready
from roboco_bootstrap.scripted.company import scripted_company
from roboco_bootstrap.scripted.messages import Answer, ModelRequest
from roboco_bootstrap.scripted.server import ScriptedModel
from roboco_bootstrap.scripted.story import SAMPLE
from roboco_common.errors import SetupError
from roboco_common.home import Home

READY = "RoboCo is ready"
SETTINGS = {
    "HTTP_PORT": "0",
    "MCP_PORT": "0",
    "GRPC_PORT": "0",
    "RUN_SCHEDULES": "false",
    "MIN_FREE_DISK_MB": "50",
}
# The one setting that says what this machine can do, and not what the user's own company is like.
KEPT = "ROBOCO_SANDBOX"


@dataclass
class Stage:
    home: Home
    repository: Path
    # How long the scripted model takes over each answer.
    pace: float = 0

    async def answer(self, request: ModelRequest) -> Answer:
        await asyncio.sleep(self.pace)
        return scripted_company(request)


@asynccontextmanager
async def staged() -> AsyncIterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="roboco-demo-") as name:
        folder = Path(name).resolve()
        stage = Stage(Home(folder / "home"), folder / "hello")
        await _create_repository(stage.repository, folder / "git.log")
        log = folder / "up.log"
        async with (
            ScriptedModel(stage.answer).serving() as model,
            child(
                [*PYTHON, "roboco_cli", "up"], log=log, env=_environment(stage) | model.environment, grace=60
            ) as up,
        ):
            if not await until_ready(up, lambda: READY.encode() in log.read_bytes()):
                raise SetupError(last_words(log))
            yield stage


def _environment(stage: Stage) -> dict[str, str]:
    foreign = ("ANTHROPIC_", "CLAUDE", "ROBOCO_")
    inherited = {name: value for name, value in os.environ.items() if name == KEPT or not name.startswith(foreign)}
    return {
        **inherited,
        **{f"ROBOCO_{name}": value for name, value in SETTINGS.items()},
        "ROBOCO_HOME": str(stage.home.path),
        # The sample's tests need a python3, and this one is known to exist.
        "PATH": os.pathsep.join([str(Path(sys.base_prefix, "bin")), os.environ.get("PATH", os.defpath)]),
    }


async def _create_repository(folder: Path, log: Path) -> None:
    folder.mkdir()
    for name, text in SAMPLE.items():
        (folder / name).write_text(text)
    # The user's own git settings could ask for a signature or run a hook.
    git = ("env", f"GIT_CONFIG_GLOBAL={os.devnull}", "git", "-C", folder, "-c", "user.name=Demo")
    for step in (("init", "-qb", "main"), ("add", "-A"), ("commit", "-qm", "Start the library")):
        await run([*git, "-c", "user.email=demo@example.com", *step], log=log, failure="The demo needs git.")
