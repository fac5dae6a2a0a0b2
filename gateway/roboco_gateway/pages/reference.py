"""The API's reference, from its OpenAPI document."""

from fastapi import APIRouter, Response

from roboco_gateway.openapi import document
from roboco_gateway.visit import Visiting

router = APIRouter()


@router.get("/reference")
async def reference(visit: Visiting) -> Response:
    return await visit.page("reference.html", document=document())
