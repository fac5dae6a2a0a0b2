"""The two errors that users see: a refused call, and a machine or file that is not set up right."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import ClassVar


class SetupError(Exception):
    """RoboCo cannot run as it is set up. The message names the cause and the fix."""


class Refused(Exception):
    """A call that changed nothing. `guidance` says whether to fix it, wait or stop.

    `missing` lists every problem at once. The class decides the gRPC code, and a client raises the same class.
    """

    code: ClassVar[str] = "FAILED_PRECONDITION"

    def __init__(self, reason: str, guidance: str, missing: Sequence[str] = ()) -> None:
        super().__init__(reason, guidance, missing)
        self.reason = reason
        self.guidance = guidance
        self.missing = list(missing)

    def __str__(self) -> str:
        return "\n".join([self.guidance, *(f"- {problem}" for problem in self.missing)])


class Invalid(Refused):
    code = "INVALID_ARGUMENT"


class NotFound(Refused):
    code = "NOT_FOUND"


class AlreadyExists(Refused):
    code = "ALREADY_EXISTS"


class Denied(Refused):
    code = "PERMISSION_DENIED"


class Unauthenticated(Refused):
    code = "UNAUTHENTICATED"


class Exhausted(Refused):
    code = "RESOURCE_EXHAUSTED"


class Unavailable(Refused):
    """A service, the database or a remote did not answer. A write may have happened: resend its request_id."""

    code = "UNAVAILABLE"


class Internal(Refused):
    """A fault in RoboCo itself."""

    code = "INTERNAL"


def did_you_mean(given: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or lists a few if none is near."""
    names = sorted(valid)
    if nearest := get_close_matches(given[:100].strip().lower(), names, n=1, cutoff=0.5):
        return f"Did you mean {nearest[0]}?"
    return f"Use one of: {', '.join(names[:20])}." if names else "There is none yet."
