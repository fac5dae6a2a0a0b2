"""Wires the notification service."""

from roboco.notification.v1 import notification_pb2
from roboco_common.process import Process
from roboco_common.service import Service
from roboco_notification.consumers import Consumers
from roboco_notification.reading import Reading
from roboco_notification.runtime import RuntimeNotices
from roboco_notification.sending import Sending
from roboco_notification.store import Store
from roboco_notification.webhook import Webhook


async def start(process: Process) -> None:
    service = Service(process, "notification")
    store = Store(service)
    service.serve(notification_pb2.DESCRIPTOR, Sending(store), Reading(service.db))
    service.every("tidy", 3600, store.tidy)
    if process.settings.webhook_url:
        store.wake_webhook = service.every("webhook", 60, Webhook(store, process).deliver_next).wake
    Consumers(store, service.consumer)
    RuntimeNotices(store, service.consumer)
    service.subscribe("task", "messaging", "orchestrator")
