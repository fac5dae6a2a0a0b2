"""Wires the messaging service."""

from roboco.messaging.v1 import messaging_pb2
from roboco_common.process import Process
from roboco_common.service import Service
from roboco_messaging.access import Access
from roboco_messaging.catchup import CatchingUp
from roboco_messaging.channels import Channels
from roboco_messaging.consumers import Consumers
from roboco_messaging.posting import Posting
from roboco_messaging.reading import Reading
from roboco_messaging.sessions import Sessions


async def start(process: Process) -> None:
    service, access = Service(process, "messaging"), Access(process.company)
    sessions = Sessions(service, access)
    posting = Posting(service, access, sessions)
    readers = (Channels(service.db, access), Reading(service.db, access), CatchingUp(service, access))
    service.serve(messaging_pb2.DESCRIPTOR, posting, sessions, *readers)
    service.every("welcome", 86_400, posting.welcome)
    Consumers(posting, service.consumer)
    service.subscribe("task", "orchestrator")
