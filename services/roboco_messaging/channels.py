"""Lists channels, and adds groups to them."""

import re

from sqlalchemy import func, select
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.messaging_events_pb2 import GroupCreated
from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_common.company import CEO, plain_name, snake_name
from roboco_common.database import Database
from roboco_common.errors import AlreadyExists, Invalid, Refused, did_you_mean
from roboco_common.identity import Caller
from roboco_common.paging import BEYOND_ALL
from roboco_messaging.access import GENERAL, Access, open_to, reader
from roboco_messaging.store import NEWEST_OF_EACH_CHANNEL
from roboco_messaging.tables import groups

GROUP_NAME = re.compile(r"[a-z][a-z0-9_-]*")
MOST_GROUPS = 20

_GROUPS = select(groups).where(open_to(groups.c.roles)).order_by(groups.c.name)


class Channels:
    def __init__(self, db: Database, access: Access) -> None:
        self._db = db
        self._access = access
        self._company = access.company

    async def list_channels(self, request: pb.ListChannelsRequest, caller: Caller) -> pb.ListChannelsResponse:
        listed = {
            slug: pb.Channel(
                slug=slug,
                type=self._company.channels[slug].type,
                description=self._company.channels[slug].welcome,
                members=self._access.members[slug],
                writers=self._access.writers[slug],
                can_write=self._access.may_write(caller, slug),
                groups=[pb.Group(name=GENERAL)],
            )
            for slug in self._access.channels_of(caller)
        }
        role = reader(caller)
        for row in await self._db.rows(_GROUPS, role=role):
            if row.channel in listed:
                listed[row.channel].groups.add(name=row.name, roles=row.roles)
        for row in await self._db.rows(
            NEWEST_OF_EACH_CHANNEL, channels=list(listed), role=role, before=BEYOND_ALL, limit=1
        ):
            listed[row.channel].last_message_time.FromDatetime(row.created_at)
        return pb.ListChannelsResponse(channels=listed.values())

    async def create_group(self, request: pb.CreateGroupRequest, caller: Caller) -> pb.CreateGroupResponse:
        channel, name = self._access.to_write(caller, request.channel), plain_name(request.name)
        present = {CEO, *(self._company.agents[slug].role.value for slug in self._access.members[channel])}
        roles = sorted({*map(snake_name, request.roles), caller.role.value})
        problems = [
            f"roles: nobody in #{channel} is a {role}. {did_you_mean(role, present)}"
            for role in roles
            if role not in present
        ]
        if not GROUP_NAME.fullmatch(name):
            problems.append("name: start with a letter, and use only letters, digits, - and _.")
        if problems:
            raise Invalid("INVALID_ARGUMENT", "Fix the arguments, and call again.", problems)
        async with self._db.transaction() as tx:
            if await tx.value(select(func.count()).where(groups.c.channel == channel)) >= MOST_GROUPS:
                raise Refused("TOO_MANY_GROUPS", f"#{channel} has {MOST_GROUPS} groups. Use one of them.")
            adding = insert(groups).on_conflict_do_nothing()
            if name == GENERAL or not await tx.execute(adding, channel=channel, name=name, roles=roles):
                raise AlreadyExists("GROUP_EXISTS", f"#{channel} has a group {name}. Choose another name.")
            group = pb.Group(name=name, roles=roles)
            tx.emit(GroupCreated(channel=channel, group=group), key=channel)
            return tx.answer(pb.CreateGroupResponse(group=group))
