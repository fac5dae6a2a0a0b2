"""The repositories that the company works on."""

from fastapi import APIRouter, Response

from roboco.project.v1.forge_pb2 import ListForgesRequest
from roboco.project.v1.project_pb2 import GetProjectRequest, ListProjectsRequest, Project
from roboco_gateway.visit import Visiting

router = APIRouter()


@router.get("/projects")
async def projects(visit: Visiting) -> Response:
    found, connected = await visit.ask_around(
        visit.from_query(ListProjectsRequest, include_inactive=True), ListForgesRequest()
    )
    return await visit.page("projects.html", found=found, forges=connected.forges)


@router.get("/new/project")
async def new_project(visit: Visiting) -> Response:
    return await visit.page("project.html", project=Project())


@router.get("/projects/{slug}")
async def project(visit: Visiting, slug: str) -> Response:
    found = await visit.ask(GetProjectRequest(slug=slug))
    return await visit.page("project.html", project=found.project)
