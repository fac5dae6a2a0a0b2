"""Looks at the watches that are due: a clock that may have run out, or a task's work that is to be examined."""

import logging
from datetime import timedelta

from sqlalchemy import ColumnElement, and_, bindparam, delete, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from roboco_audit import waits, work_rules
from roboco_audit.flags import Flags
from roboco_audit.records import Records, unless_absent
from roboco_audit.rules import RULES, Finding, in_words, limit_of
from roboco_audit.tables import marks, watches
from roboco_audit.tables import waits as wait_rows
from roboco_audit.watches import Watches
from roboco_common.errors import Internal, Unavailable
from roboco_common.service import Service
from roboco_common.statements import AnyRow

log = logging.getLogger(__name__)

SWEEP_SECONDS = 60
# After this, a watch whose look failed, or whose replica died, is looked at again.
LEASE = timedelta(minutes=2)
# With no sweep for this long before a start, RoboCo was off.
DOWNTIME = timedelta(minutes=5)
# A late answer no longer resolves a flag.
FIRED_KEPT = timedelta(days=7)

WHAT_FIRED = {
    "no_commits": "{agent} has made no commit on {subject} in {time} of work.",
    "no_messages": "{agent} has said nothing in {time} of work on {subject}.",
    "no_plan": "{agent} has no plan for {subject}, {time} after claiming it.",
    "blocked_too_long": "{subject} has been blocked for {time}: {detail}",
    "unanswered_question": "A question has had no answer for {time}. {detail}",
    "blocker_no_pm_response": "No PM has responded to a blocker for {time}. {detail}",
    "cross_cell_no_ack": "A request to another cell has had no response for {time}. {detail}",
    "notification_not_acked": "A notification has not been acknowledged for {time}. {detail}",
}

_NEXT_DUE = (
    select(watches.c.rule, watches.c.subject)
    .where(watches.c.due_at <= bindparam("now"))
    .order_by(watches.c.due_at)
    .limit(1)
    .with_for_update(skip_locked=True)
)
_TAKE = (
    update(watches)
    .where(tuple_(watches.c.rule, watches.c.subject) == _NEXT_DUE.scalar_subquery())
    .values(due_at=bindparam("lease"))
    .returning(watches)
)
_MARK = insert(marks).values(name="sweep", time=bindparam("now"))
_MARK = _MARK.on_conflict_do_update(index_elements=["name"], set_={"time": _MARK.excluded.time})


class Sweeper:
    def __init__(self, service: Service, flags: Flags, watching: Watches, records: Records) -> None:
        self._db = service.db
        self._process = service.process
        self._flags = flags
        self._watches = watching
        self._records = records
        self._starting = True

    async def sweep(self) -> None:
        await self._note_the_time()
        while True:
            now = self._process.clock.now()
            if (watch := await self._db.row(_TAKE, now=now, lease=now + LEASE)) is None:
                return
            try:
                await (self._read_clock(watch) if watch.rule in RULES else self._examine(watch))
            except (Unavailable, Internal) as error:
                log.warning("The audit of %s has to wait: %s", watch.subject, error)

    async def forget(self) -> None:
        now = self._process.clock.now()
        answerable = (watches.c.channel != "") & watches.c.due_at.is_(None)
        await self._db.execute(delete(watches).where(answerable, watches.c.started_at < now - FIRED_KEPT))
        oldest = select(func.least(func.min(watches.c.started_at), now - FIRED_KEPT)).where(
            watches.c.due_at.is_not(None)
        )
        await self._db.execute(delete(wait_rows).where(wait_rows.c.ended_at < oldest.scalar_subquery()))

    async def _note_the_time(self) -> None:
        async with self._db.transaction() as tx:
            last = await tx.value(select(marks.c.time).filter_by(name="sweep")) if self._starting else None
            if last and tx.now - last > DOWNTIME:
                await tx.execute(
                    insert(wait_rows), scope=waits.COMPANY, cause="off", started_at=last, ended_at=tx.now
                )
            await tx.execute(_MARK, now=tx.now)
        self._starting = False

    async def _read_clock(self, watch: AnyRow) -> None:
        commit = await self._records.last_commit(watch.task_id, watch.agent) if watch.rule == "no_commits" else ""
        scopes = [waits.COMPANY, *((watch.agent, watch.task_id) if RULES[watch.rule].times_work else ())]
        async with self._db.transaction() as tx:
            if not await tx.row(select(watches.c.rule).where(_same(watch)).with_for_update()):
                return
            if commit not in ("", watch.last_commit):
                await self._watches.restart(tx, watch.rule, watch.subject, last_commit=commit)
                return
            spent = await waits.time_spent(tx, scopes, watch.started_at, tx.now)
            left, due_at = limit_of(watch.rule, self._process.settings) - spent, None
            if left > timedelta():
                due_at = tx.now + max(timedelta(seconds=1), min(left, self._watches.pause_of(watch.rule)))
            else:
                text = WHAT_FIRED[watch.rule].format(**watch._asdict(), time=in_words(spent))
                await self._flags.record(
                    tx, Finding(watch.rule, watch.subject, text, watch.evidence, watch.task_id, watch.agent)
                )
            await tx.execute(update(watches).where(_same(watch)).values(due_at=due_at))

    async def _examine(self, watch: AnyRow) -> None:
        findings: list[Finding] = []
        with unless_absent():
            findings = await self._findings(watch)
        async with self._db.transaction() as tx:
            if await tx.execute(delete(watches).where(_same(watch))):
                for finding in findings:
                    await self._flags.record(tx, finding)

    async def _findings(self, watch: AnyRow) -> list[Finding]:
        task = await self._records.task(watch.task_id)
        match watch.rule:
            case "submission":
                return list(work_rules.of_submission(task))
            case "documentation":
                least = self._process.settings.thin_documentation_words
                return list(work_rules.of_documentation(task, await self._records.patch(task), watch.agent, least))
            case "completion":
                return list(work_rules.of_completion(task, await self._records.journal(task)))
            case _:
                agent = self._process.company.agents.get(watch.agent)
                return list(work_rules.of_commits(task, watch.agent, agent.role if agent else None, watch.parties))


def _same(watch: AnyRow) -> ColumnElement[bool]:
    """This watch, unless an event has changed it or another replica has taken it over since it was read."""
    return and_(*(watches.c[name] == getattr(watch, name) for name in ("rule", "subject", "started_at", "due_at")))
