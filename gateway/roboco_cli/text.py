"""Values as a terminal may show them."""

import re
from datetime import UTC, datetime

COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}m")
# Controls that move the cursor or start a sequence, marks that reorder a line, and halves of surrogate pairs.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Text from an agent or a program, with nothing left in it that a terminal would obey."""
    return UNSAFE.sub("\N{REPLACEMENT CHARACTER}", COLOUR.sub("", text).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def shortened(text: str, most: int, hint: str) -> str:
    return text if len(text) <= most else f"{text[:most]}… {hint}"


def clock(time: datetime) -> str:
    """In the user's time zone, with the date unless it is today's."""
    local = time.astimezone()
    return f"{local:%H:%M:%S}" if local.date() == datetime.now().astimezone().date() else f"{local:%Y-%m-%d %H:%M}"


def usd(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)} {unit}"
    return f"{int(seconds)} s"


def relative(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    return f"{duration(seconds)} ago" if seconds > -1 else f"in {duration(-seconds)}"
