"""The call that the current task serves."""

from contextvars import ContextVar
from dataclasses import dataclass

from roboco_common.identity import SYSTEM_CALLER, Caller


@dataclass(frozen=True)
class Call:
    caller: Caller
    method: str = ""
    request_id: str = ""

    @property
    def request_key(self) -> str:
        """What a retry of this call has in common with it."""
        return f"{self.caller.slug} {self.method} {self.request_id}"


BACKGROUND = Call(SYSTEM_CALLER)
current_call: ContextVar[Call] = ContextVar("current_call", default=BACKGROUND)
