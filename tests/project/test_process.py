import asyncio
import os
import threading

import psutil

from roboco_project.git.process import run
from tests.support.company import eventually
from tests.support.running import alive


async def test_a_program_that_is_cancelled_as_it_starts_leaves_no_child_and_holds_up_nothing(tmp_path):
    said = tmp_path / "pid"
    forks = ["sh", "-c", "sleep 600 & echo $! > new; mv new pid; wait"]
    running = asyncio.create_task(run(forks, cwd=tmp_path, env={"PATH": os.defpath}, seconds=600))
    while not said.exists():
        await asyncio.sleep(0)
        # With the loop held up, the program forks before asyncio has connected its pipes.
        threading.Event().wait(0.1)
    child = psutil.Process(int(said.read_text()))

    running.cancel()

    try:
        assert (await asyncio.wait([running], timeout=30))[0] and running.cancelled()
        await eventually(lambda: not alive([child]))
    finally:
        for process in alive([child]):
            process.kill()
