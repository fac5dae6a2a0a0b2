"""A watch is a rule's clock for one subject. An event starts it, and a later event may stop it."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.event_pb2 import Event
from roboco_audit.flags import Flags
from roboco_audit.rules import RULES, limit_of
from roboco_audit.tables import watches
from roboco_common.database import Transaction
from roboco_common.protodata import moment
from roboco_common.settings import Settings

# The project service is asked for new commits this many times within the limit of no_commits.
LOOKS_FOR_COMMITS = 4

_START = insert(watches).on_conflict_do_nothing()


def evidence_of(event: Event, *more: str) -> list[str]:
    return [f"event {event.id}", *filter(None, more)]


class Watches:
    # Wakes the sweeper.
    sweep: Callable[[], None]

    def __init__(self, settings: Settings, flags: Flags) -> None:
        self._settings = settings
        self._flags = flags

    def pause_of(self, rule: str) -> timedelta:
        """The longest time until the next look. What is not a rule is an examination, and is due at once."""
        if rule not in RULES:
            return timedelta()
        return limit_of(rule, self._settings) / (LOOKS_FOR_COMMITS if rule == "no_commits" else 1)

    async def start(
        self,
        tx: Transaction,
        event: Event,
        rule: str,
        subject: str,
        agent: str,
        detail: str = "",
        *,
        task_id: str = "",
        channel: str = "",
        parties: Sequence[str] = (),
        evidence: Sequence[str] = (),
    ) -> None:
        """A watch that is running already keeps its start."""
        at = moment(event.time)
        await tx.execute(
            _START,
            rule=rule,
            subject=subject,
            task_id=task_id or event.task_id,
            agent=agent,
            channel=channel,
            parties=list(parties),
            detail=detail,
            evidence=evidence_of(event, *evidence),
            last_commit="",
            started_at=at,
            due_at=at + self.pause_of(rule),
        )
        if rule not in RULES:
            tx.after_commit(self.sweep)

    async def stop(self, tx: Transaction, *which: ColumnElement[bool]) -> None:
        stopped = await tx.rows(delete(watches).where(*which).returning(watches))
        await self._flags.resolve(tx, [(row.rule, row.subject) for row in stopped if row.due_at is None])

    async def stop_all(self, tx: Transaction, keys: Sequence[tuple[str, str]]) -> None:
        if keys:
            await self.stop(tx, tuple_(watches.c.rule, watches.c.subject).in_(keys))

    async def restart(self, tx: Transaction, rule: str, subject: str, **values: object) -> None:
        """Sets a clock back to zero, and resolves its flag."""
        which = update(watches).filter_by(rule=rule, subject=subject)
        await tx.execute(which.values(started_at=tx.now, due_at=tx.now + self.pause_of(rule), **values))
        await self._flags.resolve(tx, [(rule, subject)])
