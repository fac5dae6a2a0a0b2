"""What a script is asked, and what it may answer, in the terms of the Messages API."""

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

type Json = dict[str, Any]


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content: str | list[Json]) -> str:
    return "\n".join(block["text"] for block in _blocks(content) if block["type"] == "text")


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool

    @property
    def json(self) -> Json:
        """The object that a RoboCo tool replied with. Claude Code may append text of its own after it."""
        reply: Json = json.JSONDecoder().raw_decode(self.text)[0]
        return reply


@dataclass(frozen=True)
class ModelRequest:
    body: Json
    headers: dict[str, str]
    size: int
    arrived: float = field(default_factory=time.monotonic)

    @property
    def system(self) -> str:
        return _text(self.body.get("system", ""))

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def conversation(self) -> str:
        return self.headers.get("x-claude-code-session-id", "")

    def history(self) -> Iterator[str | ToolResult]:
        """All that the model was told, in order: texts and the results of its tool calls."""
        for message in self.body["messages"]:
            if message["role"] == "assistant":
                continue
            for block in _blocks(message["content"]):
                if block["type"] == "text":
                    yield block["text"]
                elif block["type"] == "tool_result":
                    yield ToolResult(_text(block.get("content", "")), block.get("is_error", False))

    @property
    def results(self) -> list[ToolResult]:
        return [told for told in self.history() if isinstance(told, ToolResult)]

    @property
    def text(self) -> str:
        return "\n".join(told if isinstance(told, str) else told.text for told in self.history())


@dataclass(frozen=True)
class Reply:
    """Words, a tool call, or both. Without a tool call the model's turn ends."""

    text: str = ""
    tool: str = ""
    arguments: Json = field(default_factory=dict)
    input_tokens: int = 1000
    output_tokens: int = 100
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def message(self, model: str) -> Json:
        content: list[Json] = [{"type": "text", "text": self.text}] if self.text else []
        if self.tool:
            call = f"toolu_{uuid.uuid4().hex}"
            content.append({"type": "tool_use", "id": call, "name": self.tool, "input": self.arguments})
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": "tool_use" if self.tool else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": self.input_tokens,
                "output_tokens": self.output_tokens,
                "cache_read_input_tokens": self.cache_read_tokens,
                "cache_creation_input_tokens": self.cache_write_tokens,
            },
        }

    def stream(self, model: str) -> Iterator[Json]:
        message = self.message(model)
        begun = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": message | begun}
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                empty, delta = block | {"text": ""}, {"type": "text_delta", "text": self.text}
            else:
                empty = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(self.arguments)}
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        end = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": self.output_tokens}}
        yield {"type": "message_stop"}


@dataclass(frozen=True)
class Fault:
    """An error response of the API."""

    status: int
    kind: str
    message: str
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Hang:
    """A response that begins and never goes on."""


type Answer = Reply | Fault | Hang

RATE_LIMITED = Fault(429, "rate_limit_error", "This request would exceed your rate limit.", {"retry-after": "61"})
OVERLOADED = Fault(529, "overloaded_error", "Overloaded")
BAD_KEY = Fault(401, "authentication_error", "invalid x-api-key")
NO_CREDIT = Fault(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API.")


def bash(command: str, text: str = "") -> Reply:
    return Reply(text, "Bash", {"command": command})


def roboco(tool: str, /, **arguments: Any) -> Reply:
    """A call of a RoboCo tool: `roboco("task_start", task_id="TASK-1")`."""
    return Reply("", f"mcp__roboco__roboco_{tool}", arguments)
