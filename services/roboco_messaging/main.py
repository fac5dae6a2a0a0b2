"""Wires the messaging service."""

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.task_events_pb2 import TaskMoved
from roboco.messaging.v1 import messaging_pb2
from roboco_common.database import Transaction
from roboco_common.process import Process
from roboco_common.service import Service
from roboco_messaging.access import Access
from roboco_messaging.catchup import CatchingUp
from roboco_messaging.channels import Channels
from roboco_messaging.posting import Posting
from roboco_messaging.reading import Reading
from roboco_messaging.sessions import Sessions
from roboco_messaging.tables import current_tasks
from roboco_messaging.wakeups import end_chains_on_progress


async def on_task_moved(tx: Transaction, event: Event, moved: TaskMoved) -> None:
    await current_tasks.follow(tx, moved.task)
    await end_chains_on_progress(tx, moved)


async def start(process: Process) -> None:
    service, access = Service(process, "messaging"), Access(process.company)
    sessions = Sessions(service, access)
    posting = Posting(service, access, sessions)
    readers = (Channels(service.db, access), Reading(service.db, access), CatchingUp(service, access))
    service.serve(messaging_pb2.DESCRIPTOR, posting, sessions, *readers)
    service.every("welcome", 86_400, posting.welcome)
    service.consumer.on(TaskMoved, on_task_moved)
    service.subscribe("task")
