"""Tools for formal notices, and the CEO's inbox."""

from typing import Any

from roboco.notification.v1 import notification_pb2 as pb
from roboco_common.company import Role
from roboco_common.protodata import to_data
from roboco_mcp.arguments import INTEGER
from roboco_mcp.replies import Reply, minute, reply
from roboco_mcp.tool import OVERSEERS, Arg, Call, Tool, pages

SENDABLE = ["direct", "escalation", "approval_request", "priority_change"]
USUAL = {"urgency": "normal", "status": "open"}


def _shown(notice: pb.Notification) -> dict[str, Any]:
    data = to_data(notice)
    if notice.content.startswith(notice.subject.rstrip("…")):
        data.pop("subject", None)
    shown = {
        name: value for name, value in data.items() if not name.endswith("_time") and USUAL.get(name) != value
    }
    return shown | {"time": minute(notice.create_time)}


async def read(call: Call, request: pb.ListNotificationsRequest) -> Reply:
    if notification_id := call.arguments.get("notification_id"):
        found = await call.send(pb.GetNotificationRequest(id=notification_id))
        return reply("ok", notification=_shown(found.notification))
    return await pages("notifications", _shown)(call, request)


async def send(call: Call, request: pb.SendNotificationRequest) -> Reply:
    sent = (await call.send(request)).notifications
    return reply("sent", notifications=[{"id": notice.id, "recipient": notice.recipient} for notice in sent])


async def broadcast(call: Call, request: pb.BroadcastNotificationRequest) -> Reply:
    return reply("sent", recipients=list((await call.send(request)).recipients))


async def acknowledge(call: Call, request: pb.AcknowledgeNotificationRequest) -> Reply:
    return reply("acknowledged", notification={"id": (await call.send(request)).notification.id})


TOOLS = [
    Tool(
        "roboco_notify_list",
        pb.ListNotificationsRequest,
        read,
        "Your open notifications, newest first.",
        "page_token",
        notification_id=Arg(kind=INTEGER, shown_to=OVERSEERS),
        include_ended=Arg(shown_to=OVERSEERS),
        sent=Arg("Those that you sent instead", shown_to=OVERSEERS),
        task_id=Arg(shown_to=OVERSEERS),
        page_size=Arg(shown_to=OVERSEERS),
        agent=Arg("Another agent's", shown_to=[Role.CEO, Role.AUDITOR]),
    ),
    Tool(
        "roboco_notify_ack",
        pb.AcknowledgeNotificationRequest,
        acknowledge,
        "Acknowledges a notification. A response goes to its sender, and starts them.",
        notification_id=Arg(field="id"),
        response="",
        decision=Arg("For an approval request", shown_to=OVERSEERS),
    ),
    Tool(
        "roboco_notify_send",
        pb.SendNotificationRequest,
        send,
        "Sends a formal notice, which starts each recipient. RoboCo tells people of task moves itself.",
        "content",
        "subject",
        "urgency",
        "task_id",
        recipients="Slugs. An escalation or an approval_request without any goes to your superior",
        type=Arg(schema={"enum": SENDABLE}),
    ),
    Tool(
        "roboco_notify_broadcast",
        pb.BroadcastNotificationRequest,
        broadcast,
        "Tells every agent at its next run, and starts nobody.",
        "content",
        "subject",
        "urgency",
    ),
    Tool(
        "roboco_notify_inbox",
        pb.ListInboxRequest,
        pages("items", _shown),
        "All that needs the CEO, most urgent first.",
        "page_token",
    ),
]
