"""Runs Claude Code in the sandbox, and holds each of its model calls until the supervisor allows it."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from pathlib import Path

from roboco_common.clock import Clock
from roboco_common.errors import SetupError
from roboco_common.sandbox import Sandbox
from roboco_common.settings.runtime import RuntimeSettings
from roboco_orchestrator.claude import command
from roboco_orchestrator.claude.command import SERVER, Credential
from roboco_orchestrator.claude.leaks import forget_if_secret
from roboco_orchestrator.claude.process import ControlError, Gone, Json, Process
from roboco_orchestrator.claude.stream import Stream, usage_of
from roboco_orchestrator.runner import Ending, Entry, Exit, Launch, Supervisor, Usage

# Between them these two fire before every model call but the first. A hook that times out lets the call through,
# so the limit is a week: a frozen orchestrator freezes its agents.
GATES = {name: [{"hookCallbackIds": [name], "timeout": 7 * 24 * 3600}] for name in ("PostToolBatch", "Stop")}


class ClaudeCode:
    def __init__(
        self, sandbox: Sandbox, settings: RuntimeSettings, clock: Clock, environ: Mapping[str, str]
    ) -> None:
        self._sandbox = sandbox
        self._settings = settings
        self._clock = clock
        self._environ = environ

    async def binary(self) -> Path:
        """Raises SetupError if there is none that can be used."""
        found = command.find_binary(self._settings.claude_binary)
        try:
            return await asyncio.to_thread(command.sealed, found)
        except OSError as error:
            raise SetupError(f"Claude Code could not be copied into the cache folder: {error}") from None

    async def run(self, launch: Launch, supervisor: Supervisor) -> Exit:
        if (credential := Credential.find(self._environ)) is None:
            return Exit(Ending.NO_LOGIN, "No model credential is set.")
        binary = await self.binary()
        certificates = Path(self._environ.get(command.EXTRA_CERTIFICATES, "").strip())
        argv = self._sandbox.wrap(
            [binary, *command.arguments(launch)],
            cwd=launch.cwd,
            writable=[launch.home, *launch.writable],
            readable=[binary, *launch.readable, *([certificates.absolute()] if certificates.is_file() else [])],
        )
        variables = self._sandbox.environment(launch.home) | command.environment(
            launch, self._settings, self._environ
        )
        conversation = Conversation(launch, supervisor, self._settings, self._clock)
        try:
            async with Process.start(argv, launch.cwd, variables, credential, conversation.heard) as process:
                return await conversation.hold(process)
        finally:
            await asyncio.to_thread(forget_if_secret, launch.home)


class Conversation:
    _process: Process

    def __init__(self, launch: Launch, supervisor: Supervisor, settings: RuntimeSettings, clock: Clock) -> None:
        self._launch = launch
        self._supervisor = supervisor
        self._settings = settings
        self._clock = clock
        self._stream = Stream()
        self._heard_at = clock.now()
        self._counted = Usage()
        self._opened = False
        self._supervising = False
        self._cut_short: Exit | None = None

    def heard(self) -> None:
        self._heard_at = self._clock.now()

    async def hold(self, process: Process) -> Exit:
        self._process = process
        watching = asyncio.create_task(self._watch())
        try:
            ended = await self._talk()
        finally:
            watching.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.stop_grace_seconds):
                await process.close()
        return self._cut_short or ended

    async def _talk(self) -> Exit:
        with suppress(Gone):
            if not await self._open():
                return Exit(Ending.STOPPED)
        async for event in self._process.events():
            for entry in self._stream.read(event):
                self._supervisor.saw(entry)
            with suppress(Gone):
                if event["type"] == "control_request":
                    self._process.answer(event, await self._gate(event["request"]["callback_id"]))
                elif event["type"] == "result" or event.get("event", {}).get("type") == "message_stop":
                    await self._count()
            if event["type"] == "result":
                return self._stream.exit(event)
        return Exit(Ending.CRASHED, await self._process.last_words())

    async def _open(self) -> bool:
        launch, ask = self._launch, self._process.ask
        await ask("initialize", hooks=GATES, appendSystemPrompt=launch.blueprint)
        # Sent on stdin, the token is in no argument, variable or file that the agent's shell could read.
        server = {
            "type": "http",
            "url": launch.mcp_url,
            "headers": {"Authorization": f"Bearer {launch.token}"},
            "timeout": self._settings.tool_timeout_seconds * 1000,
        }
        added = await ask("mcp_set_servers", servers={SERVER: server})
        # A resumed conversation reports its earlier runs' usage too.
        if launch.resume:
            self._counted = await self._usage()
        if added["errors"]:
            await self._reconnect()
        if self._cut_short:
            return False
        self._opened = True
        # Without client_composed, "@/path" in the text would inline that file and "/clear" would be a command.
        message = {"role": "user", "content": launch.opening}
        self._process.send({"type": "user", "client_composed": True, "message": message})
        self._supervisor.saw(Entry("prompt", launch.opening))
        return True

    async def _gate(self, hook: str) -> Json:
        await self._count()
        if not await self._has_tools():
            await self._reconnect()
        text = None if self._cut_short else await self._excused(self._supervisor.may_go_on(hook == "Stop"))
        if text is None or self._cut_short:
            return {"continue": False}
        if not text:
            return {}
        self._supervisor.saw(Entry("prompt", text))
        return {"hookSpecificOutput": {"hookEventName": hook, "additionalContext": text}}

    async def _excused[T](self, supervising: Awaitable[T]) -> T:
        """While the supervisor waits out an outage of its own, Claude Code is silent and not stuck."""
        self._supervising = True
        try:
            return await supervising
        finally:
            self._supervising = False
            self.heard()

    async def _usage(self) -> Usage:
        return usage_of(await self._process.ask("get_usage", skip_behaviors=True))

    async def _count(self) -> None:
        total = await self._usage()
        if total != self._counted:
            new, self._counted = total - self._counted, total
            await self._excused(self._supervisor.spent(new))

    async def _has_tools(self) -> bool:
        """Claude Code drops the tools of a server that was out of reach for a while, and does not say so."""
        lost, self._stream.call_was_lost = self._stream.call_was_lost, False
        servers = (await self._process.ask("mcp_status"))["mcpServers"]
        return not lost and [server["status"] for server in servers] == ["connected"]

    async def _reconnect(self) -> None:
        began, pause = self._clock.now(), 0.1
        while not self._cut_short:
            with suppress(ControlError):
                await self._process.ask("mcp_reconnect", serverName=SERVER)
                return
            if pause == 0.1:
                self._supervisor.saw(Entry("note", "The MCP gateway is out of reach. Waiting for it."))
            if (self._clock.now() - began).total_seconds() > self._settings.tools_wait_seconds:
                self._cut_short = Exit(Ending.NO_TOOLS, f"The MCP gateway at {self._launch.mcp_url} is down.")
                return
            await self._clock.wait(self._supervisor.stop, pause)
            pause = min(pause * 2, 2)

    def _patience(self) -> float:
        """Seconds of silence that are still normal. A running tool, such as a test suite, has its own limit."""
        allowed = self._settings.stuck_seconds
        if self._supervising:
            return allowed
        if self._stream.running_tools:
            allowed += self._settings.tool_timeout_seconds
        return allowed - (self._clock.now() - self._heard_at).total_seconds()

    async def _watch(self) -> None:
        stop, limit = self._supervisor.stop, self._settings.stuck_seconds
        while (left := self._patience()) > 0 and not stop.is_set():
            await self._clock.wait(stop, min(left, limit))
        hung = Exit(Ending.HUNG, f"Claude Code gave no sign of life for {limit} seconds.")
        self._cut_short = self._cut_short or (Exit(Ending.STOPPED) if stop.is_set() else hung)
        if self._opened:
            self._process.send({"type": "control_request", "request_id": "", "request": {"subtype": "interrupt"}})
        await self._clock.sleep(self._settings.stop_grace_seconds)
        self._process.kill()
