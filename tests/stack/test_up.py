"""`roboco up`, from the first run on."""

import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from roboco_bootstrap.children import reserved_port, run
from roboco_bootstrap.programs import program
from roboco_bootstrap.scripted.messages import Reply
from roboco_bootstrap.scripted.server import ScriptedModel
from tests.support.company import eventually
from tests.support.running import Roboco, alive, family

ROOT = Path(__file__).parents[2]
KEY = "made-up-model-key"


@pytest.fixture(scope="module")
def roboco(tmp_path_factory):
    """One company, whose home has a path far longer than a Unix socket's may be."""
    folder = tmp_path_factory.mktemp("up") / ("a folder with spaces, " * 8 + "100% 'é'")
    with reserved_port() as port:
        yield Roboco(folder, env={"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}"})


async def is_ready(roboco):
    return (await roboco.attempt("status", "--wait", 60)).code == 0


async def tokens_of(roboco):
    return [token.agent for token in (await roboco.ceo.ListTokens()).tokens]


async def test_the_first_run_serves_eighteen_agents_and_says_what_to_do_next(roboco):
    async with roboco.up("--no-agents"):
        status = await roboco.json("status", "--wait", 60)
        second = await roboco.refusal("up")
        holders = {
            name for name in ("task", "mcp", "orchestrator") if KEY in roboco.hosts_of(name)[0].environ().values()
        }
        assert await is_ready(roboco)
        processes = family(roboco.process.pid)

    assert len(status["agents"]) == 18
    assert status["dashboard_url"] in roboco.output
    assert "roboco project add" in roboco.output
    assert "already running" in second
    assert holders == {"orchestrator"}
    assert roboco.process.returncode == 0
    assert "Traceback" not in roboco.output
    await eventually(lambda: not alive(processes))
    assert "roboco up" in await roboco.refusal("status")


async def test_a_process_that_dies_is_started_again_and_nothing_is_lost(roboco):
    async with roboco.up("--no-agents"):
        await roboco.agent("be-qa")
        victims = [roboco.hosts_of(name)[0] for name in ("postgres", "task", "mcp", "orchestrator")]

        for victim in victims:
            victim.kill()
        await eventually(lambda: roboco.output.count("Starting it again") >= len(victims))

        assert await is_ready(roboco)
        assert "be-qa" in await tokens_of(roboco)


async def test_a_kill_leaves_no_process_and_the_next_start_carries_on(roboco):
    async with roboco.up("--no-agents"):
        await roboco.agent("fe-qa")
        processes = family(roboco.process.pid)
        roboco.process.send_signal(signal.SIGKILL)
        await roboco.process.wait()

    async with roboco.up("--skip-db", command=["roboco-bootstrap"]):
        assert "fe-qa" in await tokens_of(roboco)
        await eventually(lambda: not alive(processes))


async def test_bootstrap_starts_the_agents_that_it_is_given(tmp_path):
    async with ScriptedModel(lambda _: Reply("There is nothing to do.")).serving() as model:
        roboco = Roboco(tmp_path, model.environment, run_schedules=False, min_free_disk_mb=1)
        async with roboco.up("--spawn", "Main-PM", "be-pm", command=["roboco-bootstrap"]):

            async def both_have_run():
                runs = (await roboco.ceo.ListRuns()).runs
                return {run.agent for run in runs if run.model_calls} == {"main-pm", "be-pm"}

            await eventually(both_have_run)


@pytest.mark.parametrize("setting", ["http_port", "grpc_port"])
async def test_a_taken_port_is_named_with_its_setting(tmp_path, setting):
    with socket.create_server(("127.0.0.1", 0)) as neighbour:
        port = neighbour.getsockname()[1]
        said = await Roboco(tmp_path, **{setting: port}).refusal("up")

    assert str(port) in said
    assert setting in said


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({"max_runing_agents": 2}, [], "max_running_agents"),
        ({"database_url": "postgres://me:secret@localhost"}, [], "/DATABASE"),
        ({}, ["--spawn", "be-dev1"], "be-dev-1"),
        ({}, ["--skip-db"], "--db-only"),
    ],
)
async def test_a_start_that_cannot_work_names_the_fix(tmp_path, settings, arguments, cause):
    assert cause in await Roboco(tmp_path, **settings).refusal(*arguments, program="roboco-bootstrap")


async def test_an_installed_copy_runs_as_the_other_kind_of_user(tmp_path):
    """As a normal user if the tests run as root, and as root if they do not."""
    venv, uv = tmp_path / "venv", [sys.executable, "-m", "uv"]
    for step in (
        ["venv", "--python", sys.executable, venv],
        ["pip", "install", "--python", venv, "--no-deps", ROOT],
    ):
        await run([*uv, *step], log=tmp_path / "uv.log", failure="uv failed.")
    # The libraries are borrowed. RoboCo itself is only what its wheel holds.
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(str(Path(pytest.__file__).parents[1]))
    roboco = Roboco(tmp_path, scripts=venv / "bin")
    other = "1000" if os.geteuid() == 0 else "0"
    as_other = [await program("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--uid", other, "--gid", other]

    for _ in range(2):
        await run(
            [*as_other, "roboco-bootstrap", "--db-only"], env=roboco.env, log=roboco.log, failure="It failed."
        )
        assert "ready for 18 agents" in roboco.output
    async with roboco.up(command=[*as_other, "roboco", "up"]):
        assert len((await roboco.json("status", "--wait", 60))["agents"]) == 18
        assert "no model credential" in roboco.output
        assert str(venv) in roboco.hosts_of("task")[0].cmdline()[0]
