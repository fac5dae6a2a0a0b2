"""What a model gets back: one JSON object that is short, and ends with the next step."""

from time import gmtime, strftime
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from pydantic_core import to_json

from roboco_common.errors import Denied, Exhausted, Internal, Refused, Unavailable

type Reply = dict[str, Any]

INSTRUCTIONS = "Every reply ends with next_step and guidance. With no task in hand, start with roboco_task_scan."
MOST_BYTES = 16_000
# The next step after a call that leaves the caller's own work as it was.
CONTINUE = "CONTINUE"
STEP_AFTER = {Unavailable: "WAIT", Exhausted: "WAIT", Denied: "MOVE_ON", Internal: "MOVE_ON"}


def reply(status: str, guidance: str = "Go on with your work.", step: str = CONTINUE, /, **data: Any) -> Reply:
    return {"status": status, **data, "next_step": step, "guidance": guidance}


def rejection(refusal: Refused) -> Reply:
    step = STEP_AFTER.get(type(refusal), "FIX")
    return reply("rejected", refusal.guidance, step, reason=refusal.reason, missing=refusal.missing)


def present(**data: Any) -> dict[str, Any]:
    return {name: value for name, value in data.items() if value}


def minute(time: Timestamp) -> str:
    return strftime("%Y-%m-%dT%H:%MZ", gmtime(time.seconds))


def fits(answer: Reply) -> bool:
    return len(to_json(answer)) <= MOST_BYTES


def encode(answer: Reply) -> str:
    """Compact JSON within the limit. The longest texts and lists give way first, and say how much they lost."""
    encoded, most = to_json(answer), MOST_BYTES
    while len(encoded) > MOST_BYTES and most:
        most = most * 3 // 4
        encoded = to_json(_shortened(answer, most))
    return encoded.decode()


def _shortened(value: Any, most: int) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item, most) for key, item in value.items()}
    if isinstance(value, list):
        kept = [_shortened(item, most) for item in value[: most // 8]]
        return [*kept, f"… [{len(value) - len(kept)} more]"] if len(kept) < len(value) else kept
    if isinstance(value, str) and len(value) > most + 40:
        return f"{value[:most]}… [{len(value) - most} more characters]"
    return value


def excerpt(text: str, offset: int) -> Reply:
    """As much of a long text as one reply holds, from a character on."""
    start = max(0, offset)
    part = text[start : start + MOST_BYTES]
    while len(to_json(part)) > MOST_BYTES - 500:
        part = part[: len(part) * 9 // 10]
    if (end := start + len(part)) < len(text):
        return reply("ok", f"For the rest, call again with offset={end}.", text=part, next_offset=end)
    return reply("ok", text=part)


def as_json(value: Any) -> str:
    return to_json(value).decode()
