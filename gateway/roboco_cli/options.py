"""Arguments that several commands share, and values as people type them."""

import math
import re
import sys
from datetime import datetime, time, timedelta
from typing import Annotated, Any

import typer

from roboco_common.errors import Invalid
from roboco_common.protodata import ProtoEnum, enum_number, labels_of

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Watch = Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date until Ctrl-C.")]
Limit = Annotated[
    int | None,
    typer.Option("--limit", "-n", min=0, metavar="N", help="0 is all. Default: 50, and all with --json."),
]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return at once, while the work goes on.")]
TaskId = Annotated[str, typer.Argument(metavar="ID", help="TASK-7, 7 or a UUID.")]
Number = Annotated[int, typer.Argument(metavar="N", min=1, max=2**62, help="Its number in the list.")]
Query = Annotated[str, typer.Argument(metavar="WORDS", help='Words, "a phrase", -excluded and OR.')]
AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="A slug such as be-dev-1.")]
OfTask = Annotated[str, typer.Option("--task", metavar="ID", help="Only of this task.")]
OfAgent = Annotated[str, typer.Option("--agent", metavar="AGENT", help="Only of this agent.")]

UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
SPAN = re.compile(r"(\d{1,4})\s*(m|min|minutes?|h|hours?|d|days?|w|weeks?)")
AMOUNT = re.compile(r"\$?\s*((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)\s*(?:\$|usd)?", re.IGNORECASE)


def choice(enum: ProtoEnum, *names: str, purpose: str = "") -> Any:
    """An option whose values are an enum's labels. `number_of` reads them."""
    labels = list(labels_of(enum.DESCRIPTOR).values())
    summary = f"{purpose} One of {', '.join(labels)}.".strip()
    return typer.Option(*names, metavar="NAME", help=summary, autocompletion=lambda: labels)


def number_of(enum: ProtoEnum, typed: str) -> Any:
    return enum_number(enum, typed) if typed.strip() else 0


def split(values: list[str] | None) -> list[str]:
    """Names given by repeating an option, or with commas between them."""
    return [name.strip() for value in values or [] for name in value.split(",") if name.strip()]


def text_or_stdin(typed: str) -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if typed == "-" else typed


def dollars(typed: str) -> float:
    match = AMOUNT.fullmatch(typed.strip())
    if not match or not 0 < (amount := float(match[1].replace(",", ""))) < math.inf:
        raise Invalid("INVALID_ARGUMENT", f"{typed[:60]!r} is no amount of dollars. Write it like 25 or $12.50.")
    return amount


def when(typed: str, *, future: bool) -> datetime:
    """A time, or a span from now. A bare date is its end in the future, and its start in the past."""
    text = typed.strip()
    if span := SPAN.fullmatch(text.lower()):
        length = timedelta(**{UNITS[span[2][0]]: int(span[1])})
        return datetime.now().astimezone() + (length if future else -length)
    try:
        parsed = datetime.fromisoformat(text.upper())
        if future and len(text) <= len("2027-01-31"):
            parsed = datetime.combine(parsed, time(23, 59, 59))
        return parsed.astimezone()
    except ValueError, OverflowError:
        guidance = f"{typed[:60]!r} is no time. Write it like 3d, 12h, 2027-01-31 or '2027-01-31 17:00'."
        raise Invalid("INVALID_ARGUMENT", guidance) from None
