import asyncio
import sys

import psutil

from tests.support.company import eventually

ASKS_A_REMOTE = """
import asyncio, sys
from roboco_project.git.remote import Remote
asyncio.run(Remote(sys.argv[1]).branches())
"""


async def test_a_git_that_waits_for_a_remote_dies_with_a_killed_roboco():
    callers = asyncio.Queue()
    async with await asyncio.start_server(lambda _, writer: callers.put_nowait(writer), "127.0.0.1") as silent:
        url = f"git://127.0.0.1:{silent.sockets[0].getsockname()[1]}/shop"
        roboco = await asyncio.create_subprocess_exec(sys.executable, "-c", ASKS_A_REMOTE, url)
        connection = await asyncio.wait_for(callers.get(), 60)
        family = psutil.Process(roboco.pid).children(recursive=True)

        roboco.kill()
        await roboco.wait()

        try:
            assert family
            await eventually(
                lambda: not any(it.is_running() and it.status() != psutil.STATUS_ZOMBIE for it in family)
            )
        finally:
            connection.close()
