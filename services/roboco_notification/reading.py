"""Everyone's notifications, and the CEO's inbox."""

from sqlalchemy import BigInteger, bindparam, cast, func, select

from roboco.notification.v1 import notification_pb2 as pb
from roboco_common.company import CEO
from roboco_common.database import Database
from roboco_common.errors import Denied, NotFound
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.statements import AnyRow
from roboco_common.textsearch import newest_with
from roboco_notification.store import IS_OPEN, notification_of
from roboco_notification.tables import notifications

_IN_INBOX = (IS_OPEN, notifications.c.recipient == CEO)
# One number that sorts by urgency and then by age, and so serves as a page token.
_PLACE = (cast(pb.URGENCY_URGENT - notifications.c.urgency, BigInteger) * 10**15 + notifications.c.id).label(
    "place"
)
_INBOX_SIZE = select(func.count()).where(*_IN_INBOX)
_INBOX = (
    select(notifications, _PLACE)
    .where(*_IN_INBOX, bindparam("after") < _PLACE)
    .order_by(_PLACE)
    .limit(bindparam("limit"))
)


class Reading:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def list_notifications(
        self, request: pb.ListNotificationsRequest, caller: Caller
    ) -> pb.ListNotificationsResponse:
        page, agent = Page.of(request), request.agent or caller.slug
        if agent != caller.slug and not caller.sees_all:
            raise Denied("NOT_YOUR_NOTIFICATIONS", "You may list only your own. Leave out agent.")
        query = select(notifications).limit(page.limit)
        if not request.include_ended:
            query = query.where(IS_OPEN)
        if request.task_id:
            query = query.where(notifications.c.task_id == request.task_id)
        party = notifications.c.sender if request.sent else notifications.c.recipient
        found = await self._db.rows(newest_with(query, party, agent, page.before))
        rows, next_page = page.cut(found, lambda row: row.id, _weight)
        return pb.ListNotificationsResponse(notifications=map(notification_of, rows), next_page_token=next_page)

    async def get_notification(
        self, request: pb.GetNotificationRequest, caller: Caller
    ) -> pb.GetNotificationResponse:
        row = await self._db.row(select(notifications).where(notifications.c.id == request.id))
        if row is None or not (caller.sees_all or caller.slug in (row.sender, row.recipient)):
            raise unknown_notification(request.id)
        return pb.GetNotificationResponse(notification=notification_of(row))

    async def list_inbox(self, request: pb.ListInboxRequest, caller: Caller) -> pb.ListInboxResponse:
        page = Page.of(request)
        found = await self._db.rows(_INBOX, after=page.after, limit=page.limit)
        rows, next_page = page.cut(found, lambda row: row.place, _weight)
        total = await self._db.value(_INBOX_SIZE) if next_page or page.after else len(rows)
        return pb.ListInboxResponse(items=map(notification_of, rows), next_page_token=next_page, total_size=total)


def unknown_notification(number: int) -> NotFound:
    return NotFound("UNKNOWN_NOTIFICATION", f"You have no notification {number}. List yours to see their ids.")


def _weight(row: AnyRow) -> int:
    return len((row.content + row.response).encode())
