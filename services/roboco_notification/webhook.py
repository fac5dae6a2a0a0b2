"""Posts each new inbox item to the webhook: at least once, and until it is accepted or no longer needs the CEO."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import bindparam, delete, func, select, update
lazy import httpx

from roboco.notification.v1 import notification_pb2 as pb
from roboco_common.company import CEO
from roboco_common.process import Process
from roboco_notification.payloads import request_for
from roboco_notification.store import Store, notification_of
from roboco_notification.tables import deliveries, notifications

TIMEOUT_SECONDS = 15
# A delivery whose replica has died is due again after this long.
LEASE = timedelta(seconds=60)
FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 5, 900, 86_400
ATTEMPTS_BEFORE_ALERT = 5
ALERT_KEY = "webhook"

_NEXT_DUE = (
    select(deliveries.c.notification_id)
    .where(deliveries.c.due_at <= bindparam("now"))
    .order_by(deliveries.c.due_at, deliveries.c.notification_id)
    .limit(1)
    .with_for_update(skip_locked=True)
    .correlate(None)
)
_CLAIM = (
    update(deliveries)
    .where(
        deliveries.c.notification_id == _NEXT_DUE.scalar_subquery(),
        deliveries.c.notification_id == notifications.c.id,
    )
    .values(attempts=deliveries.c.attempts + 1, due_at=bindparam("lease"))
    .returning(deliveries.c.attempts, *notifications.c)
)


@dataclass(frozen=True)
class Failure:
    # Holds neither the URL, which is a secret, nor the response's body, which may repeat it.
    cause: str
    # The webhook refuses the request itself, so waiting is unlikely to help.
    lasting: bool = False
    retry_after: int = 0


class Webhook:
    def __init__(self, store: Store, process: Process) -> None:
        self._store = store
        self._clock = process.clock
        self._settings = process.settings
        self._dashboard = process.settings.public_url or process.endpoints.dashboard_url

    async def deliver_next(self) -> float | None:
        db, now = self._store.db, self._clock.now()
        if (row := await db.row(_CLAIM, now=now, lease=now + LEASE)) is None:
            soonest = await db.value(select(func.min(deliveries.c.due_at)))
            return None if soonest is None else max((soonest - now).total_seconds(), 0.1)
        this = deliveries.c.notification_id == row.id
        if row.ended_at:
            await db.execute(delete(deliveries).where(this))
            return 0
        failure = await self._post(notification_of(row))
        async with db.transaction() as tx:
            if failure is None:
                await tx.execute(delete(deliveries).where(this))
                await self._store.close_key(tx, ALERT_KEY)
                return 0
            pause = timedelta(
                seconds=failure.retry_after or min(FIRST_PAUSE * 2 ** (row.attempts - 1), LONGEST_PAUSE)
            )
            # A rate limit holds for the other items too.
            held = this | (deliveries.c.due_at < tx.now + pause) if failure.retry_after else this
            await tx.execute(update(deliveries).where(held).values(due_at=tx.now + pause))
            if failure.lasting or row.attempts >= ATTEMPTS_BEFORE_ALERT:
                await self._store.post(tx, _alert(failure), [CEO], key=ALERT_KEY, to_webhook=False)
        return 0

    async def _post(self, item: pb.Notification) -> Failure | None:
        url, body = request_for(
            item, str(self._settings.webhook_url), self._settings.webhook_format, self._dashboard
        )
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                httpx.AsyncClient(timeout=None) as client,
                client.stream("POST", url, json=body) as response,
            ):
                status, retry_after = response.status_code, response.headers.get("retry-after", "")
        except (httpx.HTTPError, TimeoutError) as error:
            return Failure(f"could not be reached ({type(error).__name__})")
        if httpx.codes.is_success(status):
            return None
        seconds = min(int(retry_after[:9]), LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0
        return Failure(f"answered with status {status}", status < 500 and status not in (408, 429), seconds)


def _alert(failure: Failure) -> pb.Notification:
    return pb.Notification(
        type=pb.NOTIFICATION_TYPE_ALERT,
        subject="Inbox items do not reach your webhook",
        content=f"It {failure.cause}. Check the settings webhook_url and webhook_format. RoboCo keeps trying.",
    )
