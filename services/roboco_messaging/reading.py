"""Lists and searches messages. Reading changes nothing, so nobody can tell that the auditor has been there."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Text, any_, bindparam, desc, literal, select
from sqlalchemy.dialects.postgresql import ARRAY

from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_common.database import Database
from roboco_common.errors import Invalid
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import timestamp
from roboco_common.statements import AnyRow
from roboco_common.textsearch import newest_matches, newest_with, typed_query
from roboco_messaging.access import Access, open_to, place_in, reader
from roboco_messaging.store import MESSAGES, NEWEST_OF_EACH_CHANNEL, READABLE, message_of, readable_message
from roboco_messaging.tables import edits, messages

MOST_REPLIES = 20
# The narrowest first.
THREADS = ("reply_to", "session_id", "task_id")

_CHANNEL_PAGE = newest_with(READABLE, messages.c.channel, bindparam("channel"), bindparam("before")).limit(
    bindparam("limit")
)
_MERGED_PAGE = NEWEST_OF_EACH_CHANNEL.order_by(desc("id")).limit(bindparam("limit"))


class Reading:
    def __init__(self, db: Database, access: Access) -> None:
        self._db = db
        self._access = access

    def _channels(self, caller: Caller, typed: str) -> list[str]:
        return [self._access.to_read(caller, typed)] if typed else self._access.channels_of(caller)

    async def list_messages(self, request: pb.ListMessagesRequest, caller: Caller) -> pb.ListMessagesResponse:
        page, channels = Page.of(request), self._channels(caller, request.channel)
        window = {"role": reader(caller), "before": page.before, "limit": page.limit}
        if request.group or request.reply_to or request.session_id or request.task_id:
            found = await self._filtered(request, caller, channels, page)
        elif request.channel:
            found = await self._db.rows(_CHANNEL_PAGE, channel=channels[0], **window)
        else:
            found = await self._db.rows(_MERGED_PAGE, channels=channels, **window)
        listed, next_page = _cut(page, found)
        return pb.ListMessagesResponse(messages=listed, next_page_token=next_page)

    async def _filtered(
        self, request: pb.ListMessagesRequest, caller: Caller, channels: list[str], page: Page
    ) -> Sequence[AnyRow]:
        query = READABLE.where(_in_any_of(channels)).limit(page.limit)
        if request.group:
            if not request.channel:
                raise Invalid("INVALID_ARGUMENT", "Say which channel the group is in.", ["channel"])
            query = query.where(
                messages.c.group_name == (await place_in(self._db, caller, channels[0], request.group)).group
            )
        given = [(messages.c[name], value) for name in THREADS if (value := getattr(request, name))]
        (key, value), *others = given or [(messages.c.channel, channels[0])]
        query = newest_with(query.where(*(column == wanted for column, wanted in others)), key, value, page.before)
        return await self._db.rows(query, role=reader(caller))

    async def get_message(self, request: pb.GetMessageRequest, caller: Caller) -> pb.GetMessageResponse:
        row = await readable_message(self._db, self._access, caller, request.id)
        earlier = await self._db.rows(select(edits).where(edits.c.message_id == row.id).order_by(edits.c.id))
        # Replies are in their message's group, so whoever reads it reads them.
        replies = await self._db.rows(newest_with(MESSAGES, messages.c.reply_to, row.id).limit(MOST_REPLIES))
        return pb.GetMessageResponse(
            message=message_of(row),
            edits=(pb.Edit(content=edit.content, time=timestamp(edit.replaced_at)) for edit in earlier),
            replies=map(message_of, reversed(replies)),
        )

    async def search_messages(
        self, request: pb.SearchMessagesRequest, caller: Caller
    ) -> pb.SearchMessagesResponse:
        page = Page.of(request)
        conditions = [
            _in_any_of(self._channels(caller, request.channel)),
            open_to(messages.c.roles, literal(reader(caller), Text)),
            *(messages.c[name] == value for name in ("sender", "task_id") if (value := getattr(request, name))),
        ]
        ids = await newest_matches(
            self._db, messages, typed_query(request.query), conditions, page.limit, page.before
        )
        found = (
            await self._db.rows(MESSAGES.where(messages.c.id.in_(ids)).order_by(messages.c.id.desc()))
            if ids
            else []
        )
        listed, next_page = _cut(page, found)
        return pb.SearchMessagesResponse(messages=listed, next_page_token=next_page)


def _in_any_of(channels: list[str]) -> ColumnElement[bool]:
    return messages.c.channel == any_(literal(channels, ARRAY(Text)))


def _cut(page: Page, rows: Sequence[AnyRow]) -> tuple[Sequence[pb.Message], str]:
    return page.cut([message_of(row) for row in rows], lambda message: message.id, pb.Message.ByteSize)
