import asyncio
import os
import sys
from contextlib import asynccontextmanager
from dataclasses import replace

from roboco.events.v1.project_events_pb2 import LandingFinished
from roboco.project.v1.work_pb2 import LANDING_OUTCOME_MERGED
from roboco_bootstrap.children import reserved_port
from tests.support.company import eventually, refused
from tests.support.remotes import hook, merges, with_remote
from tests.support.team import Team, git


@asynccontextmanager
async def replica(company, port):
    """The project service in a process of its own, which the rest of the company calls from its next start."""
    grpc = company.endpoints.grpc | {"project": f"127.0.0.1:{port}"}
    company.endpoints = replace(company.endpoints, grpc=grpc)
    company.home.write_endpoints(company.endpoints)
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CACHE_HOME") if name in os.environ}
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        "roboco_bootstrap.host",
        "project",
        env=environment | {"ROBOCO_HOME": str(company.home.path)},
    )
    try:
        await eventually(lambda: listening(port))
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def listening(port):
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except ConnectionRefusedError:
        return False
    writer.close()
    await writer.wait_closed()
    return True


async def test_a_replica_finishes_the_landing_of_a_process_killed_between_the_push_and_its_record(
    start_company, tmp_path
):
    company = await start_company("task", "journal")
    with reserved_port() as one, reserved_port() as other:
        async with replica(company, one) as killed:
            await company.restart()
            team = await Team.create(company, tmp_path)
            remote = await with_remote(team)
            wait = "timeout 120 sh -c 'until test -e go-on; do sleep 0.1; done'"
            hook(remote, "post-receive", f"echo >> pushes; {wait}")
            task_id = await team.task_in("awaiting_ceo_approval")
            await team.ceo.ApproveTask(task_id=task_id)
            await eventually((remote / "pushes").exists)
            with refused("LANDING_UNDER_WAY"):
                await team.ceo.CancelTask(task_id=task_id, reason="Too late.")

            async with replica(company, other):
                fences = await company.sql("SELECT fence FROM project.jobs WHERE kind = 'landing'")
                killed.kill()
                await killed.wait()
                (remote / "go-on").touch()
                task = await team.until(task_id, "completed")

    assert [row["fence"] for row in fences] == [1]
    assert task.landing.outcome == LANDING_OUTCOME_MERGED
    assert task.landing.merge_sha == await git(remote, "rev-parse", "main")
    assert (remote / "pushes").read_text() == "\n"
    assert len(await merges(remote)) == len(await company.events(LandingFinished)) == 1
