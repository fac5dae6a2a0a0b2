"""The newest rows of a growing table, by key or by full-text match, at a cost that does not grow with it."""

import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Computed,
    Index,
    Select,
    Table,
    any_,
    func,
    literal_column,
    select,
    type_coerce,
)
from sqlalchemy.dialects.postgresql import TSVECTOR, array
from sqlalchemy.sql.util import ClauseAdapter

from roboco_common.database import Queries
from roboco_common.paging import BEYOND_ALL

ENGLISH: ColumnElement[str] = literal_column("'english'")
SAMPLE_ROWS, LONGEST_SCAN = 1000, 30_000


def words_column(table: str, expression: str) -> tuple[Column[Any], Index]:
    """What a searchable table holds besides its `id`: the column `words`, and its index."""
    # Every search reads the whole pending list, and the write that fills it up has to merge it.
    short_pending_list = {"gin_pending_list_limit": 256}
    return (
        Column("words", TSVECTOR, Computed(expression, persisted=True), nullable=False),
        Index(f"{table}_words_idx", "words", postgresql_using="gin", postgresql_with=short_pending_list),
    )


def typed_query(text: str) -> ColumnElement[Any]:
    """Words, "a phrase", -excluded and OR. No text is a syntax error."""
    # Each dash is a negation, and a long run of them overflows the parser's stack.
    return func.websearch_to_tsquery(ENGLISH, re.sub(r'-(?![\w"])', " ", text))


def newest_with(
    rows: Select[*tuple[Any, ...]], key: Column[Any], value: Any, before: Any = None
) -> Select[*tuple[Any, ...]]:
    """Narrows `rows` to one value of a column that is indexed together with `id`, newest first."""
    position = key.table.c.id
    # With `key = value`, Postgres may walk the primary key instead, which for a rare value reads the whole table.
    rows = rows.where(key == any_(array([type_coerce(value, key.type)]))).order_by(key.desc(), position.desc())
    return rows if before is None else rows.where(position < before)


async def newest_matches(
    db: Queries,
    table: Table,
    query: ColumnElement[Any],
    conditions: Sequence[ColumnElement[bool]],
    limit: int,
    before: int = BEYOND_ALL,
) -> list[int]:
    """The ids of the newest rows that match and meet the conditions.

    The index is quick for rare words, but must read every match of a common one. So the newest rows are read
    first, which settles a common word and shows which kind this is.
    """
    wanted: ColumnElement[bool] = table.c.words.bool_op("@@")(select(query).scalar_subquery())
    for condition in conditions:
        wanted &= condition

    async def among_newest(rows: int) -> list[int]:
        newest = select(table).where(table.c.id < before).order_by(table.c.id.desc()).limit(rows).subquery()
        matching = select(newest.c.id).where(ClauseAdapter(newest).traverse(wanted))
        return await db.values(matching.order_by(newest.c.id.desc()).limit(limit))

    found = await among_newest(SAMPLE_ROWS)
    if len(found) < limit <= len(found) * LONGEST_SCAN // SAMPLE_ROWS:
        found = await among_newest(LONGEST_SCAN)
    if len(found) == limit:
        return found
    # Using the id only in expressions keeps Postgres from walking the primary key.
    return await db.values(
        select(table.c.id).where(wanted, table.c.id + 0 < before).order_by(-table.c.id).limit(limit)
    )
