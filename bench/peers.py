"""Paperclip and Backlog.md, installed from npm into the cache, each started the way that its makers say."""

import asyncio
import json
import os
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from subprocess import DEVNULL, PIPE

import aiohttp
import psutil

from roboco_bootstrap.children import child, last_words, reserved_port, run
from roboco_bootstrap.postgres import as_nobody
from roboco_bootstrap.programs import cached, program
from tests.support.company import eventually
from tests.support.running import alive, family
from tests.support.team import repository

PAPERCLIP, BACKLOG = "2026.916.1", "1.52.0"
QUIET_PAPERCLIP = {
    "PAPERCLIP_TELEMETRY_DISABLED": "1",
    "PAPERCLIP_UPDATE_CHECK": "0",
    "PAPERCLIP_ANNOUNCEMENTS_ENABLED": "false",
    "PAPERCLIP_NO_BROWSER": "1",
    "HEARTBEAT_SCHEDULER_ENABLED": "false",
    "PAPERCLIP_DB_BACKUP_ENABLED": "false",
}


async def peer_environment(folder):
    node = (await program("node")).parent

    async def install(prefix, lock):
        packages = [f"paperclipai@{PAPERCLIP}", f"backlog.md@{BACKLOG}"]
        await run(
            [node / "npm", "install", "--no-audit", "--no-fund", "--prefix", prefix, *packages],
            log=prefix / "install.log",
            env={**os.environ, "PATH": f"{node}:{os.environ['PATH']}"},
            failure="npm could not install the peers.",
        )

    peers = await cached(f"peers-{PAPERCLIP}-{BACKLOG}", install)
    folder.mkdir(parents=True, exist_ok=True)
    return {"PATH": f"{peers / 'node_modules/.bin'}:{node}:{os.defpath}", "HOME": str(folder), "LANG": "C.UTF-8"}


class Paperclip:
    """Through its REST API, with its scheduler off and no agent hired."""

    def __init__(self, folder, session):
        self._folder, self._session = folder, session

    @asynccontextmanager
    async def running(self, first):
        """Yields the seconds that it took to be ready."""
        environment, log = await peer_environment(self._folder), self._folder / "paperclip.log"
        if first:
            with reserved_port() as self._port:
                pass
        environment |= QUIET_PAPERCLIP | {"PORT": str(self._port)}
        arguments = ["onboard", "--yes", "--no-install-service"] if first else ["run"]
        command = [*await as_nobody(), "env", "-C", self._folder, "paperclipai", *arguments]
        started = time.perf_counter()
        async with child(command, log=log, env=environment, grace=20) as process:
            self.processes = partial(family, process.pid)
            async with asyncio.timeout(180):
                while not await self._is_ready():
                    assert process.returncode is None, last_words(log)
                    await asyncio.sleep(0.05)
            try:
                yield time.perf_counter() - started
            finally:
                started_here = self.processes()
                for member in started_here:
                    with suppress(psutil.Error):
                        member.terminate()
                await eventually(lambda: not alive(started_here))

    async def _is_ready(self):
        try:
            return (await self._call("GET", "/health")).get("status") == "ok"
        except aiohttp.ClientError:
            return False

    async def _call(self, method, path, body=None):
        async with self._session.request(method, f"http://127.0.0.1:{self._port}/api{path}", json=body) as reply:
            return await reply.json()

    async def workloads(self, clients, text):
        company = (await self._call("POST", "/companies", {"name": "Bench"}))["id"]

        async def create(number):
            issue = {"title": f"Task {number} at {time.time_ns()}", "description": text(number), "status": "todo"}
            return await self._call("POST", f"/companies/{company}/issues", issue)

        def on(issue):
            return {
                "write: comment": lambda number: self._call(
                    "POST", f"/issues/{issue}/comments", {"body": text(number)}
                ),
                "write: create": create,
                "read: get": lambda number: self._call("GET", f"/issues/{issue}"),
            }

        return [on((await create(number))["id"]) for number in range(clients)]


class StdioClient:
    """One agent's MCP server process."""

    def __init__(self, process):
        self._process = process
        self._number = 0

    async def request(self, method, params):
        self._number += 1
        self.send({"id": self._number, "method": method, "params": params})
        while (reply := json.loads(await self._process.stdout.readline())).get("id") != self._number:
            pass
        if "error" in reply or reply["result"].get("isError"):
            raise RuntimeError(reply)

    def send(self, message):
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def __call__(self, tool, /, **arguments):
        await self.request("tools/call", {"name": tool, "arguments": arguments})


@asynccontextmanager
async def backlog_workloads(folder, clients, text):
    """Backlog.md has no server: each client starts its own process on one shared repository."""
    environment = await peer_environment(folder)
    repo = await repository(folder / "repo")
    options = [
        "--defaults",
        "--integration-mode",
        "none",
        "--include-remote",
        "false",
        "--auto-open-browser",
        "false",
    ]
    initialize = ["env", "-C", repo, "backlog", "init", "bench", *options]
    await run(initialize, log=folder / "init.log", env=environment, failure="backlog init failed.")

    async def stop(process):
        for member in psutil.Process(process.pid).children(recursive=True):
            member.kill()
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()

    async def connect(number):
        process = await asyncio.create_subprocess_exec(
            "backlog",
            "mcp",
            "start",
            cwd=repo,
            env=environment,
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            limit=2**24,
        )
        stack.push_async_callback(stop, process)
        call = StdioClient(process)
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        }
        await call.request("initialize", hello)
        call.send({"method": "notifications/initialized"})
        await call("task_create", title=f"Task {number}", description=text(number))
        return {
            "write: edit": lambda turn: call("task_edit", id=f"task-{number + 1}", description=text(turn)),
            "read: list": lambda turn: call("task_list"),
        }

    async with AsyncExitStack() as stack:
        yield [await connect(number) for number in range(clients)]
