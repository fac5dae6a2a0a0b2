"""Wires the audit service."""

from collections import defaultdict
from collections.abc import Sequence

from roboco.audit.v1 import audit_service_pb2
from roboco.events.v1.event_pb2 import Event, SecretRedacted
from roboco.events.v1.messaging_events_pb2 import MessageSent
from roboco.events.v1.notification_events_pb2 import NotificationEnded, NotificationSent
from roboco.events.v1.orchestrator_events_pb2 import AlertRaised, HoldLifted, HoldPlaced, WaitEnded, WaitStarted
from roboco.events.v1.project_events_pb2 import CommitsRecorded
from roboco.events.v1.task_events_pb2 import TaskMoved, TaskUpdated
from roboco_audit import waits
from roboco_audit.audits import Audits
from roboco_audit.call_rules import CallRules
from roboco_audit.courier import Courier
from roboco_audit.flags import Flags
from roboco_audit.records import Records
from roboco_audit.refusals import Refusals
from roboco_audit.schedule import Schedule
from roboco_audit.search import Search
from roboco_audit.spot_checks import SpotChecks
from roboco_audit.sweeper import SWEEP_SECONDS, Sweeper
from roboco_audit.talk_rules import TalkRules
from roboco_audit.task_rules import TaskRules
from roboco_audit.trail import Trail, kind_of
from roboco_audit.watches import Watches
from roboco_common.company import CEO
from roboco_common.database import Transaction
from roboco_common.home import SERVICES
from roboco_common.process import Process
from roboco_common.service import Service


async def start(process: Process) -> None:
    service = Service(process, "audit")
    trail, records = Trail(process.home.signing_key_file.read_bytes()), Records(process.clients)
    flags, audits = Flags(service), Audits(service)
    watches = Watches(process.settings, flags)
    search, spot_checks = Search(service, trail, flags), SpotChecks(service, flags, records)
    service.serve(audit_service_pb2.DESCRIPTOR, search, flags, spot_checks, audits, Refusals(service))

    sweeper = Sweeper(service, flags, watches, records)
    flags.investigate = audits.investigate
    flags.deliver = audits.deliver = service.every("courier", 300, Courier(service).deliver).wake
    watches.sweep = service.every("watches", SWEEP_SECONDS, sweeper.sweep).wake
    service.every("old_watches", 3600, sweeper.forget)
    # It verifies the whole trail, which takes longer as that grows.
    service.every("schedule", 300, Schedule(service, audits, spot_checks, search).step, stall=3600)

    tasks, talk, calls = (
        TaskRules(process, flags, watches),
        TalkRules(process.company, watches),
        CallRules(process, flags),
    )

    async def record(tx: Transaction, events: Sequence[Event]) -> None:
        """The frequent kinds of event are judged a batch at a time."""
        await trail.append(tx, events)
        tx.after_commit(search.announce)
        of_kind: dict[str, list[Event]] = defaultdict(list)
        for event in events:
            of_kind[kind_of(event)].append(event)
        await tasks.heard_from(tx, of_kind["MessageSent"] + of_kind["TaskUpdated"])
        await talk.on_messages(tx, of_kind["MessageSent"])
        await calls.on_refusals(tx, of_kind["CallRefused"])

    consumer = service.consumer
    consumer.on_all(record)
    consumer.on(TaskMoved, tasks.on_move)
    consumer.on(TaskUpdated, tasks.on_update, when=tasks.cares_for)
    consumer.on(CommitsRecorded, tasks.on_commits, when=lambda recorded: bool(recorded.commits))
    consumer.on(AlertRaised, tasks.on_systemic_failure, when=lambda alert: alert.kind == "task_systemic")
    consumer.on(SecretRedacted, calls.on_secret)
    consumer.on(
        NotificationSent,
        talk.on_notification,
        when=lambda sent: sent.notification.requires_ack and sent.notification.recipient != CEO,
    )
    consumer.on(MessageSent, talk.on_managers_word, when=talk.is_managers_word)
    consumer.on(NotificationEnded, talk.on_notification_end)
    consumer.on(WaitStarted, waits.on_wait)
    consumer.on(WaitEnded, waits.on_wait)
    consumer.on(HoldPlaced, waits.on_hold)
    consumer.on(HoldLifted, waits.on_hold)
    service.subscribe(*SERVICES)
