"""Child processes that cannot outlive this one, and the locks and ports that they need."""

import asyncio
import errno
import fcntl
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from pathlib import Path
from subprocess import PIPE, STDOUT

from roboco_common.errors import SetupError
from roboco_common.tether import tethered

# -P keeps the modules of the user's working folder from standing in for ours.
PYTHON = (sys.executable, "-P", "-m")

type Command = Sequence[str | Path]
Process = asyncio.subprocess.Process


@asynccontextmanager
async def child(
    command: Command,
    *,
    log: Path | None = None,
    env: Mapping[str, str] | None = None,
    holding: Sequence[int] = (),
    farewell: str = "KILL",
    grace: float = 10,
) -> AsyncIterator[Process]:
    """Runs a command until the block ends. If this process dies first, the child's group gets `farewell`.

    Output is appended to `log`, or else shares ours. `holding` are locks that last as long as the child does.
    """
    with log.open("ab") if log else nullcontext() as output:
        process = await asyncio.create_subprocess_exec(
            *tethered(command, farewell),
            stdin=PIPE,
            stdout=output,
            stderr=STDOUT if log else None,
            env=env,
            pass_fds=holding,
            start_new_session=True,
        )
    assert process.stdin
    try:
        yield process
    finally:
        try:
            await stop(process, process.pid, signal.SIGTERM, grace)
        finally:
            process.stdin.close()


async def stop(process: Process, pid: int, request: signal.Signals, grace: float) -> None:
    """Asks `pid`, which is the child or a member of its group, to end, and kills the group after `grace`."""
    if process.returncode is not None:
        return
    with suppress(ProcessLookupError):
        os.kill(pid, request)
        try:
            await asyncio.wait_for(process.wait(), grace)
        except TimeoutError:
            os.killpg(process.pid, signal.SIGKILL)
    await process.wait()


async def run(
    command: Command, *, log: Path, failure: str, env: Mapping[str, str] | None = None, holding: Sequence[int] = ()
) -> None:
    """Runs a command to its end. If it fails, the error is `failure` and the command's last words."""
    log.unlink(missing_ok=True)
    async with child(command, log=log, env=env, holding=holding) as process:
        if await process.wait():
            raise SetupError(f"{failure}\n{last_words(log)}")


def last_words(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2000))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-12:])


async def until_ready(process: Process, ready: Callable[[], bool]) -> bool:
    """Waits for a starting process. False if it ends first."""
    while process.returncode is None:
        if ready():
            return True
        await asyncio.sleep(0.02)
    return False


@asynccontextmanager
async def locked(path: Path, *, patience: float | None = None, busy: str = "") -> AsyncIterator[int]:
    """Holds a file lock, which ends with the last process that has it. After `patience`, `busy` is the error."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("ab") as file:
        try:
            async with asyncio.timeout(patience):
                while not try_lock(file.fileno()):
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise SetupError(busy) from None
        yield file.fileno()


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def reserved_port(port: int = 0, *, host: str = "127.0.0.1", setting: str = "the port") -> Iterator[int]:
    """A port that the kernel gives to nobody else while its server starts or restarts. 0 picks a free one.

    Linux lets a server bind a port that another socket holds without listening, if both set SO_REUSEADDR.
    """
    with socket.socket() as holder:
        # It stays reserved when this process replaces itself with the supervisor.
        holder.set_inheritable(True)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind((host, port))
        except OSError as error:
            fix = "Stop what listens there, or set" if error.errno == errno.EADDRINUSE else "Check host, or set"
            raise SetupError(
                f"Cannot listen on {host}:{port}: {error.strerror}. {fix} {setting} to another number "
                "(0 picks a free one)."
            ) from None
        port = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        yield port
