"""OpenTelemetry spans. Until `telemetry` turns them on, nothing is imported and a span costs one call."""

import time
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from datetime import datetime
from types import TracebackType
from typing import Any, Protocol

from roboco_common.errors import Refused
from roboco_common.redaction import clip, redact
lazy from roboco_common.settings import Settings

type Attribute = str | int | float
# These come from tokens and from RoboCo's own records, so they need no redaction.
_IDS = frozenset(("task_id", "agent", "run_id", "statement", "topic", "bus"))
_NO_SPAN = nullcontext()


class OpenSpan(Protocol):
    traceparent: str

    def annotate(self, attributes: dict[str, Attribute]) -> None: ...
    def fail(self, description: str) -> None: ...
    def end(self, time_ns: int) -> None: ...


class Tracer(Protocol):
    def __call__(self, name: str, parent: str, time_ns: int, attributes: dict[str, Attribute]) -> OpenSpan: ...


_tracer: Tracer | None = None
_current: ContextVar[OpenSpan | None] = ContextVar("span", default=None)


def use(tracer: Tracer | None) -> None:
    global _tracer
    _tracer = tracer


def is_on() -> bool:
    return _tracer is not None


class _Scope:
    """Makes a span the current one for a block, and ends it afterwards."""

    def __init__(self, opened: OpenSpan) -> None:
        self._span = opened

    def __enter__(self) -> None:
        self._outer = _current.get()
        _current.set(self._span)

    def __exit__(self, _kind: Any, error: BaseException | None, _traceback: TracebackType | None) -> None:
        _current.set(self._outer)
        if isinstance(error, Exception):
            cause = error.reason if isinstance(error, Refused) else f"{type(error).__name__}: {error}"
            self._span.fail(clip(redact(cause), 300))
        self._span.end(time.time_ns())


def span(name: str, parent: str = "", **attributes: Attribute) -> AbstractContextManager[None]:
    """A span under `parent`, a W3C traceparent, or else under the current span, or else a new trace."""
    if _tracer is None:
        return _NO_SPAN
    return _Scope(_tracer(name, parent or traceparent(), time.time_ns(), _named(attributes)))


def inner_span(name: str, parent: str = "", **attributes: Attribute) -> AbstractContextManager[None]:
    """A span that starts no trace of its own, so that timers and token checks do not bury the flows."""
    if _tracer is None or not (parent or _current.get()):
        return _NO_SPAN
    return span(name, parent, **attributes)


def open_span(name: str, parent: str, start: datetime | None = None, **attributes: Attribute) -> OpenSpan:
    """For spans that overlap. Call it only while tracing is on, and end the span yourself."""
    assert _tracer
    now = time.time_ns()
    return _tracer(name, parent, min(now, _nanoseconds(start)) if start else now, _named(attributes))


def record_span(name: str, start: datetime, end: datetime, parent: str = "", **attributes: Attribute) -> None:
    """A span for something that is known only once it is over."""
    if _tracer is not None:
        _tracer(name, parent or traceparent(), _nanoseconds(start), _named(attributes)).end(_nanoseconds(end))


def annotate(**attributes: Attribute) -> None:
    """Adds to the current span."""
    if current := _current.get():
        current.annotate(_named(attributes))


def traceparent() -> str:
    """The current span, for a header, an event or a job to carry."""
    return current.traceparent if (current := _current.get()) else ""


def trace_id(parent: str | None = None) -> str:
    """The trace of a traceparent, or the current one."""
    return (traceparent() if parent is None else parent)[3:35]


def trace_url(settings: Settings, trace: str) -> str:
    """Where a person can look at a trace. Empty unless the setting `trace_url` is given."""
    return settings.trace_url.replace("{trace_id}", trace) if settings.trace_url and trace else ""


def _named(attributes: dict[str, Attribute]) -> dict[str, Attribute]:
    return {
        f"roboco.{key}": redact(value) if isinstance(value, str) and key not in _IDS else value
        for key, value in attributes.items()
        if value != ""
    }


def _nanoseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1e6) * 1000
