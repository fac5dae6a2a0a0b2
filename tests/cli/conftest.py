import asyncio
import os
import pty
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE

import pytest

from tests.support.running import Result, Roboco


class Terminal(Roboco):
    """The real command, in a process of its own, against the test's company."""

    @asynccontextmanager
    async def started(self, *arguments, **streams):
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | streams
        process = await asyncio.create_subprocess_exec(
            self.scripts / "roboco", *arguments, env=self.env, **options
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def fed(self, text, *arguments, **streams):
        async with self.started(*arguments, **streams) as process:
            out, err = await process.communicate(text.encode())
            return Result(process.returncode, out.decode(), err.decode())

    async def on_screen(self, *arguments, columns=80):
        """What the command writes to a terminal."""
        ours, theirs = pty.openpty()
        self.env |= {"TERM": "xterm-256color", "COLUMNS": str(columns)}

        def read():
            shown = b""
            # Linux ends a closed terminal's output with an error.
            with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
                while chunk := screen.read(65536):
                    shown += chunk
            return shown.decode()

        async with self.started(*arguments, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            shown = await asyncio.to_thread(read)
            await process.wait()
            return shown


@pytest.fixture
def roboco(tmp_path):
    return Terminal(tmp_path)
