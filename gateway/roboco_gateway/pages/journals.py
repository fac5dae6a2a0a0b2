"""The agents' journals."""

from fastapi import APIRouter, Response

from roboco.journal.v1.journal_pb2 import ListEntriesRequest, SearchEntriesRequest
from roboco_gateway.visit import Visiting

PAGE_SIZE = 25

router = APIRouter()


@router.get("/journals")
async def journals(visit: Visiting) -> Response:
    kind = SearchEntriesRequest if "query" in visit.query else ListEntriesRequest
    [found] = await visit.ask_around(visit.from_query(kind, page_size=PAGE_SIZE))
    return await visit.page("journals.html", found=found)
