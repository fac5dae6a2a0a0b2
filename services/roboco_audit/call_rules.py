"""The rules about what agents tried: refused calls, and secrets in their requests."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from sqlalchemy import bindparam, select, text

from roboco.events.v1.event_pb2 import CallRefused, Event, SecretRedacted
from roboco_audit.flags import Flags
from roboco_audit.rules import Finding, in_words
from roboco_audit.tables import trail
from roboco_audit.watches import evidence_of
from roboco_common.company import CEO, Role
from roboco_common.database import Transaction
from roboco_common.process import Process
from roboco_common.protodata import moment

NEVER_NOTIFY = (Role.DEVELOPER, Role.QA, Role.DOCUMENTER)

# The kind is a literal, or a prepared statement could not use the partial index.
_REFUSALS = (
    select(trail.c.event)
    .where(text("kind = 'CallRefused'"), trail.c.actor == bindparam("who"))
    .where(trail.c.time.between(bindparam("since"), bindparam("until")))
    .order_by(trail.c.time.desc())
    .limit(bindparam("most"))
)


class CallRules:
    def __init__(self, process: Process, flags: Flags) -> None:
        self._settings = process.settings
        self._company = process.company
        self._flags = flags

    async def on_refusals(self, tx: Transaction, events: Sequence[Event]) -> None:
        bursting: set[str] = set()
        for event in events:
            for finding in self._findings(event, CallRefused.FromString(event.payload.value)):
                await self._flags.record(tx, finding)
            if event.actor != CEO and event.actor not in bursting and await self._flag_burst(tx, event):
                bursting.add(event.actor)

    async def on_secret(self, tx: Transaction, event: Event, found: SecretRedacted) -> None:
        if event.actor in self._company.agents:
            place = f"{', '.join(found.fields)} of {found.method.rpartition('/')[2]}"
            description = (
                f"{event.actor} sent what looks like a secret. RoboCo stored none of it, "
                "but the model has seen it: replace it if it is real."
            )
            evidence = evidence_of(event, place)
            finding = Finding(
                "potential_secret_exposure", event.actor, description, evidence, event.task_id, event.actor
            )
            await self._flags.record(tx, finding)

    def _findings(self, event: Event, refusal: CallRefused) -> Iterator[Finding]:
        if (agent := self._company.agents.get(event.actor)) is None:
            return
        call = refusal.method.rpartition("/")[2]

        def finding(rule: str, description: str) -> Finding:
            return Finding(rule, agent.slug, description, [_line(event)], event.task_id, agent.slug)

        if refusal.reason == "CHANNEL_ACCESS_DENIED":
            if call == "SendMessage":
                where = f"#{refusal.channel}" if refusal.channel else "a channel"
                yield finding("wrong_channel", f"{agent.slug} tried to post in {where}, and may not.")
            if (channel := self._company.channels.get(refusal.channel)) and channel.type == "management":
                yield finding("restricted_channel_attempt", f"{agent.slug} tried to get into #{channel.slug}.")
        if call in ("SendNotification", "BroadcastNotification") and agent.role in NEVER_NOTIFY:
            yield finding("notification_by_dev", f"{agent.slug} tried to send a notification, as a {agent.role}.")

    async def _flag_burst(self, tx: Transaction, event: Event) -> bool:
        most, window = (
            self._settings.many_failed_calls,
            timedelta(minutes=self._settings.many_failed_calls_minutes),
        )
        until = moment(event.time)
        recent = await tx.values(_REFUSALS, who=event.actor, since=until - window, until=until, most=most)
        if len(recent) < most:
            return False
        agent = event.actor if event.actor in self._company.agents else ""
        whose = f"of {agent}" if agent else "without a valid token"
        description = f"{most} or more calls {whose} were refused within {in_words(window)}."
        evidence = [_line(Event.FromString(record)) for record in recent]
        await self._flags.record(tx, Finding("many_failed_calls", event.actor, description, evidence, agent=agent))
        return True


def _line(event: Event) -> str:
    refusal = CallRefused.FromString(event.payload.value)
    return f"event {event.id}: {refusal.method.rpartition('/')[2]} {refusal.reason}"
