"""Sends and edits messages."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import Text, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.messaging_events_pb2 import MessageEdited, MessageSent
from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_common.company import SYSTEM, plain_name
from roboco_common.database import Transaction
from roboco_common.errors import Denied, Invalid, Refused
from roboco_common.identity import Caller
from roboco_common.service import Service
from roboco_messaging.access import Access, Place, place_in
from roboco_messaging.mentions import mentioned_in
from roboco_messaging.sessions import NOW, Sessions
from roboco_messaging.store import MESSAGES, message_of, readable_message
from roboco_messaging.tables import current_tasks, edits, messages, welcomed
from roboco_messaging.wakeups import mark_read, wake

MOST_EDITS = 20
AS_GIVEN = ("roles", "sender", "type", "content", "reply_to", "mentions")


class Posting:
    def __init__(self, service: Service, access: Access, sessions: Sessions) -> None:
        self._db = service.db
        self._company = access.company
        self._access = access
        self._sessions = sessions
        self._chain_window = timedelta(minutes=service.process.settings.mention_chain_minutes)
        self._welcomed = False
        self._welcoming = asyncio.Lock()
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        session = sessions.admitting.cte("session")
        given = {name: bindparam(f"its_{name}", type_=messages.c[name].type) for name in AS_GIVEN}
        columns = {
            **given,
            "channel": bindparam("in_channel", type_=Text),
            "group_name": bindparam("in_group", type_=Text),
            "session_id": session.c.id,
            "task_id": current_tasks.named_or_current(bindparam("task", type_=Text), given["sender"]),
            "created_at": NOW,
        }
        # The id is drawn under the session's lock, so a group's messages commit in the order of their ids.
        self._append = (
            insert(messages)
            .from_select(list(columns), select(*columns.values()))
            .returning(messages.c.id, messages.c.session_id, messages.c.task_id)
        )

    async def welcome(self) -> None:
        """Gives each channel its welcome message, once and before any other."""
        if self._welcomed:
            return
        async with self._welcoming:
            async with self._db.transaction() as tx:
                done = await tx.values(select(welcomed))
                for channel in self._company.channels.values():
                    claim = insert(welcomed).values(channel=channel.slug).on_conflict_do_nothing()
                    if channel.welcome and channel.slug not in done and await tx.execute(claim):
                        message = pb.Message(sender=SYSTEM, type=pb.MESSAGE_TYPE_DIALOGUE, content=channel.welcome)
                        await self._post(tx, Place(channel.slug), message, automatic=True)
            self._welcomed = True

    async def send_message(self, request: pb.SendMessageRequest, caller: Caller) -> pb.SendMessageResponse:
        message = pb.Message(
            sender=caller.slug,
            type=request.type or pb.MESSAGE_TYPE_DIALOGUE,
            content=request.content,
            task_id=request.task_id or caller.task_id,
            reply_to=request.reply_to,
        )
        answered = set()
        if request.reply_to:
            parent = await readable_message(self._db, self._access, caller, request.reply_to)
            place = Place(self._access.to_write(caller, parent.channel), parent.group_name, parent.roles)
            _require_same_place(request, place)
            message.task_id = request.task_id or parent.task_id or caller.task_id
            answered = {parent.sender} & self._access.audience(place) - {caller.slug}
        elif request.channel:
            place = await place_in(self._db, caller, self._access.to_write(caller, request.channel), request.group)
        else:
            raise Invalid("INVALID_ARGUMENT", "Fix the arguments, and call again.", ["channel is required."])
        unreachable = self._set_mentions(message, place)
        await self.welcome()
        # Postgres would serve those who wait for the session's row in no fair order, each holding a connection.
        async with self._queues[place.channel], self._db.transaction() as tx:
            await self._post(tx, place, message, {*message.mentions, *answered})
            if request.reply_to:
                await mark_read(tx, caller.slug, [request.reply_to])
            return tx.answer(pb.SendMessageResponse(message=message, unreachable=unreachable))

    async def tell_cell(self, tx: Transaction, message: pb.Message) -> None:
        """Posts for an agent in its cell's channel, if it has one. That wakes nobody."""
        agent = self._company.agents.get(message.sender)
        channel = self._company.cell_channel(agent.cell if agent else None)
        if channel and message.sender in self._access.writers[channel]:
            await self._post(tx, Place(channel), message, automatic=True)

    async def edit_message(self, request: pb.EditMessageRequest, caller: Caller) -> pb.EditMessageResponse:
        row = await readable_message(self._db, self._access, caller, request.id)
        if row.sender != caller.slug:
            raise Denied("NOT_YOUR_MESSAGE", f"{row.sender} wrote that message. Reply to it instead.")
        place = Place(self._access.to_write(caller, row.channel), row.group_name, row.roles)
        this = messages.c.id == row.id
        async with self._db.transaction() as tx:
            [row] = await tx.rows(MESSAGES.where(this).with_for_update(key_share=True))
            message = message_of(row)
            if request.content == message.content:
                return tx.answer(pb.EditMessageResponse(message=message))
            if await tx.value(select(func.count()).where(edits.c.message_id == row.id)) >= MOST_EDITS:
                raise Refused(
                    "TOO_MANY_EDITS", f"That message has been edited {MOST_EDITS} times. Send a new one."
                )
            message.content = request.content
            message.edit_time.FromDatetime(tx.now)
            unreachable = self._set_mentions(message, place)
            await tx.execute(insert(edits), message_id=row.id, content=row.content, replaced_at=tx.now)
            await tx.execute(
                update(messages).where(this),
                content=message.content,
                mentions=message.mentions[:],
                edited_at=tx.now,
            )
            woken = await wake(tx, message, message.mentions, self._chain_window)
            tx.emit(MessageEdited(message=message, wake=woken), task_id=message.task_id, key=message.channel)
            return tx.answer(pb.EditMessageResponse(message=message, unreachable=unreachable))

    def _set_mentions(self, message: pb.Message, place: Place) -> list[str]:
        """Returns those whom the message names, but who cannot read it."""
        named = mentioned_in(message.content, message.sender, place.channel, self._company)
        audience = self._access.audience(place) if named else ()
        message.mentions[:] = [slug for slug in named if slug in audience]
        return [slug for slug in named if slug not in audience]

    async def _post(
        self,
        tx: Transaction,
        place: Place,
        message: pb.Message,
        wakes: Collection[str] = (),
        *,
        automatic: bool = False,
    ) -> None:
        """Stores the message, and fills in where and when."""
        length = len(message.content)
        parameters = {
            "in_channel": place.channel,
            "in_group": place.group,
            "its_roles": place.roles,
            "its_sender": message.sender,
            "its_type": message.type,
            "its_content": message.content,
            "its_reply_to": message.reply_to or None,
            "its_mentions": message.mentions[:],
            "task": message.task_id or None,
        }
        while (row := await tx.row(self._append, **parameters, now=tx.now, length=length)) is None:
            await self._sessions.roll_over(tx, place, length)
        message.id, message.session_id, message.task_id = row.id, row.session_id, row.task_id or ""
        message.channel, message.group = place.channel, place.group
        message.create_time.FromDatetime(tx.now)
        woken = await wake(tx, message, wakes, self._chain_window)
        sent = MessageSent(message=message, wake=woken, automatic=automatic)
        tx.emit(sent, task_id=message.task_id, key=place.channel, actor=message.sender)


def _require_same_place(request: pb.SendMessageRequest, place: Place) -> None:
    if plain_name(request.channel) not in ("", place.channel) or plain_name(request.group) not in (
        "",
        place.group,
    ):
        guidance = f"A reply to that message goes to #{place.channel}, group {place.group}. Leave out both."
        raise Invalid("INVALID_ARGUMENT", guidance)
