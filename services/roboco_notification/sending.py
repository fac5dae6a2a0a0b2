"""What people and services send, and how it is acknowledged."""

from sqlalchemy import select

from roboco.notification.v1 import notification_pb2 as pb
from roboco_common.company import CEO, SYSTEM
from roboco_common.database import Transaction
from roboco_common.errors import Invalid, Refused
from roboco_common.identity import Caller
from roboco_common.protodata import enum_label
from roboco_notification.reading import unknown_notification
from roboco_notification.routing import may_notify, require_reach
from roboco_notification.store import Store, closing, notification_of
from roboco_notification.tables import notifications

UPWARDS = (pb.NOTIFICATION_TYPE_ESCALATION, pb.NOTIFICATION_TYPE_APPROVAL_REQUEST)
PERSONAL = (pb.NOTIFICATION_TYPE_DIRECT, *UPWARDS, pb.NOTIFICATION_TYPE_PRIORITY_CHANGE)


class Sending:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._company = store.company

    async def send_notification(
        self, request: pb.SendNotificationRequest, caller: Caller
    ) -> pb.SendNotificationResponse:
        kind = request.type or pb.NOTIFICATION_TYPE_DIRECT
        if kind not in PERSONAL:
            allowed = ", ".join(enum_label(pb.NotificationType, personal) for personal in PERSONAL)
            raise Invalid("INVALID_ARGUMENT", f"That type is not for sending. Use one of: {allowed}.")
        if not request.recipients and (kind not in UPWARDS or caller.slug == CEO):
            raise Invalid("INVALID_ARGUMENT", "Fix the arguments, and call again.", ["recipients is required."])
        recipients = request.recipients[:] or [self._company.superior_of(caller.slug)]
        require_reach(self._company.everyone[caller.slug], recipients, self._company)
        draft = pb.Notification(
            type=kind,
            urgency=request.urgency or (pb.URGENCY_HIGH if kind in UPWARDS else pb.URGENCY_NORMAL),
            sender=caller.slug,
            subject=request.subject,
            content=request.content,
            task_id=request.task_id,
            requires_ack=True,
        )
        async with self._store.db.transaction() as tx:
            posted = await self._store.post(tx, draft, recipients, wakes=True)
            return tx.answer(pb.SendNotificationResponse(notifications=posted))

    async def broadcast_notification(
        self, request: pb.BroadcastNotificationRequest, caller: Caller
    ) -> pb.BroadcastNotificationResponse:
        recipients = [slug for slug in self._company.select(("*",)) if slug != caller.slug]
        draft = pb.Notification(
            type=pb.NOTIFICATION_TYPE_BROADCAST,
            urgency=request.urgency,
            sender=caller.slug,
            subject=request.subject,
            content=request.content,
        )
        async with self._store.db.transaction() as tx:
            await self._store.post(tx, draft, recipients)
            return tx.answer(pb.BroadcastNotificationResponse(recipients=recipients))

    async def acknowledge_notification(
        self, request: pb.AcknowledgeNotificationRequest, caller: Caller
    ) -> pb.AcknowledgeNotificationResponse:
        own = (notifications.c.id == request.id, notifications.c.recipient == caller.slug)
        async with self._store.db.transaction() as tx:
            if (row := await tx.row(select(notifications).where(*own).with_for_update())) is None:
                raise unknown_notification(request.id)
            notification = notification_of(row)
            _require_fitting(request, notification)
            if row.ended_at is None:
                acknowledging = closing(*own).values(
                    status=pb.NOTIFICATION_STATUS_ACKNOWLEDGED,
                    decision=request.decision,
                    response=request.response,
                )
                [notification] = await self._store.end(tx, acknowledging)
                if notification.decision or notification.response:
                    await self._answer(tx, notification)
            return tx.answer(pb.AcknowledgeNotificationResponse(notification=notification))

    async def _answer(self, tx: Transaction, asked: pb.Notification) -> None:
        everyone = self._company.everyone
        if asked.sender not in everyone:
            return
        verb = enum_label(pb.Decision, asked.decision) or "answered"
        answer = pb.Notification(
            type=pb.NOTIFICATION_TYPE_ANSWER,
            # RoboCo carries the answer of someone who may not notify the sender.
            sender=asked.recipient
            if may_notify(everyone[asked.recipient], everyone[asked.sender], self._company)
            else SYSTEM,
            subject=f"{asked.recipient} {verb}: {asked.subject}",
            content=asked.response,
            task_id=asked.task_id,
            reference=str(asked.id),
        )
        await self._store.post(tx, answer, [asked.sender], wakes=True)

    async def open_notice(self, request: pb.OpenNoticeRequest, caller: Caller) -> pb.OpenNoticeResponse:
        draft = pb.Notification(
            type=request.type or pb.NOTIFICATION_TYPE_ALERT,
            urgency=request.urgency,
            subject=request.subject,
            content=request.content,
            task_id=request.task_id,
            reference=request.reference,
        )
        async with self._store.db.transaction() as tx:
            posted = await self._store.post(
                tx, draft, request.recipients or [CEO], wakes=request.wake, key=request.key
            )
            return tx.answer(pb.OpenNoticeResponse(told=(notification.recipient for notification in posted)))

    async def close_notice(self, request: pb.CloseNoticeRequest, caller: Caller) -> pb.CloseNoticeResponse:
        async with self._store.db.transaction() as tx:
            return tx.answer(pb.CloseNoticeResponse(closed_count=await self._store.close_key(tx, request.key)))


def _require_fitting(request: pb.AcknowledgeNotificationRequest, notification: pb.Notification) -> None:
    """Refuses an acknowledgement that would drop a decision, a response or a task that still waits."""
    is_request = notification.type == pb.NOTIFICATION_TYPE_APPROVAL_REQUEST
    if notification.status != pb.NOTIFICATION_STATUS_OPEN:
        if request.decision not in (0, notification.decision) or request.response not in (
            "",
            notification.response,
        ):
            raise Refused(
                "ALREADY_ENDED", "That notification has ended, so your answer would reach nobody. Send it anew."
            )
    elif notification.is_turn and notification.recipient == CEO:
        raise Refused("TASK_STILL_WAITS", f"This item goes when {notification.task_id} moves on. Act on the task.")
    elif is_request and not request.decision:
        raise Invalid(
            "DECISION_REQUIRED", "This asks for approval. Give the decision approved or rejected.", ["decision"]
        )
    elif request.decision and not is_request:
        raise Invalid("INVALID_ARGUMENT", "Only an approval request takes a decision. Leave it out.", ["decision"])
    elif request.response and notification.type not in PERSONAL:
        raise Invalid(
            "INVALID_ARGUMENT", "Nobody would get a response to this notice. Leave it out.", ["response"]
        )
