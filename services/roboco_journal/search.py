"""Ranked full-text search over the entries that a caller may read."""

import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, any_, func, literal
from sqlalchemy.dialects.postgresql import ARRAY

from roboco.journal.v1 import journal_pb2 as pb
from roboco_common.database import Database
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.redaction import clip
from roboco_common.statements import AnyRow
from roboco_common.textsearch import newest_matches, typed_query
from roboco_journal.entries import ENTRIES, entry_of, filters_of, weight_of
from roboco_journal.privacy import OPEN_TO_ALL, readable_by
from roboco_journal.tables import entries

# Ranking has to read each candidate, so only the newest matches compete.
CANDIDATES = 300
MOST_WORDS = 40
DEFAULT_LEARNINGS, MOST_LEARNINGS, LEARNING_LENGTH = 3, 20, 300
# Divides a rank by the logarithm of the entry's length, so that a long entry does not win by size alone.
BY_LENGTH = 1

OPERATORS = re.compile(r'"|(?:^|\s)-')


class Search:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def search_entries(self, request: pb.SearchEntriesRequest, caller: Caller) -> pb.SearchEntriesResponse:
        page = Page.of(request)
        conditions = [readable_by(caller), *filters_of(request)]
        query = typed_query(request.query)
        ids = await newest_matches(self._db, entries, query, conditions, CANDIDATES)
        if not ids and " " in request.query and not OPERATORS.search(request.query):
            query = any_word_of(request.query)
            ids = await newest_matches(self._db, entries, query, conditions, CANDIDATES)
        ranked = list(enumerate(await self._best(ids, query, page.limit, page.after), page.after + 1))
        found, next_page = page.cut(ranked, lambda item: item[0], lambda item: weight_of(item[1]))
        return pb.SearchEntriesResponse(entries=(entry_of(row) for _, row in found), next_page_token=next_page)

    async def find_learnings(self, request: pb.FindLearningsRequest, caller: Caller) -> pb.FindLearningsResponse:
        query = any_word_of(request.text)
        ids = await newest_matches(self._db, entries, query, [OPEN_TO_ALL], CANDIDATES)
        limit = min(request.limit, MOST_LEARNINGS) if request.limit > 0 else DEFAULT_LEARNINGS
        texts = (": ".join(filter(None, [row.title, row.content])) for row in await self._best(ids, query, limit))
        return pb.FindLearningsResponse(learnings=(clip(text, LEARNING_LENGTH) for text in texts))

    async def _best(
        self, ids: list[int], query: ColumnElement[Any], limit: int, skip: int = 0
    ) -> Sequence[AnyRow]:
        if skip >= len(ids):
            return []
        rank = func.ts_rank(entries.c.words, query, BY_LENGTH)
        candidates = ENTRIES.where(entries.c.id == any_(literal(ids, ARRAY(BigInteger))))
        return await self._db.rows(candidates.order_by(rank.desc(), entries.c.id.desc()).offset(skip).limit(limit))


def any_word_of(text: str) -> ColumnElement[Any]:
    words = [word for word in dict.fromkeys(re.findall(r"\w+", text.lower())) if word != "or"]
    return typed_query(" or ".join(words[:MOST_WORDS]))
