"""Wires the journal service."""

from roboco.events.v1.task_events_pb2 import TaskMoved, TaskUpdated
from roboco.journal.v1 import journal_pb2
from roboco_common.lifecycle import PAPERWORK
from roboco_common.process import Process
from roboco_common.service import Service
from roboco_journal.entries import Entries
from roboco_journal.privacy import follow_task
from roboco_journal.search import Search


async def start(process: Process) -> None:
    service = Service(process, "journal")
    service.serve(journal_pb2.DESCRIPTOR, Entries(service.db), Search(service.db))
    service.consumer.on(TaskMoved, follow_task)
    service.consumer.on(TaskUpdated, follow_task, when=lambda change: change.action not in PAPERWORK)
    service.subscribe("task")
