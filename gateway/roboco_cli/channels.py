"""Reading, searching and posting in the channels."""

from functools import partial
from typing import Annotated

import typer

from roboco.messaging.v1 import messaging_pb2 as pb
from roboco.messaging.v1.messaging_pb2_grpc import MessagingServiceStub
from roboco_cli.connection import call, pages
from roboco_cli.options import Json, Limit, OfAgent, OfTask, Query, Watch, choice, number_of, text_or_stdin
from roboco_cli.output import (
    SCREENFUL,
    Part,
    listing,
    page,
    print_json,
    refetch,
    report,
    section,
    show,
    table,
    warn,
)
from roboco_cli.text import clock, one_line
from roboco_common.protodata import enum_label, moment

Channel = Annotated[str, typer.Argument(metavar="CHANNEL", help="Such as backend-cell.")]


def _draw_message(message: pb.Message) -> Part:
    heading = (
        str(message.id),
        clock(moment(message.create_time)),
        f"#{message.channel}",
        message.sender,
        enum_label(pb.MessageType, message.type),
        message.task_id,
        f"answers {message.reply_to}" if message.reply_to else "",
        "edited" if message.HasField("edit_time") else "",
    )
    return section("  ".join(map(one_line, filter(None, heading))), message.content)


def _draw(newest_first: list[pb.Message]) -> Part:
    return page(*map(_draw_message, reversed(newest_first))) or "No message."


async def list_channels(as_json: Json = False) -> None:
    """List the channels."""
    channels = (await call(MessagingServiceStub).ListChannels(pb.ListChannelsRequest())).channels
    rows = ((c.slug, c.type, len(c.members), c.last_message_time, c.description) for c in channels)
    report(channels, as_json, table(("channel", "type", "members>", "last message", "for*"), rows))


async def read(
    channel: Annotated[str, typer.Argument(metavar="CHANNEL", help="Default: all.", show_default=False)] = "",
    task: OfTask = "",
    limit: Limit = None,
    as_json: Json = False,
    watch: Watch = False,
) -> None:
    """Print the newest messages of a channel."""
    list_messages, request = (
        call(MessagingServiceStub).ListMessages,
        pb.ListMessagesRequest(channel=channel, task_id=task),
    )
    if not watch:
        await listing(list_messages, request, "messages", _draw, limit, as_json)
        return
    messages = await pages(list_messages, request, "messages", SCREENFUL if limit is None else limit)
    last = 0

    def is_shown(message: pb.Message) -> bool:
        return message.id <= last

    while True:
        for message in reversed(messages):
            print_json(message, indent=None) if as_json else show(_draw_message(message))
            last = message.id
        messages = await refetch(partial(pages, list_messages, request, "messages", until=is_shown))


async def search(
    query: Query,
    channel: Annotated[str, typer.Option("--channel", metavar="CHANNEL")] = "",
    agent: OfAgent = "",
    task: OfTask = "",
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Find messages."""
    request = pb.SearchMessagesRequest(query=query, channel=channel, sender=agent, task_id=task)
    await listing(call(MessagingServiceStub).SearchMessages, request, "messages", _draw, limit, as_json)


async def say(
    channel: Channel,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="@be-pm wakes that agent. - reads stdin.")],
    kind: Annotated[str, choice(pb.MessageType, "--type")] = "",
    task: Annotated[str, typer.Option(metavar="ID", help="The task that it is about.")] = "",
    reply_to: Annotated[
        int, typer.Option(min=0, max=2**62, metavar="N", help="The message that it answers.", show_default=False)
    ] = 0,
    as_json: Json = False,
) -> None:
    """Post in a channel."""
    request = pb.SendMessageRequest(
        channel=channel,
        content=text_or_stdin(text),
        type=number_of(pb.MessageType, kind),
        task_id=task,
        reply_to=reply_to,
    )
    sent = await call(MessagingServiceStub).SendMessage(request)
    message = sent.message
    told = f" It mentions {', '.join(message.mentions)}." if message.mentions else ""
    report(message, as_json, f"Posted {message.id} in #{message.channel}.{told}")
    if sent.unreachable:
        warn(f"Not told, since they cannot read this channel: {', '.join(sent.unreachable)}. Use `roboco notify`.")
