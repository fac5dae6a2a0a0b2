"""Who reads and writes where, from the channels of `company.toml`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Text, any_, bindparam, literal_column, or_, select

from roboco_common.company import CEO, Company, plain_name
from roboco_common.database import Queries
from roboco_common.errors import Denied, NotFound, did_you_mean
from roboco_common.identity import Caller
from roboco_messaging.tables import groups

GENERAL = "general"
READER = bindparam("role", type_=Text)


@dataclass(frozen=True)
class Place:
    """A group of a channel."""

    channel: str
    group: str = GENERAL
    # None of them: every member of the channel.
    roles: Sequence[str] = ()


class Access:
    def __init__(self, company: Company) -> None:
        self.company = company
        channels = company.channels.values()
        self.members = {channel.slug: company.select(channel.read + channel.write) for channel in channels}
        self.writers = {channel.slug: company.select(channel.write) for channel in channels}

    def channels_of(self, caller: Caller) -> list[str]:
        return [slug for slug in self.members if self.may_read(caller, slug)]

    def may_read(self, caller: Caller, channel: str) -> bool:
        return caller.sees_all or caller.slug in self.members.get(channel, ())

    def may_write(self, caller: Caller, channel: str) -> bool:
        return channel in self.writers and (caller.slug == CEO or caller.slug in self.writers[channel])

    def audience(self, place: Place) -> set[str]:
        """Who can be called to a message there. The auditor is not among them."""
        agents = self.company.agents
        return {
            CEO,
            *(slug for slug in self.members[place.channel] if not place.roles or agents[slug].role in place.roles),
        }

    def to_read(self, caller: Caller, typed: str) -> str:
        channel = self._named(caller, typed)
        if not self.may_read(caller, channel):
            guidance = f"You are not in #{channel}. You can read {', '.join(self.channels_of(caller)) or 'none'}."
            raise Denied("CHANNEL_ACCESS_DENIED", guidance)
        return channel

    def to_write(self, caller: Caller, typed: str) -> str:
        channel = self._named(caller, typed)
        if not self.may_write(caller, channel):
            own = ", ".join(slug for slug in self.writers if self.may_write(caller, slug)) or "none"
            raise Denied("CHANNEL_ACCESS_DENIED", f"You cannot post in #{channel}. You can post in {own}.")
        return channel

    def _named(self, caller: Caller, typed: str) -> str:
        if (channel := plain_name(typed)) in self.members:
            return channel
        raise NotFound(
            "UNKNOWN_CHANNEL", f"There is no channel {typed!r}. {did_you_mean(channel, self.channels_of(caller))}"
        )


def open_to(roles: Column[Any], role: ColumnElement[Any] = READER) -> ColumnElement[bool]:
    """Whether a row with these roles is for the reader."""
    # Postgres knows how often this holds. With cardinality() it guesses rarely, and sorts a whole channel.
    for_all = roles == literal_column("'{}'")
    return or_(role.is_(None), for_all, role == any_(roles))


def reader(caller: Caller) -> str | None:
    """The `role` parameter of `open_to`."""
    return None if caller.sees_all else caller.role.value


async def place_in(db: Queries, caller: Caller, channel: str, typed_group: str) -> Place:
    if (name := plain_name(typed_group) or GENERAL) == GENERAL:
        return Place(channel)
    own = select(groups.c.name, groups.c.roles).where(groups.c.channel == channel, open_to(groups.c.roles))
    roles = {row.name: row.roles for row in await db.rows(own, role=reader(caller))}
    if name not in roles:
        raise NotFound(
            "UNKNOWN_GROUP", f"You are in no group {name!r} of #{channel}. {did_you_mean(name, [GENERAL, *roles])}"
        )
    return Place(channel, name, roles[name])
