"""What the orchestrator asks of a program that runs an agent. Claude Code is the one that exists."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol


@dataclass(frozen=True)
class Launch:
    model: str
    blueprint: str
    opening: str
    conversation: str
    resume: bool
    cwd: Path
    home: Path
    mcp_url: str
    token: str = field(repr=False)
    writable: Sequence[Path] = ()
    readable: Sequence[Path] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Usage:
    """Tokens and their list price."""

    cost_usd: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, more: Usage) -> Usage:
        return Usage(**{name: value + getattr(more, name) for name, value in vars(self).items()})

    def __sub__(self, earlier: Usage) -> Usage:
        return Usage(**{name: value - getattr(earlier, name) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Entry:
    """One step of a transcript, as the agent produced it: unredacted and of any size."""

    kind: Literal["prompt", "text", "tool_call", "tool_result", "tool_error", "note"]
    text: str
    tool: str = ""


class Ending(StrEnum):
    FINISHED = "finished"
    STOPPED = "stopped"
    CRASHED = "crashed"
    HUNG = "hung"
    NO_TOOLS = "no_tools"
    NO_CONVERSATION = "no_conversation"
    PROVIDER_LIMITED = "provider_limited"
    NO_LOGIN = "no_login"
    NO_CREDIT = "no_credit"


@dataclass(frozen=True)
class Exit:
    ending: Ending
    detail: str = ""
    limit_resets_at: datetime | None = None


class Supervisor(Protocol):
    """The orchestrator's side of one run."""

    stop: asyncio.Event

    def saw(self, entry: Entry) -> None: ...

    async def spent(self, usage: Usage) -> None:
        """Called with what has been used since the last call, and always before `may_go_on`."""

    async def may_go_on(self, finishing: bool) -> str | None:
        """Asked before every model call but the first. None ends the run; any text is shown to the model.

        When the model itself is `finishing`, only some text keeps it going.
        """


class Runner(Protocol):
    async def run(self, launch: Launch, supervisor: Supervisor) -> Exit:
        """Runs one agent until it ends. No process is left when this returns or is cancelled."""
