"""Flags: one open flag for each rule and subject, and what the CEO does with it."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, bindparam, func, select, text, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from roboco.audit.v1 import audit_pb2 as model
from roboco.audit.v1 import audit_service_pb2 as pb
from roboco.events.v1.audit_events_pb2 import FlagRaised, FlagUpdated
from roboco_audit.rules import AUDITOR_FINDING, CONCERN, CRITICAL, RULES, Finding, Rule
from roboco_audit.tables import flags
from roboco_common.company import snake_name
from roboco_common.database import Queries, Transaction
from roboco_common.errors import Invalid, NotFound, Refused, did_you_mean
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import enum_label, timestamp
from roboco_common.redaction import clip
from roboco_common.service import Service
from roboco_common.statements import AnyRow

MOST_EVIDENCE, LONGEST_EVIDENCE = 20, 500

STATUS_AFTER = {
    model.FLAG_ACTION_DISMISS: model.FLAG_STATUS_DISMISSED,
    model.FLAG_ACTION_ACKNOWLEDGE: model.FLAG_STATUS_ACKNOWLEDGED,
    model.FLAG_ACTION_INVESTIGATE: model.FLAG_STATUS_INVESTIGATING,
}

# Opens an audit about a flag, with the CEO's instructions, or with None because the flag is critical.
type Investigate = Callable[[Transaction, model.Flag, str | None], Awaitable[model.Audit | None]]

_new = insert(flags).excluded
_RECORD = (
    insert(flags)
    .on_conflict_do_update(
        index_elements=["rule", "subject"],
        index_where=text("is_open"),
        set_={
            "occurrences": flags.c.occurrences + 1,
            "description": _new.description,
            "evidence": (flags.c.evidence + _new.evidence)[1:MOST_EVIDENCE],
            "severity": func.greatest(flags.c.severity, _new.severity),
            "for_inbox": flags.c.for_inbox | _new.for_inbox,
            "updated_at": _new.updated_at,
        },
    )
    .returning(flags)
)


class Flags:
    investigate: Investigate
    # Wakes whoever keeps the CEO's inbox in step.
    deliver: Callable[[], None]

    def __init__(self, service: Service) -> None:
        self._db = service.db

    async def record(self, tx: Transaction, finding: Finding, rule: Rule | None = None) -> model.Flag:
        rule = rule or RULES[finding.rule]
        [row] = await tx.rows(
            _RECORD,
            rule=finding.rule,
            subject=finding.subject,
            severity=rule.severity,
            category=rule.category,
            description=finding.description,
            evidence=[clip(item, LONGEST_EVIDENCE) for item in finding.evidence[:MOST_EVIDENCE]],
            task_id=finding.task_id,
            agent=finding.agent,
            status=model.FLAG_STATUS_OPEN,
            is_open=True,
            occurrences=1,
            ceo_action=0,
            ceo_note="",
            for_inbox=rule.severity >= CONCERN and not rule.has_notice,
            in_inbox=False,
            created_at=tx.now,
            updated_at=tx.now,
        )
        flag = flag_of(row)
        if row.for_inbox != row.in_inbox:
            tx.after_commit(self.deliver)
        if flag.occurrences == 1:
            tx.emit(FlagRaised(flag=flag), task_id=flag.task_id, key=f"flag {flag.id}")
            if flag.severity == CRITICAL and flag.rule != AUDITOR_FINDING:
                await self.investigate(tx, flag, None)
        return flag

    async def resolve(self, tx: Transaction, settled: Sequence[tuple[str, str]]) -> None:
        """Closes the open flags of these rules and subjects, since what they were about has ended."""
        if settled:
            which = flags.c.is_open & tuple_(flags.c.rule, flags.c.subject).in_(settled)
            await self._change(tx, which, status=model.FLAG_STATUS_RESOLVED, is_open=False, for_inbox=False)

    async def list_flags(self, request: pb.ListFlagsRequest, _: Caller) -> pb.ListFlagsResponse:
        page, rule = Page.of(request), snake_name(request.rule)
        if rule and rule not in (names := (*RULES, AUDITOR_FINDING)):
            raise Invalid("INVALID_ARGUMENT", f"There is no rule {request.rule!r}. {did_you_mean(rule, names)}")
        equal = {"category": request.category, "rule": rule, "task_id": request.task_id, "agent": request.agent}
        wanted = [flags.c[name] == value for name, value in equal.items() if value]
        wanted += [flags.c.severity >= request.min_severity] + ([] if request.with_closed else [flags.c.is_open])
        query = select(flags).where(*wanted, flags.c.id < page.before).order_by(flags.c.id.desc())
        rows, token = page.cut(await self._db.rows(query.limit(page.limit)), lambda row: row.id, _weight)
        total = await self._db.value(select(func.count()).select_from(flags).where(*wanted))
        return pb.ListFlagsResponse(flags=map(flag_of, rows), next_page_token=token, total_size=total)

    async def get_flag(self, request: pb.GetFlagRequest, _: Caller) -> pb.GetFlagResponse:
        return pb.GetFlagResponse(flag=await _find(self._db, request.id))

    async def raise_flag(self, request: pb.RaiseFlagRequest, _: Caller) -> pb.RaiseFlagResponse:
        evidence = list(request.evidence)
        finding = Finding(
            AUDITOR_FINDING, request.subject, request.description, evidence, request.task_id, request.agent
        )
        async with self._db.transaction() as tx:
            flag = await self.record(tx, finding, Rule(request.severity, request.category))
            return tx.answer(pb.RaiseFlagResponse(flag=flag))

    async def review_flag(self, request: pb.ReviewFlagRequest, _: Caller) -> pb.ReviewFlagResponse:
        investigating = request.action == model.FLAG_ACTION_INVESTIGATE
        review = {"status": STATUS_AFTER[request.action], "ceo_action": request.action, "ceo_note": request.note}
        async with self._db.transaction() as tx:
            which = flags.c.is_open & (flags.c.id == request.id)
            if not (changed := await self._change(tx, which, **review, is_open=investigating, for_inbox=False)):
                status = enum_label(model.FlagStatus, (await _find(tx, request.id)).status)
                raise Refused("FLAG_CLOSED", f"Flag {request.id} is {status} already. There is nothing to do.")
            audit = await self.investigate(tx, changed[0], request.note) if investigating else None
            return tx.answer(pb.ReviewFlagResponse(flag=changed[0], audit=audit))

    async def _change(self, tx: Transaction, which: ColumnElement[bool], **values: Any) -> list[model.Flag]:
        rows = await tx.rows(update(flags).where(which).values(**values, updated_at=tx.now).returning(flags))
        changed = [flag_of(row) for row in rows]
        for flag in changed:
            tx.emit(FlagUpdated(flag=flag), task_id=flag.task_id, key=f"flag {flag.id}")
            tx.after_commit(self.deliver)
        return changed


async def _find(db: Queries, number: int) -> model.Flag:
    if row := await db.row(select(flags).where(flags.c.id == bindparam("number")), number=number):
        return flag_of(row)
    raise NotFound("FLAG_NOT_FOUND", f"There is no flag {number}. `roboco flags` lists them.")


def _weight(row: AnyRow) -> int:
    return sum(len(text.encode()) for text in (row.description, row.ceo_note, *row.evidence))


def flag_of(row: AnyRow) -> model.Flag:
    return model.Flag(
        id=row.id,
        rule=row.rule,
        severity=row.severity,
        category=row.category,
        subject=row.subject,
        description=row.description,
        evidence=row.evidence,
        task_id=row.task_id,
        agent=row.agent,
        status=row.status,
        occurrences=row.occurrences,
        create_time=timestamp(row.created_at),
        update_time=timestamp(row.updated_at),
        reviewed_by_ceo=bool(row.ceo_action),
        ceo_action=row.ceo_action,
        ceo_note=row.ceo_note,
    )
