"""Writes, lists and counts journal entries."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Text, bindparam, case, func, insert, select

from roboco.events.v1.journal_events_pb2 import EntryWritten
from roboco.journal.v1 import journal_pb2 as pb
from roboco_common.company import Role
from roboco_common.database import Database, Transaction
from roboco_common.errors import Denied, NotFound
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import enum_label, timestamp
from roboco_common.statements import AnyRow
from roboco_common.textsearch import newest_with
from roboco_journal.privacy import readable_by
from roboco_journal.tables import current_tasks, entries

# The narrowest first.
FILTERS = ("task_id", "agent", "type")
ENTRIES = select(*(column for column in entries.c if column.name not in ("words", "keywords")))

_WRITE = (
    insert(entries)
    .values(
        task_id=case(
            (
                bindparam("linked"),
                current_tasks.named_or_current(bindparam("task", type_=Text), bindparam("author")),
            )
        )
    )
    .returning(entries.c.id, entries.c.task_id)
)


class Entries:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def write_entry(self, request: pb.WriteEntryRequest, caller: Caller) -> pb.WriteEntryResponse:
        entry = pb.Entry(
            agent=caller.slug,
            type=request.type or pb.ENTRY_TYPE_GENERAL,
            title=request.title,
            content=request.content,
            task_id=request.task_id or caller.task_id,
            tags=dict.fromkeys(tag.lower() for tag in request.tags),
        )
        async with self._db.transaction() as tx:
            await _write(tx, entry, linked=not request.private, by_auditor=caller.role == Role.AUDITOR)
            return tx.answer(pb.WriteEntryResponse(entry=entry))

    async def add_task_entries(
        self, request: pb.AddTaskEntriesRequest, caller: Caller
    ) -> pb.AddTaskEntriesResponse:
        of_task = (entries.c.task_id == request.task_id) & ~entries.c.by_auditor
        async with self._db.transaction() as tx:
            # A submission that was refused comes again with the same reflections.
            stored = await tx.values(
                select(entries.c.content).where(
                    of_task, entries.c.agent == request.agent, entries.c.content.in_(request.contents[:])
                )
            )
            for content in dict.fromkeys(request.contents):
                if content not in stored:
                    entry = pb.Entry(
                        agent=request.agent,
                        type=pb.ENTRY_TYPE_TASK_REFLECTION,
                        content=content,
                        task_id=request.task_id,
                    )
                    await _write(tx, entry)
            count = await tx.value(select(func.count()).where(of_task))
            return tx.answer(pb.AddTaskEntriesResponse(task_entry_count=count))

    async def get_entry(self, request: pb.GetEntryRequest, caller: Caller) -> pb.GetEntryResponse:
        if row := await self._db.row(ENTRIES.where(entries.c.id == request.id, readable_by(caller))):
            return pb.GetEntryResponse(entry=entry_of(row))
        raise NotFound("UNKNOWN_ENTRY", f"There is no entry {request.id} that you may read. List or search them.")

    async def list_entries(self, request: pb.ListEntriesRequest, caller: Caller) -> pb.ListEntriesResponse:
        page = Page.of(request)
        if not (request.agent or request.task_id or caller.sees_all):
            request.agent = caller.slug
        query = ENTRIES.where(readable_by(caller), *filters_of(request)).limit(page.limit)
        if narrowest := next((name for name in FILTERS if getattr(request, name)), None):
            query = newest_with(query, entries.c[narrowest], getattr(request, narrowest), page.before)
        else:
            query = query.where(entries.c.id < page.before).order_by(entries.c.id.desc())
        rows, next_page = page.cut(await self._db.rows(query), lambda row: row.id, weight_of)
        return pb.ListEntriesResponse(entries=map(entry_of, rows), next_page_token=next_page)

    async def get_journal_stats(
        self, request: pb.GetJournalStatsRequest, caller: Caller
    ) -> pb.GetJournalStatsResponse:
        agent = request.agent or ("" if caller.sees_all else caller.slug)
        if agent != caller.slug and not caller.sees_all:
            raise Denied("PRIVATE_JOURNAL", f"The journal of {agent} is private. Leave out agent for your own.")
        rows = await self._db.rows(
            select(entries.c.agent, entries.c.type, func.count(), func.max(entries.c.created_at).label("last"))
            .where(*([entries.c.agent == agent] if agent else []))
            .group_by(entries.c.agent, entries.c.type)
        )
        by_agent, by_type = Counter[str](), Counter[str]()
        for author, kind, count, _ in rows:
            by_agent[author] += count
            by_type[enum_label(pb.EntryType, kind)] += count
        return pb.GetJournalStatsResponse(
            total_entries=by_agent.total(),
            entries_by_type=by_type,
            entries_by_agent=by_agent,
            last_entry_time=timestamp(max((row.last for row in rows), default=None)),
        )


async def _write(tx: Transaction, entry: pb.Entry, *, linked: bool = True, by_auditor: bool = False) -> None:
    """Stores the entry, and fills in its id, time and task."""
    [(entry.id, task_id)] = await tx.rows(
        _WRITE,
        agent=entry.agent,
        type=entry.type,
        title=entry.title,
        content=entry.content,
        tags=entry.tags[:],
        keywords=" ".join([entry.title, *entry.tags]),
        by_auditor=by_auditor,
        created_at=tx.now,
        linked=linked,
        task=entry.task_id or None,
        author=entry.agent,
    )
    entry.task_id = task_id or ""
    entry.create_time.FromDatetime(tx.now)
    tx.emit(EntryWritten(entry=entry), task_id=entry.task_id, actor=entry.agent)


def filters_of(request: pb.ListEntriesRequest | pb.SearchEntriesRequest) -> Sequence[ColumnElement[bool]]:
    return [entries.c[name] == getattr(request, name) for name in FILTERS if getattr(request, name)]


def weight_of(row: AnyRow) -> int:
    return len(row.content.encode())


def entry_of(row: AnyRow) -> pb.Entry:
    return pb.Entry(
        id=row.id,
        agent=row.agent,
        type=row.type,
        title=row.title,
        content=row.content,
        task_id=row.task_id,
        tags=row.tags,
        create_time=timestamp(row.created_at),
    )
