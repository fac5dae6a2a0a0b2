"""Channels: reading, searching, posting, and one message with its thread."""

from fastapi import APIRouter, Response

from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_gateway.visit import Visiting

PAGE_SIZE = 40

router = APIRouter()


@router.get("/channels")
@router.get("/channels/{slug}")
async def channel(visit: Visiting) -> Response:
    """Without a slug, every channel together."""
    slug = visit.request.path_params.get("slug", "")
    kind = pb.SearchMessagesRequest if "query" in visit.query else pb.ListMessagesRequest
    found, listed = await visit.ask_around(
        visit.from_query(kind, channel=slug, page_size=PAGE_SIZE), pb.ListChannelsRequest()
    )
    shown = next((each for each in listed.channels if each.slug == slug.lower()), None)
    return await visit.page("channels.html", channels=listed.channels, channel=shown, found=found)


@router.get("/channels/{slug}/{number}")
async def thread(visit: Visiting, number: str) -> Response:
    found = await visit.ask(visit.from_query(pb.GetMessageRequest, id=number))
    [replies] = await visit.ask_around(visit.from_query(pb.ListMessagesRequest, reply_to=number))
    return await visit.page("thread.html", message=found.message, edits=found.edits, replies=replies)
