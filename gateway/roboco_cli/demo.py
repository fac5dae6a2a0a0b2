"""Shows a task go from the CEO to a merged commit, on a company whose model is scripted."""

import asyncio
import os
import signal
import subprocess
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from roboco.orchestrator.v1.orchestrator_pb2 import GetStatusRequest, ListRunsRequest
from roboco.orchestrator.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from roboco.project.v1.project_pb2 import CreateProjectRequest, Project
from roboco.project.v1.project_pb2_grpc import ProjectServiceStub
from roboco.task.v1 import task_service_pb2 as pb
from roboco.task.v1.task_pb2 import HistoryEntry, Task
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_bootstrap.demo.stage import Stage, staged
from roboco_bootstrap.scripted.story import GREETING, INITIATIVE, TEST_COMMAND
from roboco_cli.browser import open_dashboard
from roboco_cli.connection import call, disconnect
from roboco_cli.evidence import DIFF_STYLES
from roboco_cli.output import progress, section, show, styled
from roboco_cli.text import one_line
from roboco_common.errors import SetupError
from roboco_common.lifecycle import AWAITING_CEO, BLOCKED, COMPLETED, QUARANTINED, Status

PROJECT = "hello"
# Slow enough to watch.
SECONDS_A_STEP = 2.5
DEEDS = {
    "create": "files the task",
    "claim": "takes it, in a clone of its own",
    "plan": "plans it",
    "submit_qa": "commits and submits",
    "checks_pass": f"runs `{TEST_COMMAND}` on that commit in a clean checkout: it passes",
    "checks_fail": "finds that the checks fail:",
    "qa_fail": "runs the code, and rejects it:",
    "qa_pass": "runs the code, and passes it with evidence",
    "submit_docs": "commits the docs",
    "complete": "approves it, and asks the CEO",
    "approve": "approves it (you would run `roboco task approve`)",
    "land": "merges it into main, with the checks green on the merged tree",
}


async def demo(
    stay: Annotated[
        bool, typer.Option("--stay", help="Then open the dashboard on an initiative, until Ctrl-C.")
    ] = False,
) -> None:
    """Take a sample task to a merged commit. It needs no account and costs nothing, as the model is scripted."""
    show(
        styled("RoboCo demo", "bold"),
        "The model is scripted, so this needs no account and costs nothing.",
        "All else is real: Claude Code in its sandbox, the services, Postgres and git.\n",
    )
    this = asyncio.current_task()
    assert this
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this.cancel)
    # Ctrl-C is how a demo that stays is meant to end.
    with suppress(asyncio.CancelledError):
        await _perform(stay)
    show("\nTo run your own company on your own code: `make up` in a clone, or `roboco up`.")


async def _perform(stay: bool) -> None:
    async with AsyncExitStack() as stack:
        with progress("Starting a company in a temporary folder. The first time, Postgres is downloaded"):
            stage = await stack.enter_async_context(staged())
        os.environ["ROBOCO_HOME"] = str(stage.home.path)
        os.environ.pop("ROBOCO_TOKEN", None)
        stack.push_async_callback(disconnect)
        await _one_task(stage)
        if stay:
            await _initiative(stage)


async def _one_task(stage: Stage) -> None:
    project = Project(slug=PROJECT, git_url=str(stage.repository), test_command=TEST_COMMAND)
    await call(ProjectServiceStub).CreateProject(CreateProjectRequest(project=project, wait_seconds=120))
    tasks = call(TaskServiceStub)
    request = pb.CreateTaskRequest(title=GREETING.title, project=PROJECT, acceptance_criteria=[GREETING.criterion])
    task = (await tasks.CreateTask(request)).task
    show(styled(f"{task.id}  {task.title}", "bold"), styled(f"Criterion: {GREETING.criterion}\n", "dim"))
    narrator = Narrator(task)
    await narrator.until(AWAITING_CEO)
    await tasks.ApproveTask(pb.ApproveTaskRequest(task_id=task.id))
    await narrator.until(COMPLETED)

    runs = (await call(OrchestratorServiceStub).ListRuns(ListRunsRequest(task_id=task.id))).runs
    commits = _git(stage.repository, "log", "--format=%h %an: %s", "main")
    patch = _git(stage.repository, "diff", commits[-1].split()[0], "main")
    show(
        section("The repository's main", *commits),
        section("What was merged", *(styled(line or " ", DIFF_STYLES.get(line[:1], "")) for line in patch)),
        f"\nThat took {len(runs)} runs of Claude Code, and {sum(run.model_calls for run in runs)} scripted model calls.",
    )


async def _initiative(stage: Stage) -> None:
    stage.pace = SECONDS_A_STEP
    await call(TaskServiceStub).CreateInitiative(pb.CreateInitiativeRequest(text=INITIATIVE, projects=[PROJECT]))
    show(
        styled(f"\nThe CEO now asks: {INITIATIVE}", "bold"),
        "Three cells build it, and it ends in your inbox for approval. Ctrl-C ends the demo.",
        f"Other commands reach this company with ROBOCO_HOME={stage.home.path}",
    )
    await asyncio.to_thread(open_dashboard)
    await asyncio.Future()


class Narrator:
    def __init__(self, task: Task) -> None:
        self._task_id = task.id
        self._began = time.monotonic()
        self._told = 0

    async def until(self, status: Status) -> None:
        while True:
            request = pb.ListTaskHistoryRequest(task_id=self._task_id, page_size=200)
            history = (await call(TaskServiceStub).ListTaskHistory(request)).entries[::-1]
            for entry in history[self._told :]:
                self._tell(entry)
                self._told += 1
                if entry.to_status == status:
                    return
                if entry.to_status in (BLOCKED, QUARANTINED):
                    raise SetupError(f"The demo's task cannot go on. {entry.note}")
            for hold in (await call(OrchestratorServiceStub).GetStatus(GetStatusRequest())).holds:
                if hold.needs_ceo:
                    raise SetupError(hold.detail)
            await asyncio.sleep(0.1)

    def _tell(self, entry: HistoryEntry) -> None:
        if deed := DEEDS.get(entry.action):
            actor = {"system": "RoboCo", "ceo": "CEO"}.get(entry.actor, entry.actor)
            refuses = deed.endswith(":")
            words = styled(f"{deed} {one_line(entry.note)}" if refuses else deed, "yellow" if refuses else "")
            show(
                Text.assemble(
                    (f"{time.monotonic() - self._began:5.1f}s  ", "dim"), (f"{actor:<10}", "cyan"), words
                )
            )


def _git(repository: Path, *arguments: str) -> list[str]:
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.check_output(["git", *arguments], cwd=repository, env=environment, text=True).splitlines()
