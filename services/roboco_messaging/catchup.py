"""What an agent has missed since its last catch-up."""

from typing import Any

from sqlalchemy import Column, Select, Text, bindparam, func, select, true
from sqlalchemy.dialects.postgresql import Insert, insert

from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_common.company import SYSTEM
from roboco_common.errors import Denied, Invalid
from roboco_common.identity import Caller
from roboco_common.service import Service
from roboco_common.textsearch import newest_with
from roboco_messaging.access import Access, reader
from roboco_messaging.digest import MOST_COUNTED, digest
from roboco_messaging.store import CHANNELS, IN_CHANNELS, READABLE, message_of
from roboco_messaging.tables import current_tasks, messages, read_marks, wake_ups
from roboco_messaging.wakeups import mark_read

LEAST_BUDGET, MOST_BUDGET = 200, 12_000
MOST_QUOTED = 30

_AGENT, _TASK = bindparam("agent", type_=Text), bindparam("task", type_=Text)


def _unread(key: Column[Any], subject: Any, limit: int) -> Select[*tuple[Any, ...]]:
    """What others have written in a channel or on a task since the agent's mark there, newest first."""
    marked = select(read_marks.c.message_id).where(read_marks.c.agent == _AGENT, read_marks.c.subject == subject)
    mark = func.coalesce(marked.correlate_except(read_marks).scalar_subquery(), 0)
    by_others = READABLE.where(messages.c.sender != _AGENT, messages.c.sender != SYSTEM)
    return newest_with(by_others.where(messages.c.id > mark), key, subject).limit(limit)


_CURRENT_TASK = select(current_tasks.named_or_current(_TASK, _AGENT))
_MENTIONS = (
    READABLE.join(wake_ups)
    .where(wake_ups.c.agent == _AGENT, wake_ups.c.unread, IN_CHANNELS)
    .order_by(wake_ups.c.message_id.desc())
    .limit(MOST_QUOTED)
)
_ON_TASK = _unread(messages.c.task_id, _TASK, MOST_QUOTED).where(IN_CHANNELS)
_IN_CHANNEL = _unread(messages.c.channel, CHANNELS.c.slug, MOST_COUNTED).with_only_columns(messages.c.id).lateral()
_MISSED = (
    select(CHANNELS.c.slug, func.array_agg(_IN_CHANNEL.c.id))
    .select_from(CHANNELS.join(_IN_CHANNEL, true()))
    .group_by(CHANNELS.c.slug)
    .order_by(CHANNELS.c.slug)
)


class CatchingUp:
    def __init__(self, service: Service, access: Access) -> None:
        self._db = service.db
        self._access = access
        self._budget = service.process.settings.catch_up_characters

    async def catch_up(self, request: pb.CatchUpRequest, caller: Caller) -> pb.CatchUpResponse:
        if not LEAST_BUDGET <= (budget := request.max_characters or self._budget) <= MOST_BUDGET:
            raise Invalid(
                "INVALID_ARGUMENT", f"max_characters must lie between {LEAST_BUDGET} and {MOST_BUDGET:,}."
            )
        if caller.slug == SYSTEM:
            agent = self._access.company.member(request.agent)
            caller = Caller(agent.slug, agent.role, agent.cell)
        elif request.agent not in ("", caller.slug):
            raise Denied("NOT_YOUR_CATCH_UP", "You may catch up only for yourself. Leave out agent.")
        who = {"agent": caller.slug, "role": reader(caller), "channels": self._access.channels_of(caller)}
        async with self._db.transaction() as tx:
            task = request.task_id or caller.task_id or await tx.value(_CURRENT_TASK, task=None, agent=caller.slug)
            missed: dict[str, list[int]] = dict(map(tuple, await tx.rows(_MISSED, **who)))
            mentions = [message_of(row) for row in await tx.rows(_MENTIONS, **who)]
            on_task = [message_of(row) for row in await tx.rows(_ON_TASK, task=task, **who)] if task else []
            known = set(request.known_message_ids)
            new_mentions, new_on_task = ([m for m in found if m.id not in known] for found in (mentions, on_task))
            unknown = {channel: rest for channel, ids in missed.items() if (rest := list(set(ids) - known))}
            response = digest(new_mentions, new_on_task, unknown, budget)
            if request.peek:
                return response
            marks = {channel: max(ids) for channel, ids in missed.items()} | (
                {task: on_task[0].id} if on_task else {}
            )
            if marks:
                await tx.execute(_marking(caller.slug, marks))
            # A mention that did not fit stays for the next catch-up.
            if mentions:
                await mark_read(tx, caller.slug, [*response.message_ids, *known])
            return tx.answer(response)


def _marking(agent: str, marks: dict[str, int]) -> Insert:
    rows = insert(read_marks).values([(agent, *mark) for mark in sorted(marks.items())])
    newest = func.greatest(read_marks.c.message_id, rows.excluded.message_id)
    return rows.on_conflict_do_update(index_elements=read_marks.primary_key, set_={"message_id": newest})
