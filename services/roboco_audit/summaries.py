"""One line for each kind of event. It is made when the trail is read, so that recording stays cheap."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from google.protobuf.message import DecodeError, Message

import roboco.events.v1
from roboco.events.v1.event_pb2 import Event
from roboco.orchestrator.v1.run_pb2 import Outcome
from roboco_audit.trail import kind_of
from roboco_common.lifecycle import status_label
from roboco_common.protodata import enum_label, snake_case
from roboco_common.redaction import clip

LONGEST = 200


@cache
def kinds() -> dict[str, type[Message]]:
    """Every kind of event, by name."""
    names = [found.name for found in iter_modules(roboco.events.v1.__path__) if found.name.endswith("_pb2")]
    modules = [import_module(f"roboco.events.v1.{name}") for name in names]
    return {name: getattr(module, name) for module in modules for name in module.DESCRIPTOR.message_types_by_name}


def _with(head: str, detail: str) -> str:
    return f"{head}: {detail}" if detail else head


_LINES: dict[str, Callable[[Any], str]] = {
    "CallRefused": lambda e: f"{e.method.rpartition('/')[2]} refused, {e.reason}: {e.guidance}",
    "SecretRedacted": lambda e: (
        f"a secret was removed from {', '.join(e.fields)} of {e.method.rpartition('/')[2]}"
    ),
    "TaskCreated": lambda e: f"created: {e.task.title}",
    "TaskMoved": lambda e: _with(
        f"{e.action}, {status_label(e.from_status)} to {status_label(e.task.status)}", e.note
    ),
    "TaskUpdated": lambda e: _with(e.action, e.note),
    "ChecksFinished": lambda e: _with("checks finished", e.report.summary),
    "LandingDelayed": lambda e: _with("landing delayed", e.detail),
    "LandingFinished": lambda e: _with(f"landing on {e.target_branch} finished", e.detail or e.merge_sha),
    "ProjectSaved": lambda e: f"project {e.project.slug} saved",
    "MessageSent": lambda e: f"{e.message.sender} in #{e.message.channel}: {e.message.content}",
    "MessageEdited": lambda e: f"edited in #{e.message.channel}: {e.message.content}",
    "NotificationSent": lambda e: f"notified {e.notification.recipient}: {e.notification.subject}",
    "NotificationEnded": lambda e: f"notice to {e.notification.recipient} ended: {e.notification.subject}",
    "EntryWritten": lambda e: f"journal of {e.entry.agent}: {e.entry.title or e.entry.content}",
    "RunStarted": lambda e: f"{e.run.agent} started for {e.run.reason}",
    "RunEnded": lambda e: f"{e.run.agent} ended, {enum_label(Outcome, e.run.outcome)}, ${e.run.cost_usd:.2f}",
    "WaitStarted": lambda e: _with(f"{e.agent} waits", e.wait.waiting_for),
    "WaitEnded": lambda e: f"{e.agent} waits no longer",
    "HoldPlaced": lambda e: _with(f"{e.hold.agent or 'the company'} is held", e.hold.detail),
    "HoldLifted": lambda e: f"a hold on {e.hold.agent or 'the company'} was lifted",
    "AlertRaised": lambda e: e.text,
    "FlagRaised": lambda e: f"flag {e.flag.id}, {e.flag.rule}: {e.flag.description}",
    "FlagUpdated": lambda e: f"flag {e.flag.id}, {e.flag.rule}, updated",
    "SpotChecked": lambda e: _with("spot check", "; ".join(e.spot_check.issues) or "passed"),
    "AuditOpened": lambda e: f"audit {e.audit.id} opened",
    "AuditEnded": lambda e: f"audit {e.audit.id} ended: {e.audit.summary}",
}


def summary_of(event: Event) -> str:
    kind = kind_of(event)
    try:
        line = _LINES[kind](kinds()[kind].FromString(event.payload.value))
    except KeyError, DecodeError:
        return snake_case(kind).replace("_", " ")
    return clip(" ".join(line[: LONGEST * 4].split()), LONGEST)
