"""CSV whose text a spreadsheet shows as text."""

import csv
import io
from collections.abc import Iterable, Sequence

# A spreadsheet runs a cell that starts with one of these, also after white space.
FORMULA_STARTS = ("=", "+", "-", "@")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    sheet = io.StringIO()
    csv.writer(sheet).writerows([header, *([_as_text(cell) for cell in row] for row in rows)])
    return sheet.getvalue()
