"""The one way in and the one way out for notifications, each with its events."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Update, bindparam, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.notification_events_pb2 import NotificationEnded, NotificationSent
from roboco.notification.v1 import notification_pb2 as pb
from roboco_common.company import CEO, SYSTEM, Role
from roboco_common.database import Transaction
from roboco_common.protodata import timestamp
from roboco_common.redaction import clip
from roboco_common.service import Service
from roboco_common.statements import AnyRow
from roboco_notification.tables import deliveries, notifications

LONGEST_SUBJECT, LONGEST_CONTENT = 200, 10_000
TIDY_BATCH = 500

IS_OPEN = notifications.c.ended_at.is_(None)
PLAIN_FIELDS = [field.name for field in pb.Notification.DESCRIPTOR.fields if field.name in notifications.c]

_POST = insert(notifications).on_conflict_do_nothing().returning(notifications)


def closing(*conditions: ColumnElement[bool]) -> Update:
    """The statement for `Store.end` that closes whichever of these notifications are open."""
    closed = {"status": pb.NOTIFICATION_STATUS_CLOSED, "ended_at": bindparam("now")}
    return update(notifications).where(IS_OPEN, *conditions).values(closed).returning(notifications)


class Store:
    def __init__(self, service: Service) -> None:
        self.db = service.db
        self.company = service.process.company
        self._settings = service.process.settings
        # Set while there is a webhook.
        self.wake_webhook: Callable[[], None] | None = None

    async def post(
        self,
        tx: Transaction,
        draft: pb.Notification,
        recipients: Iterable[str],
        *,
        wakes: bool = False,
        key: str | None = None,
        stage: str | None = None,
        to_webhook: bool = True,
    ) -> list[pb.Notification]:
        """Gives the draft to each recipient who does not yet hold `key`, and returns what was new."""
        fields = {name: getattr(draft, name) for name in PLAIN_FIELDS if name != "id"} | {
            "sender": draft.sender or SYSTEM,
            "urgency": draft.urgency or pb.URGENCY_NORMAL,
            "status": pb.NOTIFICATION_STATUS_OPEN,
            "subject": clip(
                " ".join((draft.subject or draft.content.partition("\n")[0]).split()), LONGEST_SUBJECT
            ),
            "content": clip(draft.content, LONGEST_CONTENT),
        }
        posted = []
        # One order for all, or two transactions that open one key could deadlock.
        for recipient in sorted(set(recipients)):
            row = await tx.row(_POST, **fields | {"recipient": recipient}, key=key, stage=stage, created_at=tx.now)
            if row is None:
                continue
            posted.append(notification_of(row))
            sent = NotificationSent(notification=posted[-1], wakes=wakes and recipient != CEO)
            tx.emit(sent, task_id=row.task_id, key=recipient)
            if recipient == CEO and to_webhook and self.wake_webhook:
                await tx.execute(insert(deliveries), notification_id=row.id, attempts=0, due_at=tx.now)
                tx.after_commit(self.wake_webhook)
        told = [notification.recipient for notification in posted]
        if told and CEO not in told and draft.sender == self.company.first(Role.AUDITOR):
            await self.post(tx, _copy_for_ceo(posted[0], told), [CEO])
        return posted

    async def end(self, tx: Transaction, statement: Update, **parameters: Any) -> list[pb.Notification]:
        ended = [notification_of(row) for row in await tx.rows(statement, now=tx.now, **parameters)]
        for notification in ended:
            tx.emit(
                NotificationEnded(notification=notification),
                task_id=notification.task_id,
                key=notification.recipient,
            )
        return ended

    async def close_key(self, tx: Transaction, key: str) -> int:
        ended = await self.end(tx, closing(notifications.c.key == key))
        await tx.execute(update(notifications).where(notifications.c.key == key).values(key=None))
        return len(ended)

    async def tidy(self) -> float | None:
        """Closes the news that agents never acknowledged, and forgets what ended long ago."""
        table = notifications.c
        async with self.db.transaction() as tx:
            news = select(table.id).where(IS_OPEN, ~table.requires_ack, ~table.is_turn, table.recipient != CEO)
            stale = news.where(table.created_at < tx.now - timedelta(days=self._settings.news_days))
            closed = await self.end(tx, closing(table.id.in_(stale.limit(TIDY_BATCH))))
            long_ago = tx.now - timedelta(days=self._settings.notification_days)
            await tx.execute(delete(notifications).where(table.ended_at < long_ago, table.key.is_(None)))
        return 0 if len(closed) == TIDY_BATCH else None


def _copy_for_ceo(original: pb.Notification, recipients: list[str]) -> pb.Notification:
    return pb.Notification(
        type=pb.NOTIFICATION_TYPE_AUDITOR_COPY,
        subject=f"The auditor told {', '.join(recipients)}: {original.subject}",
        content=original.content,
        task_id=original.task_id,
        reference=",".join(recipients),
    )


def notification_of(row: AnyRow) -> pb.Notification:
    return pb.Notification(
        **{name: getattr(row, name) for name in PLAIN_FIELDS},
        create_time=timestamp(row.created_at),
        end_time=timestamp(row.ended_at),
    )
