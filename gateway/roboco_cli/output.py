"""What commands print. All text passes through `plain` here, and none is read as markup."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text
lazy from rich.live import Live
lazy from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from roboco_cli.connection import pages
from roboco_cli.text import one_line, plain, relative
from roboco_common.errors import Unavailable
from roboco_common.protodata import moment, to_data

WATCH_SECONDS = 1.0
SCREENFUL = 50
GAP, NARROWEST_COLUMN = "  ", 24
# Into a pipe, no line is cut or wrapped.
PIPE_WIDTH = 1_000_000

COLOURS = {
    "green": "completed done passed merged active serving closed resolved",
    "yellow": "awaiting_ceo_approval needs_revision paused waiting warning p1 half_open",
    "red": "blocked quarantined failed crashed stuck quit_early over_budget critical concern p0 down",
    "dim": "cancelled offline backlog dismissed",
}
STYLES = {word: colour for colour, words in COLOURS.items() for word in words.split()}

type Cell = str | int | Text | Timestamp
type Part = RenderableType | None


@cache
def console() -> Console:
    return Console(width=None if sys.stdout.isatty() else PIPE_WIDTH)


def styled(text: str, style: str = "") -> Text:
    return Text(plain(text), style)


def state(label: str) -> Text:
    return styled(label, STYLES.get(label, ""))


def _text(cell: Cell, clean: Callable[[str], str]) -> Text:
    if isinstance(cell, Timestamp):
        return Text(relative(moment(cell)) if cell.seconds else "")
    return cell if isinstance(cell, Text) else Text(clean(str(cell)))


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], empty: str = "") -> Part:
    """A header that ends in `*` marks a last column, which wraps, and `>` one of numbers.

    A column with nothing in it is left out. In a narrow terminal, the last columns go under their row.
    """
    lines = [[_text(cell, one_line) for cell in row] for row in rows]
    if not lines:
        return styled(empty) if empty else None
    filled = [(header, cells) for header, *cells in zip(headers, *lines, strict=True) if any(cells)]
    columns = [(header, [styled(header.rstrip("*>").upper(), "dim"), *cells]) for header, cells in filled]
    widths = [max(cell.cell_len for cell in cells) for _, cells in columns]
    least = (
        min(width, NARROWEST_COLUMN) if "*" in header else width
        for (header, _), width in zip(columns, widths, strict=True)
    )
    fits = sum(width + len(GAP) for width in least) < console().width
    for (header, cells), width in zip(columns, widths, strict=True):
        for cell in cells if "*" not in header else ():
            cell.align("right" if ">" in header else "left", width)
    # The columns that keep their width become one, which saves Rich most of its work.
    fixed = [
        Text(GAP).join(row) for row in zip(*(cells for header, cells in columns if "*" not in header), strict=True)
    ]
    loose = [cells for header, cells in columns if "*" in header]
    if not fits:
        below = (
            Padding(Text(GAP).join(cells[row] for cells in loose), (0, 0, 0, 4), expand=False)
            for row in range(len(fixed))
        )
        return Group(*(part for pair in zip(fixed, below, strict=True) for part in pair[: 1 + bool(loose)]))
    grid = Table.grid(padding=(0, len(GAP)))
    grid.add_column(no_wrap=True)
    for _ in loose:
        grid.add_column(overflow="fold")
    for row in zip(fixed, *loose, strict=True):
        grid.add_row(*row)
    return grid


def fields(values: Mapping[str, Cell]) -> Part:
    """Names beside their values. Empty values are left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in values.items():
        if text := _text(value, plain):
            grid.add_row(styled(name), text)
    return grid if grid.row_count else None


def page(*parts: Part) -> Part:
    """Parts one under another. A string is text, and empty parts are left out."""
    shown = [styled(part) if isinstance(part, str) else part for part in parts if part]
    return Group(*shown) if shown else None


def section(title: str, *parts: Part) -> Part:
    """The body is indented, so an agent's text cannot pass for one of RoboCo's own headings."""
    body = page(*parts)
    return body and Group(Text(), styled(title, "bold"), Padding(body, (0, 0, 0, 2), expand=False))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def show(*parts: Part) -> None:
    if whole := page(*parts):
        with console().capture() as captured:
            console().print(whole)
        print("\n".join(line.rstrip(" ") for line in captured.get().removesuffix("\n").split("\n")), flush=True)


def warn(text: str) -> None:
    print(plain(text), file=sys.stderr)


def as_data(value: Any) -> Any:
    return to_data(value, defaults=True) if isinstance(value, Message) else list(value)


def print_json(value: Any, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent, default=as_data), flush=True)


def report(value: Any, as_json: bool, *parts: Part) -> None:
    """The outcome of a command that changes something."""
    if as_json:
        print_json(value)
    else:
        show(*parts)


async def present[T](
    fetch: Callable[[], Awaitable[T]], draw: Callable[[T], Part], as_json: bool, watch: bool = False
) -> T:
    """Prints what `fetch` returns. Under `watch`, again at each change: in place, or as one line of JSON."""
    value = await fetch()
    if not watch:
        report(value, as_json, None if as_json else draw(value))
        return value
    if console().is_terminal and not as_json:
        with Live(page(draw(value)), console=console(), auto_refresh=False) as live:
            while True:
                live.update(page(draw(await refetch(fetch))) or Text(), refresh=True)
    while True:
        print_json(value, indent=None) if as_json else show(draw(value))
        shown = value
        while value == shown:
            value = await refetch(fetch)


async def refetch[T](fetch: Callable[[], Awaitable[T]]) -> T:
    """The next look of a watch, which outlasts a service's restart."""
    warned = False
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        try:
            return await fetch()
        except Unavailable as error:
            if not warned:
                warn(f"{error} The watch goes on.")
            warned = True


async def listing(
    method: Callable[[Any], Awaitable[Any]],
    request: Message,
    field: str,
    draw: Callable[[list[Any]], Part],
    limit: int | None,
    as_json: bool,
    watch: bool = False,
) -> None:
    """Prints a paged list. Unless a limit is given, a script gets all of it, and a person is told that there is more."""
    if limit is not None or (as_json and not watch):
        await present(partial(pages, method, request, field, limit or 0), draw, as_json, watch)
        return

    def draw_newest(items: list[Any]) -> Part:
        more = styled("There are more. --limit 0 shows all.", "dim") if len(items) > SCREENFUL else None
        return page(draw(items[:SCREENFUL]), more)

    await present(partial(pages, method, request, field, SCREENFUL + (not as_json)), draw_newest, as_json, watch)


@contextmanager
def progress(doing: str) -> Iterator[None]:
    """A spinner on stderr with the time so far, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as spinner:
        spinner.add_task(one_line(doing))
        yield
