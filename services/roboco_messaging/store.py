"""Stored messages, as rows and as the API gives them."""

from sqlalchemy import Text, any_, bindparam, func, select, true
from sqlalchemy.dialects.postgresql import ARRAY

from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_common.database import Queries
from roboco_common.errors import NotFound
from roboco_common.identity import Caller
from roboco_common.statements import AnyRow
from roboco_common.textsearch import newest_with
from roboco_messaging.access import Access, open_to, reader
from roboco_messaging.tables import messages

MESSAGES = select(*(column for column in messages.c if column.name != "words"))
# Takes the parameter `role`.
READABLE = MESSAGES.where(open_to(messages.c.roles))

_SLUGS = bindparam("channels", type_=ARRAY(Text))
IN_CHANNELS = messages.c.channel == any_(_SLUGS)
# One row for each of the parameter `channels`.
CHANNELS = select(func.unnest(_SLUGS).label("slug")).subquery("channels")

_NEWEST = (
    newest_with(READABLE, messages.c.channel, CHANNELS.c.slug, bindparam("before"))
    .limit(bindparam("limit"))
    .lateral()
)
NEWEST_OF_EACH_CHANNEL = select(_NEWEST).select_from(CHANNELS.join(_NEWEST, true()))

_BY_ID = READABLE.where(messages.c.id == bindparam("message"))


async def readable_message(db: Queries, access: Access, caller: Caller, number: int) -> AnyRow:
    row = await db.row(_BY_ID, message=number, role=reader(caller))
    if row is None or not access.may_read(caller, row.channel):
        raise NotFound("UNKNOWN_MESSAGE", f"There is no message {number} that you can read. List its channel.")
    return row


def message_of(row: AnyRow) -> pb.Message:
    # A page makes 50 of these, and unpacking is several times quicker than a row's attributes.
    number, channel, group, _, session, sender, kind, content, task, reply_to, mentions, created, edited = row
    message = pb.Message(
        id=number,
        channel=channel,
        group=group,
        session_id=session,
        sender=sender,
        type=kind,
        content=content,
        task_id=task,
        reply_to=reply_to,
        mentions=mentions,
    )
    message.create_time.FromDatetime(created)
    if edited:
        message.edit_time.FromDatetime(edited)
    return message
