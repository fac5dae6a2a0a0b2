"""RoboCo as a user runs it: real processes in a home of their own, with none of this machine's variables.

async with running_roboco(tmp_path, env=model.environment, max_running_agents=2) as roboco:
    task = await roboco.json("task", "create", "Add a greeting", "--project", "shop", "--criterion", "It greets")
"""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

import psutil

from roboco_bootstrap.children import child
from roboco_common.home import Home, cache_folder
from tests.support.company import Person, eventually

SCRIPTS = Path(sys.executable).parent
# What a download needs on a machine behind a proxy.
NETWORK = ("SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy")
FREE_PORTS = {"http_port": 0, "mcp_port": 0, "grpc_port": 0}
READY = "RoboCo is ready"


@dataclass
class Result:
    code: int
    out: str
    err: str


class Roboco:
    """One user's commands. Keywords are settings, and `env` adds variables such as the scripted model's."""

    def __init__(self, folder, env=None, scripts=SCRIPTS, **settings):
        self.home = Home(folder / "home")
        self.log = folder / "up.log"
        self.scripts = scripts
        (folder / "user").mkdir(parents=True, exist_ok=True)
        self.env = {
            **{name: os.environ[name] for name in NETWORK if name in os.environ},
            "PATH": f"{scripts}:{os.defpath}",
            "HOME": str(folder / "user"),
            "XDG_CACHE_HOME": str(cache_folder().parent),
            "LANG": "C.UTF-8",
            "ROBOCO_HOME": str(self.home.path),
            **{f"ROBOCO_{name.upper()}": str(value) for name, value in (FREE_PORTS | settings).items()},
            **(env or {}),
        }
        self._people = {}

    async def attempt(self, *arguments, program="roboco"):
        """Runs a command to its end, whatever its exit code."""
        process = await asyncio.create_subprocess_exec(
            self.scripts / program, *map(str, arguments), env=self.env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        )
        out, err = await process.communicate()
        return Result(process.returncode, out.decode(), err.decode())

    async def run(self, *arguments, program="roboco"):
        """The output of a command that must succeed."""
        result = await self.attempt(*arguments, program=program)
        assert result.code == 0, f"{program} {arguments}: {result.out}{result.err}\n{self.output}"
        return result.out

    async def json(self, *arguments):
        return json.loads(await self.run(*arguments, "--json"))

    async def refusal(self, *arguments, program="roboco"):
        """What a command that must fail says."""
        result = await self.attempt(*arguments, program=program)
        assert result.code != 0, result.out
        assert "Traceback" not in result.err, result.err
        return result.err

    @asynccontextmanager
    async def up(self, *options, command=("roboco", "up")):
        """Runs the company until the block ends. Enter it again for a restart."""
        self.log.write_text("")
        async with child(
            [self.scripts / command[0], *command[1:], *options], log=self.log, env=self.env, grace=90
        ) as up:
            self.process = up
            try:
                await eventually(lambda: READY in self.output or up.returncode is not None, seconds=280)
                assert up.returncode is None, self.output
                yield self
            except BaseException:
                print(self.output, file=sys.stderr)
                raise
            finally:
                for person in self._people.values():
                    await person.clients.close()
                self._people.clear()

    @property
    def output(self):
        return self.log.read_text() if self.log.exists() else ""

    @property
    def endpoints(self):
        return self.home.read_endpoints()

    @property
    def ceo(self):
        """Calls any RPC, which is quicker than a command: `await roboco.ceo.GetTask(task_id="TASK-1")`."""
        return self.holder_of(self.home.ceo_token_file.read_text())

    def holder_of(self, token):
        if token not in self._people:
            self._people[token] = Person(self.endpoints, token)
        return self._people[token]

    async def agent(self, slug):
        return self.holder_of((await self.ceo.IssueToken(agent=slug)).secret)

    def hosts_of(self, component):
        """The live processes that run `task`, `mcp`, `orchestrator`, `postgres`, `kafka` and so on."""
        marks = {"postgres": "-D", "kafka": "kafka.Kafka"}
        found = []
        for process in alive(psutil.Process(self.process.pid).children(recursive=True)):
            with suppress(psutil.Error):
                words = process.cmdline()
                hosted = words[4:] if words[3:4] == ["roboco_bootstrap.host"] else []
                if component in hosted or (
                    marks.get(component) in words and process.name() in ("postgres", "java")
                ):
                    found.append(process)
        return found


@asynccontextmanager
async def running_roboco(folder, *options, env=None, **settings):
    """A real `roboco up`, on free ports. Pass "--no-agents" unless `env` names a scripted model."""
    async with Roboco(folder, env, **settings).up(*options) as roboco:
        yield roboco


def family(pid):
    """A process, its descendants, and the members of their sessions, whose parents may have left."""
    root = psutil.Process(pid)
    found = {root, *root.children(recursive=True)}
    leaders = {process.pid for process in found}
    for process in psutil.process_iter():
        with suppress(OSError):
            if os.getsid(process.pid) in leaders:
                found.add(process)
    return found


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living
