"""The rules about messages and notifications that wait for an answer."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Text, any_, bindparam, select
from sqlalchemy.dialects.postgresql import ARRAY

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.messaging_events_pb2 import MessageSent
from roboco.events.v1.notification_events_pb2 import NotificationEnded, NotificationSent
from roboco.messaging.v1 import messaging_pb2 as messaging
from roboco.notification.v1.notification_pb2 import NOTIFICATION_STATUS_ACKNOWLEDGED
from roboco_audit.rules import is_manager
from roboco_audit.tables import watches
from roboco_audit.watches import Watches
from roboco_common.company import CEO, Company
from roboco_common.database import Transaction
from roboco_common.redaction import clip

# More open questions of one agent in one channel tell the CEO nothing new, and every message is held against each.
MOST_OPEN = 10
NO_PM = "blocker_no_pm_response"

_CODE = re.compile(r"```.*?(?:```|$)|`[^`\n]*`", re.S)
# Not the one in a URL's query, in `a ? b : c` or in `x?.y`.
_QUESTION_MARK = re.compile(r"\S\?(?=[\s\"')*_!?]|$)|\w \?$|\N{FULLWIDTH QUESTION MARK}", re.M)
_OPEN_IN = select(
    watches.c.rule, watches.c.subject, watches.c.agent, watches.c.parties, watches.c.task_id, watches.c.channel
).where(watches.c.channel == any_(bindparam("channels", type_=ARRAY(Text))))


class Asked(NamedTuple):
    rule: str
    subject: str
    agent: str
    parties: Sequence[str]
    task_id: str


def is_question(text: str) -> bool:
    return bool(_QUESTION_MARK.search(_CODE.sub("code", text)))


class TalkRules:
    def __init__(self, company: Company, watching: Watches) -> None:
        self._company = company
        self._watches = watching

    async def on_messages(self, tx: Transaction, events: Sequence[Event]) -> None:
        """A batch in which nothing is asked or answered takes one statement."""
        parsed = ((event, MessageSent.FromString(event.payload.value)) for event in events)
        if not (said := [(event, sent.message) for event, sent in parsed if not sent.automatic]):
            return
        waiting: dict[str, list[Asked]] = defaultdict(list)
        for *asked, channel in await tx.rows(_OPEN_IN, channels=list({message.channel for _, message in said})):
            waiting[channel].append(Asked(*asked))
        for event, message in said:
            here = waiting[message.channel]
            answered = [asked for asked in here if self._answers(message, asked)]
            here[:] = [asked for asked in here if asked not in answered]
            await self._watches.stop_all(tx, [(asked.rule, asked.subject) for asked in answered])
            for rule in self._rules_for(message, is_answer=bool(answered or message.reply_to)):
                if sum(asked.rule == rule and asked.agent == message.sender for asked in here) < MOST_OPEN:
                    here.append(await self._ask(tx, event, rule, message))

    def is_managers_word(self, sent: MessageSent) -> bool:
        return bool(sent.message.task_id) and not sent.automatic and is_manager(self._company, sent.message.sender)

    async def on_managers_word(self, tx: Transaction, _: Event, sent: MessageSent) -> None:
        await self._watches.stop_all(tx, [(NO_PM, sent.message.task_id)])

    async def on_notification(self, tx: Transaction, event: Event, sent: NotificationSent) -> None:
        notice = sent.notification
        rule = "cross_cell_no_ack" if self._crosses(notice.sender, notice.recipient) else "notification_not_acked"
        detail = f"{notice.sender} to {notice.recipient}: {notice.subject}"
        await self._watches.start(tx, event, rule, f"notification {notice.id}", notice.recipient, detail)

    async def on_notification_end(self, tx: Transaction, _: Event, ended: NotificationEnded) -> None:
        notice = ended.notification
        settled = [(rule, f"notification {notice.id}") for rule in ("cross_cell_no_ack", "notification_not_acked")]
        if notice.status == NOTIFICATION_STATUS_ACKNOWLEDGED and is_manager(self._company, notice.recipient):
            settled.append((NO_PM, notice.task_id))
        await self._watches.stop_all(tx, settled)

    def _rules_for(self, message: messaging.Message, *, is_answer: bool) -> list[str]:
        if message.type == messaging.MESSAGE_TYPE_REASONING:
            return []
        if message.type == messaging.MESSAGE_TYPE_BLOCKER:
            return [] if message.sender == CEO else [NO_PM]
        asks = is_question(message.content)
        rules = ["unanswered_question"] if asks else []
        if (asks or not is_answer) and any(self._crosses(message.sender, other) for other in message.mentions):
            rules.append("cross_cell_no_ack")
        return rules

    def _answers(self, message: messaging.Message, asked: Asked) -> bool:
        if message.sender == asked.agent or (
            asked.rule == NO_PM and not is_manager(self._company, message.sender)
        ):
            return False
        if asked.subject == f"message {message.reply_to}" or asked.agent in message.mentions:
            return True
        if message.reply_to:
            return False
        if asked.parties:
            return message.sender in asked.parties
        # Nobody was named, so whoever speaks next answers, unless it is plainly to someone else or of other work.
        return not message.mentions and message.task_id in ("", asked.task_id)

    async def _ask(self, tx: Transaction, event: Event, rule: str, message: messaging.Message) -> Asked:
        asked = Asked(rule, f"message {message.id}", message.sender, list(message.mentions), message.task_id)
        detail = f"{message.sender} in #{message.channel}: {clip(message.content, 300)}"
        where = {"task_id": message.task_id, "channel": message.channel}
        await self._watches.start(
            tx, event, rule, asked.subject, asked.agent, detail, parties=asked.parties, **where
        )
        return asked

    def _crosses(self, one: str, other: str) -> bool:
        cells = {agent.cell for slug in (one, other) if (agent := self._company.agents.get(slug)) and agent.cell}
        return len(cells) == 2
