"""The home page: all that needs the CEO, and for an empty company the way to a first task."""

from fastapi import APIRouter, Response

from roboco.notification.v1.notification_pb2 import ListInboxRequest
from roboco.project.v1.project_pb2 import ListProjectsRequest
from roboco.task.v1.task_service_pb2 import CountTasksRequest, GetTaskRequest, ListTasksRequest
from roboco_common.lifecycle import COMPLETED
from roboco_gateway.pages.board import count_by_stage
from roboco_gateway.spending import spending_of
from roboco_gateway.visit import Visiting

PAGE_SIZE = 8

router = APIRouter()


@router.get("/")
async def inbox(visit: Visiting) -> Response:
    found, counted, landed, projects = await visit.ask_around(
        visit.from_query(ListInboxRequest, page_size=PAGE_SIZE),
        CountTasksRequest(),
        ListTasksRequest(statuses=[COMPLETED], page_size=5),
        ListProjectsRequest(page_size=1),
    )
    waiting = {item.task_id for item in found.items if item.is_turn and item.task_id}
    replies = await visit.ask_around(*(GetTaskRequest(task_id=task_id) for task_id in waiting))
    tasks = {reply.task.id: reply.task for reply in replies if reply.task.id}
    return await visit.page(
        "inbox.html",
        inbox=found,
        tasks=tasks,
        spending=await spending_of(visit, list(tasks.values())),
        counts=count_by_stage(counted.counts),
        landed=landed.tasks,
        projects=projects.projects,
        is_new=not any(counted.counts.values()) and not visit.outages,
    )


@router.get("/login")
async def login() -> Response:
    """For a browser that is logged in already."""
    return Response(status_code=303, headers={"Location": "/"})
