"""The auditor's flags and reports, and the trail."""

from fastapi import APIRouter, Response

from roboco.audit.v1 import audit_service_pb2 as pb
from roboco_gateway.visit import Visiting

PAGE_SIZE = 15

router = APIRouter(prefix="/audit")


@router.get("")
async def flags(visit: Visiting) -> Response:
    [found] = await visit.ask_around(visit.from_query(pb.ListFlagsRequest, page_size=PAGE_SIZE))
    return await visit.page("audit/flags.html", found=found)


@router.get("/reports")
async def reports(visit: Visiting) -> Response:
    found, drawn = await visit.ask_around(
        visit.from_query(pb.ListAuditsRequest, page_size=PAGE_SIZE), pb.ListSpotChecksRequest(page_size=PAGE_SIZE)
    )
    return await visit.page("audit/reports.html", found=found, spot_checks=drawn.spot_checks)


@router.get("/trail")
async def trail(visit: Visiting) -> Response:
    [found] = await visit.ask_around(visit.from_query(pb.SearchTrailRequest))
    return await visit.page("audit/trail.html", found=found)
