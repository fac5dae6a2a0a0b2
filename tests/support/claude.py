"""The driver and the real Claude Code binary on their own, with a one-tool gateway and no company."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace

import psutil
from mcp.server import MCPServer

from roboco_bootstrap.scripted.messages import (
    Reply,
)
from roboco_bootstrap.scripted.server import serve
from roboco_common.clock import Clock
from roboco_common.home import Home
from roboco_common.sandbox import Sandbox
from roboco_common.settings.runtime import RuntimeSettings
from roboco_orchestrator.claude.driver import ClaudeCode
from roboco_orchestrator.runner import Launch

TOKEN = "token-of-this-run"


class Recorder:
    def __init__(self, *answers):
        self.stop = asyncio.Event()
        self.entries, self.costs, self.answers = [], [], list(answers)

    def saw(self, entry):
        self.entries.append(entry)

    async def spent(self, usage):
        self.costs.append(usage)

    async def may_go_on(self, finishing):
        return self.answers.pop(0) if self.answers else ""

    def notes(self):
        return [entry.text for entry in self.entries if entry.kind == "note"]


class Gateway:
    def __init__(self, port):
        self.port = port
        self.authorizations = set()

    @asynccontextmanager
    async def serving(self):
        server = MCPServer("roboco")
        server.tool(name="roboco_ping", structured_output=False)(lambda: '{"status": "pong"}')
        inner = server.streamable_http_app(stateless_http=True)

        async def app(scope, receive, send):
            self.authorizations.add(dict(scope["headers"]).get(b"authorization"))
            await inner(scope, receive, send)

        async with server.session_manager.run(), serve(app, self.port):
            yield


class Bench:
    def __init__(self, folder, bwrap, model, gateway):
        self.model, self.gateway, self.clock = model, gateway, Clock()
        self.environ = {"PATH": "/usr/bin:/bin", "DATABASE_PASSWORD": "hunter2", **model.environment}
        self.sandbox = Sandbox(bwrap, Home(folder), self.environ)
        self.checkout, self.home = folder / "checkout", folder / "agent"
        self.checkout.mkdir()
        self.home.mkdir()
        self.launch = Launch(
            model="sonnet",
            blueprint="You are the tester.",
            opening="Begin.",
            conversation=str(uuid.uuid4()),
            resume=False,
            cwd=self.checkout,
            home=self.home,
            writable=[self.checkout],
            mcp_url=f"http://127.0.0.1:{gateway.port}/mcp",
            token=TOKEN,
        )

    def start(self, *answers, recorder=None, **changes):
        """Runs Claude Code. The model gives these answers in turn, and then ends its turn."""
        left = list(answers)
        self.model.script = lambda request: left.pop(0) if left else Reply("Done.")
        self.recorder = recorder or Recorder()
        runner = ClaudeCode(self.sandbox, RuntimeSettings(model_retries=0), self.clock, self.environ)
        return asyncio.create_task(runner.run(replace(self.launch, **changes), self.recorder))

    def processes(self):
        found = psutil.process_iter(["cwd", "status"])
        return [p for p in found if p.info["cwd"] == str(self.checkout) and p.info["status"] != "zombie"]
