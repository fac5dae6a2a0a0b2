"""Tells people of the orchestrator's holds and alerts."""

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.orchestrator_events_pb2 import AlertRaised, BudgetRaised, HoldLifted, HoldPlaced
from roboco.notification.v1 import notification_pb2 as pb
from roboco.orchestrator.v1 import run_pb2
from roboco_common.company import CEO
from roboco_common.consumer import Consumer
from roboco_common.database import Transaction
from roboco_common.protodata import enum_label
from roboco_notification.store import Store, closing
from roboco_notification.tables import notifications

CAUSES = {
    run_pb2.HOLD_KIND_BREAKER: "too many runs have failed",
    run_pb2.HOLD_KIND_PROVIDER_LIMIT: "the model provider is limiting calls",
    run_pb2.HOLD_KIND_LOGIN: "the model needs a login",
    run_pb2.HOLD_KIND_CREDIT: "the model account has no credit",
    run_pb2.HOLD_KIND_DAY_BUDGET: "today's budget is spent",
    run_pb2.HOLD_KIND_DISK: "the disk is nearly full",
    run_pb2.HOLD_KIND_SETUP: "this machine cannot start agents",
    run_pb2.HOLD_KIND_GATEWAY: "agents cannot reach their tools",
}


class RuntimeNotices:
    def __init__(self, store: Store, consumer: Consumer) -> None:
        self._store = store
        consumer.on(HoldPlaced, self.on_hold_placed, when=lambda placed: placed.hold.needs_ceo)
        consumer.on(HoldLifted, self.on_hold_lifted, when=lambda lifted: lifted.hold.needs_ceo)
        consumer.on(AlertRaised, self.on_alert_raised)
        consumer.on(BudgetRaised, self.on_budget_raised)

    async def on_hold_placed(self, tx: Transaction, event: Event, placed: HoldPlaced) -> None:
        hold, is_budget = placed.hold, placed.hold.kind == run_pb2.HOLD_KIND_DAY_BUDGET
        label = enum_label(run_pb2.HoldKind, hold.kind)
        draft = pb.Notification(
            type=pb.NOTIFICATION_TYPE_BUDGET if is_budget else pb.NOTIFICATION_TYPE_ALERT,
            urgency=pb.URGENCY_URGENT,
            subject=f"{hold.agent or 'The company'} is on hold: {CAUSES.get(hold.kind, label)}",
            content=hold.detail,
            reference=label,
        )
        await self._store.post(tx, draft, [CEO], key=_key_of(hold))

    async def on_hold_lifted(self, tx: Transaction, event: Event, lifted: HoldLifted) -> None:
        await self._store.close_key(tx, _key_of(lifted.hold))

    async def on_alert_raised(self, tx: Transaction, event: Event, alert: AlertRaised) -> None:
        # A task's or a day's budget can be raised. A run's cannot.
        can_raise = alert.kind.startswith("budget") and not alert.subject.startswith("RUN-")
        draft = pb.Notification(
            type=pb.NOTIFICATION_TYPE_BUDGET if can_raise else pb.NOTIFICATION_TYPE_ALERT,
            urgency=pb.URGENCY_HIGH,
            subject=f"{alert.kind.replace('_', ' ').capitalize()}: {alert.subject}",
            content=alert.text,
            task_id=alert.subject if alert.subject.startswith("TASK-") else event.task_id,
            reference=alert.subject,
        )
        await self._store.post(tx, draft, alert.recipients)

    async def on_budget_raised(self, tx: Transaction, event: Event, raised: BudgetRaised) -> None:
        warnings = (
            notifications.c.type == pb.NOTIFICATION_TYPE_BUDGET,
            notifications.c.reference == raised.subject,
        )
        await self._store.end(tx, closing(notifications.c.recipient == CEO, *warnings))


def _key_of(hold: run_pb2.Hold) -> str:
    return f"hold:{enum_label(run_pb2.HoldKind, hold.kind)}:{hold.agent}"
