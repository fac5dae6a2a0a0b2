import asyncio
from datetime import timedelta

import pytest

from roboco_common.clock import Clock
from roboco_common.loops import Loops
from tests.support.company import eventually


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def loops(clock):
    loops = Loops(clock)
    yield loops
    await loops.close()


async def test_a_step_runs_at_the_start_when_woken_and_when_its_time_has_come(loops, clock):
    steps = []

    async def step():
        steps.append(clock.now())

    loop = loops.every("sample", 3600, step)
    await eventually(lambda: len(steps) == 1)
    loop.wake()
    await eventually(lambda: len(steps) == 2)
    clock.advance(timedelta(days=7))
    await eventually(lambda: len(steps) == 3)

    assert steps[2] - steps[1] >= timedelta(days=7)


@pytest.mark.parametrize("fault", ["dies", "stalls"])
async def test_a_loop_that_dies_or_stalls_starts_again_and_shows_it(loops, fault):
    mended = asyncio.Event()

    async def step():
        if fault == "stalls":
            await mended.wait()
        elif not mended.is_set():
            raise ValueError("password='hunter2' is wrong")

    loop = loops.every("sample", 3600, step, stall=0.05)
    await eventually(lambda: not loop.healthy)
    mended.set()
    await eventually(lambda: loop.healthy)

    assert loop.restarts and loop.last_error in ("TimeoutError", "password='[REDACTED]' is wrong")
