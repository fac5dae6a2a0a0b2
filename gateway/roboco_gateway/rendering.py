"""The templates, and the filters that turn the services' values into words."""

import json
import re
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from roboco_common.protodata import labels_of, moment
from roboco_common.redaction import clip
from roboco_common.rpc.catalog import METHODS
from roboco_common.tracing import trace_url
from roboco_gateway import prose, stages

_CAPITALS = re.compile(r"\b(qa|pm|pr|ceo|ux|ui|p\d)\b")
_UNITS = ((86400, "d"), (3600, "h"), (60, "m"))
_DEEDS = {
    "create": "filed it",
    "activate": "activated it",
    "assign": "assigned it",
    "claim": "claimed it",
    "unclaim": "gave it back",
    "checkout": "checked it out",
    "plan": "planned it",
    "start": "started",
    "progress": "reported progress",
    "handoff": "wrote the handoff",
    "update": "edited it",
    "pause": "paused it",
    "resume": "resumed it",
    "submit_verification": "asked for the checks",
    "submit_qa": "submitted it",
    "submit_up": "submitted it",
    "checks_pass": "ran the checks",
    "checks_fail": "saw the checks fail",
    "qa_pass": "passed it",
    "pr_pass": "passed it",
    "qa_fail": "rejected it",
    "pr_fail": "rejected it",
    "submit_docs": "documented it",
    "void_verdict": "voided the verdict",
    "complete": "approved it",
    "approve": "approved it",
    "request_changes": "asked for changes",
    "reject": "asked for changes",
    "land": "merged it",
    "bounce": "could not merge it",
    "block": "blocked it",
    "escalate": "escalated it",
    "unblock": "unblocked it",
    "quarantine": "quarantined it",
    "release": "released it",
    "cancel": "cancelled it",
    "child_created": "added a child",
    "child_ended": "ended a child",
    "overdue": "found it overdue",
    "revert": "reverted it",
}


def label(message: Message, field: str) -> str:
    """An enum field's value, such as awaiting_qa."""
    return labels_of(message.DESCRIPTOR.fields_by_name[field].enum_type).get(getattr(message, field), "")


def words(name: str) -> str:
    """awaiting_qa as "Awaiting QA"."""
    text = _CAPITALS.sub(lambda found: found[0].upper(), name.replace("ux_ui", "ux/ui").replace("_", " "))
    return text[:1].upper() + text[1:]


def deed(action: str) -> str:
    """An action of a task's history, to follow its actor's name."""
    return _DEEDS.get(action, action.replace("_", " "))


def arguments(call: str) -> str:
    """A tool call's JSON, with its text as it reads. A call that was cut short stays as it is."""
    try:
        return (
            "\n".join(f"{name}: {value}" for name, value in json.loads(call).items())
            .encode(errors="replace")
            .decode()
        )
    except ValueError, AttributeError, RecursionError:
        return call


def takes(method: str, field: str) -> bool:
    return field in METHODS[method].input_type.fields_by_name


def choices(method: str, field: str) -> list[tuple[str, str]]:
    """The values that a request's enum field takes, each with its words."""
    enum = METHODS[method].input_type.fields_by_name[field].enum_type
    return [(value, words(value)) for value in labels_of(enum).values()]


def money(usd: float) -> str:
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"


def duration(seconds: float) -> str:
    return next((f"{int(seconds // size)}{unit}" for size, unit in _UNITS if seconds >= size), f"{seconds:.0f}s")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@pass_context
def when(context: Context, stamp: Timestamp) -> Markup:
    """How long ago or how soon, with the exact time to hover over. Nothing for a time that is unset."""
    if not stamp.seconds:
        return Markup()
    time: datetime = moment(stamp).astimezone(context["company"].timezone)
    age = (context["now"] - time).total_seconds()
    if abs(age) >= 14 * 86400:
        text = f"{time.day} {time:%b %Y}"
    else:
        text = "just now" if abs(age) < 60 else f"{duration(age)} ago" if age > 0 else f"in {duration(-age)}"
    return Markup(f'<time datetime="{time.isoformat()}" title="{time:%Y-%m-%d %H:%M:%S %Z}">{text}</time>')


@pass_context
def here(context: Context, **changes: str) -> str:
    """This page's query, from its first page on, with some parameters changed."""
    parameters = {
        name: value for name, value in (context["query"] | {"page_token": ""} | changes).items() if value
    }
    return f"?{urlencode(parameters)}"


_templates = Environment(
    loader=PackageLoader("roboco_gateway"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_FILTERS: tuple[Any, ...] = (label, words, deed, arguments, money, duration, plural, when, clip)
_PROSE: tuple[Any, ...] = (prose.markdown, prose.linked, prose.web_link, prose.first_line)
_templates.filters |= {function.__name__: function for function in _FILTERS + _PROSE}
_templates.globals |= {
    "choices": choices,
    "takes": takes,
    "here": here,
    "trace_url": trace_url,
    "moves_for": stages.moves_for,
    "STAGES": stages.STAGES,
    "STAGE_OF": stages.STAGE_OF,
}


def render(template: str, **context: Any) -> str:
    return _templates.get_template(template).render(context)
