"""Tools for channels, messages and sessions."""

from typing import Any

from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_common.protodata import enum_label, to_data
from roboco_mcp.arguments import FLAG, INTEGER, TEXT
from roboco_mcp.replies import Reply, minute, present, reply
from roboco_mcp.tool import OVERSEERS, Arg, Call, Tool, answers, like, pages

MESSAGE_ID = Arg(field="id")


def _shown(message: pb.Message) -> dict[str, Any]:
    return present(
        id=message.id,
        sender=message.sender,
        type=enum_label(pb.MessageType, message.type),
        content=message.content,
        task_id=message.task_id,
        reply_to=message.reply_to,
        group=message.group != "general" and message.group,
        time=minute(message.create_time),
        edited=message.HasField("edit_time"),
    )


def _with_channel(message: pb.Message) -> dict[str, Any]:
    return _shown(message) | {"channel": message.channel}


async def channels(call: Call, request: pb.ListChannelsRequest) -> Reply:
    listed = [
        {"slug": channel.slug, "can_write": channel.can_write}
        | present(groups=len(channel.groups) > 1 and [group.name for group in channel.groups])
        | (present(members=list(channel.members)) if call.arguments.get("members") else {})
        for channel in (await call.send(request)).channels
    ]
    return reply("ok", channels=listed)


async def read(call: Call, request: pb.ListMessagesRequest) -> Reply:
    if message_id := call.arguments.get("message_id"):
        found = await call.send(pb.GetMessageRequest(id=message_id))
        thread = present(edits=[to_data(edit) for edit in found.edits], replies=[_shown(m) for m in found.replies])
        return reply("ok", message=_with_channel(found.message), **thread)
    if call.arguments.get("unread"):
        return reply("ok", unread=(await call.send(pb.CatchUpRequest(task_id=request.task_id))).text)
    query = call.arguments.get("query", "").strip()
    wanted = like(request, pb.SearchMessagesRequest(query=query)) if query else request
    return await pages("messages", _shown if request.channel else _with_channel)(call, wanted)


async def send(call: Call, request: pb.SendMessageRequest) -> Reply:
    sent = await call.send(request)
    message = sent.message
    guidance = "Go on with your work."
    if sent.unreachable:
        guidance = f"{', '.join(sent.unreachable)} cannot read this channel, and will not hear of it."
    elif (message.mentions or message.reply_to) and call.caller.run_id:
        guidance = "If you need an answer to go on, call roboco_agent_wait."
    posted = present(
        id=message.id, channel=message.channel, task_id=message.task_id, mentions=list(message.mentions)
    )
    return reply("sent", guidance, message=posted)


async def edit(call: Call, request: pb.EditMessageRequest) -> Reply:
    return reply("edited", message={"id": (await call.send(request)).message.id})


TOOLS = [
    Tool(
        "roboco_channel_list",
        pb.ListChannelsRequest,
        channels,
        "The channels that you can read.",
        members=Arg(kind=FLAG),
    ),
    Tool(
        "roboco_channel_messages",
        pb.ListMessagesRequest,
        read,
        "Reads messages, newest first. With no channel, from all of yours.",
        "channel",
        "task_id",
        "page_token",
        query=Arg("Words to search for", TEXT),
        message_id=Arg("One message, with its edits and replies", INTEGER),
        unread=Arg("Only what you have missed", FLAG),
        group=Arg(shown_to=OVERSEERS),
        session_id=Arg(shown_to=OVERSEERS),
        page_size=Arg(shown_to=OVERSEERS),
    ),
    Tool(
        "roboco_message_send",
        pb.SendMessageRequest,
        send,
        "Posts in a channel. Only an @slug or @pm in the text makes anyone read it now. It moves no task.",
        channel=Arg(required=True),
        type="",
        content="",
        task_id="Default: your current task",
        group="",
    ),
    Tool(
        "roboco_message_reply",
        pb.SendMessageRequest,
        send,
        "Answers a message where it was posted, and starts its author. Do not use it to say thanks.",
        message_id=Arg(field="reply_to", required=True),
        content="",
        type=Arg(shown_to=()),
        channel=Arg(shown_to=()),
    ),
    Tool(
        "roboco_message_edit",
        pb.EditMessageRequest,
        edit,
        "Corrects your own message. The old text is kept.",
        message_id=MESSAGE_ID,
        content="",
    ),
    Tool(
        "roboco_channel_group",
        pb.CreateGroupRequest,
        answers("created"),
        "Adds a group to a channel that only some roles can read.",
        "channel",
        "name",
        "roles",
    ),
    Tool(
        "roboco_session_list",
        pb.ListSessionsRequest,
        pages("sessions"),
        "A channel's sessions, newest first.",
        "channel",
        "page_token",
        group=Arg(shown_to=OVERSEERS),
    ),
    Tool(
        "roboco_session_create",
        pb.CreateSessionRequest,
        answers("created"),
        "Starts a channel's next session early. Sending never needs this.",
        "channel",
        group=Arg(shown_to=OVERSEERS),
    ),
]
