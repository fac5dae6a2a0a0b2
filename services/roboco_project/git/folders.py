"""Locks and removal for folders that several processes share."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from roboco_project.git.command import SECONDS, own_environment
from roboco_project.git.process import run


@contextmanager
def try_lock(file: Path) -> Iterator[bool]:
    """Excludes other coroutines and other replicas alike. The kernel lets go when a holder dies."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as handle:
        taken = False
        with suppress(BlockingIOError):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken = True
        yield taken


@asynccontextmanager
async def locked(file: Path) -> AsyncIterator[None]:
    pause = 0.005
    while True:
        with try_lock(file) as taken:
            if taken:
                yield
                return
        await asyncio.sleep(pause := min(pause * 1.5, 0.25))


def fresh_name(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / os.urandom(6).hex()


async def remove(folder: Path) -> None:
    # Go's module cache, for one, makes its folders read-only. Neither command follows a link.
    script = 'rm -rf -- "$1" || { chmod -R u+rwX -- "$1" && rm -rf -- "$1"; }'
    await run(
        ["sh", "-c", script, "sh", folder], cwd=Path("/"), env=own_environment(), seconds=SECONDS, farewell="KILL"
    )


async def copy(source: Path, target: Path) -> bool:
    """Copies a folder, by sharing blocks where the file system can. Links stay links."""
    argv: list[str | Path] = ["cp", "-a", "--reflink=auto", "-T", "--", source, target]
    return (await run(argv, cwd=Path("/"), env=own_environment(), seconds=SECONDS, farewell="KILL")).ok
