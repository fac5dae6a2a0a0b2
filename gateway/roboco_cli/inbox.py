"""All that needs the CEO, and the CEO's own notifications."""

from typing import Annotated

import typer

from roboco.notification.v1 import notification_pb2 as pb
from roboco.notification.v1.notification_pb2_grpc import NotificationServiceStub
from roboco_cli.connection import call
from roboco_cli.options import Json, Limit, Number, Watch, choice, number_of, split, text_or_stdin
from roboco_cli.output import Part, fields, listing, page, report, section
from roboco_cli.text import one_line, relative, shortened
from roboco_common.protodata import enum_label, moment

Answer = Annotated[str, typer.Option("--answer", "--reason", metavar="TEXT", help="It goes back to the sender.")]

PREVIEW_CHARACTERS = 600
COMMANDS = {
    pb.NOTIFICATION_TYPE_APPROVAL_REQUEST: ("roboco inbox approve {id}", "roboco inbox reject {id} --reason TEXT"),
    pb.NOTIFICATION_TYPE_ESCALATION: ("roboco inbox ack {id} --answer TEXT",),
    pb.NOTIFICATION_TYPE_TASK_APPROVAL: (
        "roboco task receipt {task}",
        "roboco task diff {task}",
        "roboco task approve {task}",
        "roboco task reject {task} --reason TEXT",
    ),
    pb.NOTIFICATION_TYPE_TASK_BLOCKED: (
        "roboco task unblock {task} --answer TEXT",
        "roboco task cancel {task} --reason TEXT",
    ),
    pb.NOTIFICATION_TYPE_TASK_QUARANTINED: (
        "roboco task release {task}",
        "roboco task cancel {task} --reason TEXT",
    ),
    pb.NOTIFICATION_TYPE_TASK_TURN: ("roboco task why {task}",),
    pb.NOTIFICATION_TYPE_BUDGET: ("roboco budget raise {task}", "roboco inbox ack {id}"),
    pb.NOTIFICATION_TYPE_AUDIT_FLAG: ("roboco flags show {reference}", "roboco flags ack {reference}"),
}


def _draw_item(item: pb.Notification, content: str) -> Part:
    commands = COMMANDS.get(item.type, ("roboco inbox ack {id}",))
    urgency = enum_label(pb.Urgency, item.urgency) if item.urgency > pb.URGENCY_NORMAL else ""
    about = (
        urgency,
        enum_label(pb.NotificationType, item.type),
        f"from {item.sender}",
        relative(moment(item.create_time)),
    )
    return section(
        one_line(f"{item.id}  {item.subject}"),
        fields(
            {
                "": ", ".join(filter(None, about)),
                "Says": content,
                "Run": "\n".join(
                    c.format(id=item.id, task=item.task_id, reference=item.reference) for c in commands
                )
                if item.status == pb.NOTIFICATION_STATUS_OPEN
                else "",
            }
        ),
    )


def _draw(items: list[pb.Notification]) -> Part:
    previews = (
        shortened(item.content, PREVIEW_CHARACTERS, f"`roboco inbox show {item.id}` has all.") for item in items
    )
    return page(*map(_draw_item, items, previews, strict=True)) or "Nothing needs you."


async def list_items(limit: Limit = None, as_json: Json = False, watch: Watch = False) -> None:
    """List all that needs you, most urgent first, each with the commands that settle it."""
    request = pb.ListInboxRequest()
    await listing(call(NotificationServiceStub).ListInbox, request, "items", _draw, limit, as_json, watch)


async def show(number: Number, as_json: Json = False) -> None:
    """Show one item in full."""
    item = (await call(NotificationServiceStub).GetNotification(pb.GetNotificationRequest(id=number))).notification
    report(item, as_json, _draw_item(item, item.content))


async def _settle(number: int, decision: pb.Decision.ValueType, answer: str, as_json: bool) -> None:
    request = pb.AcknowledgeNotificationRequest(id=number, decision=decision, response=text_or_stdin(answer))
    item = (await call(NotificationServiceStub).AcknowledgeNotification(request)).notification
    done = enum_label(pb.Decision, item.decision) or enum_label(pb.NotificationStatus, item.status)
    report(item, as_json, f"Item {item.id} is {done}.")


async def acknowledge(number: Number, answer: Answer = "", as_json: Json = False) -> None:
    """Take an item off the list, with an answer if you have one."""
    await _settle(number, pb.DECISION_UNSPECIFIED, answer, as_json)


async def approve(number: Number, answer: Answer = "", as_json: Json = False) -> None:
    """Grant an agent's request. For a task, use `roboco task approve`."""
    await _settle(number, pb.DECISION_APPROVED, answer, as_json)


async def reject(number: Number, answer: Answer = "", as_json: Json = False) -> None:
    """Refuse an agent's request. For a task, use `roboco task reject`."""
    await _settle(number, pb.DECISION_REJECTED, answer, as_json)


async def notify(
    agents: Annotated[
        str, typer.Argument(metavar="AGENTS|all", help="With commas between them. `all` wakes nobody.")
    ],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="- reads stdin.")],
    urgency: Annotated[str, choice(pb.Urgency)] = "",
    task: Annotated[str, typer.Option(metavar="ID", help="The task that it is about.")] = "",
    as_json: Json = False,
) -> None:
    """Send a formal notice, which wakes its recipients."""
    notifications = call(NotificationServiceStub)
    content, level = text_or_stdin(text), number_of(pb.Urgency, urgency)
    if agents.strip().lower() == "all":
        sent = await notifications.BroadcastNotification(
            pb.BroadcastNotificationRequest(content=content, urgency=level)
        )
        recipients = list(sent.recipients)
    else:
        request = pb.SendNotificationRequest(
            recipients=split([agents]), content=content, urgency=level, task_id=task
        )
        recipients = [item.recipient for item in (await notifications.SendNotification(request)).notifications]
    report({"recipients": recipients}, as_json, f"Sent to {', '.join(recipients)}.")
