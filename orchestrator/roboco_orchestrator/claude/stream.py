"""What Claude Code's events mean."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime

from roboco_orchestrator.claude.command import SERVER
from roboco_orchestrator.claude.process import Json
from roboco_orchestrator.runner import Ending, Entry, Exit, Usage

PREFIX = f"mcp__{SERVER}__"
API_ERRORS = {
    "authentication_failed": Ending.NO_LOGIN,
    "billing_error": Ending.NO_CREDIT,
    "rate_limit": Ending.PROVIDER_LIMITED,
    "overloaded": Ending.PROVIDER_LIMITED,
    "server_error": Ending.PROVIDER_LIMITED,
}
# Claude Code calls these unknown, though they stop every agent alike. The API sends an account's spend limit as a 400.
OTHER_API_ERRORS = {
    Ending.NO_CREDIT: re.compile(
        r"API Error: (402|400 .*(usage limit|extra usage|organization has been disabled))"
    ),
    Ending.PROVIDER_LIMITED: re.compile(r"API Error: 408"),
}


def usage_of(report: Json) -> Usage:
    """The whole conversation's usage so far, from the answer to `get_usage`."""
    models = report["session"]["model_usage"].values()
    counts = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    return Usage(report["session"]["total_cost_usd"], *(sum(model[name] for model in models) for name in counts))


class Stream:
    """Follows one process's events."""

    def __init__(self) -> None:
        self.running_tools: dict[str, str] = {}
        self.call_was_lost = False
        self._api_error = ""
        self._limit_resets_at: datetime | None = None

    def read(self, event: Json) -> Iterator[Entry]:
        match event:
            case {"type": "assistant", "error": str(kind)}:
                self._api_error = kind
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    yield from self._read_block(block, event["type"])
            case {"type": "system", "subtype": "api_retry"}:
                yield Entry("note", f"The model's API failed ({event.get('error')}). Trying again.")
            case {"type": "system", "subtype": "compact_boundary"}:
                yield Entry("note", "The context was full, and has been summarised.")
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": int(when)}}:
                self._limit_resets_at = datetime.fromtimestamp(when, UTC)

    def _read_block(self, block: Json, speaker: str) -> Iterator[Entry]:
        if block["type"] == "text" and speaker == "assistant":
            yield Entry("text", block["text"])
        elif block["type"] == "tool_use":
            self.running_tools[block["id"]] = block["name"]
            arguments = json.dumps(block["input"], ensure_ascii=False)
            yield Entry("tool_call", arguments, block["name"].removeprefix(PREFIX))
        elif block["type"] == "tool_result":
            tool = self.running_tools.pop(block["tool_use_id"], "")
            content = block.get("content", "")
            text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
            # RoboCo's own refusals are JSON. Any other error of its tools never reached it.
            if block.get("is_error") and tool.startswith(PREFIX) and not text.startswith("{"):
                self.call_was_lost = True
            yield Entry("tool_error" if block.get("is_error") else "tool_result", text, tool.removeprefix(PREFIX))

    def exit(self, result: Json) -> Exit:
        if not result["is_error"]:
            return Exit(Ending.FINISHED)
        detail = result.get("result") or "; ".join(result.get("errors", [])) or result["subtype"]
        if "No conversation found" in detail or result.get("terminal_reason") == "prompt_too_long":
            return Exit(Ending.NO_CONVERSATION, detail)
        other = next((ending for ending, words in OTHER_API_ERRORS.items() if words.match(detail)), Ending.CRASHED)
        return Exit(API_ERRORS.get(self._api_error, other), detail, self._limit_resets_at)
