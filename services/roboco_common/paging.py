"""Keyset paging: a page token holds the position of the last item that was sent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from roboco_common.errors import Invalid

DEFAULT_SIZE, LARGEST_SIZE = 50, 200
# gRPC refuses a message over 4 MiB.
MOST_BYTES = 2_000_000
BEYOND_ALL = 2**63 - 1


class PagedRequest(Protocol):
    page_size: int
    page_token: str


@dataclass(frozen=True)
class Page:
    size: int
    position: int | None

    @classmethod
    def of(cls, request: PagedRequest) -> Self:
        token = request.page_token
        if request.page_size < 0:
            raise Invalid("INVALID_ARGUMENT", f"page_size cannot be negative. Ask for 1 to {LARGEST_SIZE}.")
        if token and not (token.isascii() and token.isdigit() and len(token) <= 18):
            raise Invalid(
                "INVALID_ARGUMENT", "page_token is not from an earlier page. Leave it out to start again."
            )
        return cls(min(request.page_size or DEFAULT_SIZE, LARGEST_SIZE), int(token) if token else None)

    @property
    def limit(self) -> int:
        """How many rows to fetch: the extra one tells whether another page follows."""
        return self.size + 1

    @property
    def before(self) -> int:
        """For lists that run from the newest: the bound that positions must stay below."""
        return BEYOND_ALL if self.position is None else self.position

    @property
    def after(self) -> int:
        """For lists that run from the oldest: the bound that positions must stay above."""
        return self.position or 0

    def cut[T](
        self, rows: Sequence[T], position: Callable[[T], int], weight: Callable[[T], int] = lambda _: 0
    ) -> tuple[Sequence[T], str]:
        """The rows of this page and the next page's token. `weight` gives a row's bytes, where rows can be large."""
        count = total = 0
        for row in rows[: self.size]:
            total += weight(row)
            if count and total > MOST_BYTES:
                break
            count += 1
        return rows[:count], str(position(rows[count - 1])) if len(rows) > count else ""
