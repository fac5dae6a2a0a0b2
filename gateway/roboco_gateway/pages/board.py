"""Tasks by stage, and the forms that file new ones."""

from collections.abc import Mapping

from fastapi import APIRouter, Response

from roboco.project.v1.project_pb2 import ListProjectsRequest
from roboco.task.v1.task_service_pb2 import CountTasksRequest, ListTasksRequest
from roboco_common.errors import Invalid, did_you_mean
from roboco_common.lifecycle import status_label
from roboco_common.paging import LARGEST_SIZE
from roboco_common.taskids import NUMBERED, task_id, task_number
from roboco_gateway.stages import STAGES
from roboco_gateway.visit import Visiting

CARDS = 12
# The task service counts no further.
MOST_COUNTED = 1000
PROJECTS = ListProjectsRequest(page_size=LARGEST_SIZE)

router = APIRouter()


def count_by_stage(by_status: Mapping[str, int]) -> dict[str, str]:
    counts = {key: [by_status.get(status_label(s), 0) for s in stage.statuses] for key, stage in STAGES.items()}
    return {key: f"{sum(each):,}{'+' * (max(each) >= MOST_COUNTED)}" for key, each in counts.items()}


@router.get("/board")
async def board(visit: Visiting) -> Response:
    """With `stage`, all of one stage as a list."""
    query, chosen = visit.query.get("query", ""), visit.query.get("stage")
    if NUMBERED.fullmatch(query) and not query.isdigit():
        return Response(status_code=303, headers={"Location": f"/tasks/{task_id(task_number(query))}"})
    if chosen and chosen not in STAGES:
        raise Invalid("INVALID_ARGUMENT", f"{chosen[:60]!r} is no stage. {did_you_mean(chosen, STAGES)}")
    shown = [chosen] if chosen else [key for key in STAGES if key != "cancelled"]
    requests = [visit.from_query(ListTasksRequest, page_size=0 if chosen else CARDS) for _ in shown]
    for key, request in zip(shown, requests, strict=True):
        request.statuses[:] = STAGES[key].statuses
    projects, counted, *lists = await visit.ask_around(PROJECTS, visit.from_query(CountTasksRequest), *requests)
    columns = dict(zip(shown, lists, strict=True))
    counts = count_by_stage(counted.counts)
    if visit.query.keys() & {"query", "assigned_to"}:
        counts = {key: f"{len(found.tasks)}{'+' * bool(found.next_page_token)}" for key, found in columns.items()}
    return await visit.page("board.html", columns=columns, counts=counts, projects=projects.projects)


@router.get("/new/task")
async def new_task(visit: Visiting) -> Response:
    [projects] = await visit.ask_around(PROJECTS)
    return await visit.page("new_task.html", projects=projects.projects)


@router.get("/new/initiative")
async def new_initiative(visit: Visiting) -> Response:
    [projects] = await visit.ask_around(PROJECTS)
    return await visit.page("new_initiative.html", projects=projects.projects)
