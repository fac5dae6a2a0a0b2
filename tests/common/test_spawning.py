import asyncio
from subprocess import PIPE
from uuid import uuid4

import psutil
import pytest

from roboco_common.spawning import spawn


@pytest.mark.parametrize("steps", [1, 2, 3])
async def test_a_start_that_is_cancelled_leaves_no_process(steps):
    mark = uuid4().hex
    starting = asyncio.create_task(spawn("sh", "-c", f"sleep 600; : {mark}", stderr=PIPE))
    for _ in range(steps):
        await asyncio.sleep(0)

    starting.cancel()

    with pytest.raises(asyncio.CancelledError):
        await starting
    assert not [found for found in psutil.process_iter(["cmdline"]) if mark in str(found.info["cmdline"])]
