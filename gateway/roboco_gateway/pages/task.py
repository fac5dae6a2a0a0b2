"""One task, in tabs."""

import asyncio
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from roboco.journal.v1.journal_pb2 import ListEntriesRequest
from roboco.messaging.v1.messaging_pb2 import ListMessagesRequest
from roboco.orchestrator.v1.orchestrator_pb2 import ListRunsRequest
from roboco.project.v1.evidence_pb2 import GetDiffRequest, GetReceiptRequest, ListSavedWorkRequest
from roboco.task.v1.task_pb2 import Task
from roboco.task.v1.task_service_pb2 import GetTaskRequest, ListTaskHistoryRequest
from roboco_gateway import diffs
from roboco_gateway.graph import Graph, lay_out
from roboco_gateway.spending import spending_of
from roboco_gateway.visit import Visit, Visiting

# Files past this many lines of a diff are sent when they are opened.
LINES_AT_ONCE = 600

router = APIRouter(prefix="/tasks/{name}")


async def _tab(visit: Visit, task: Task, tab: str, **context: Any) -> Response:
    spending, [latest] = await asyncio.gather(
        spending_of(visit, [task]), visit.ask_around(ListRunsRequest(task_id=task.id, page_size=1))
    )
    frame = {"task": task, "spent": spending.get(task.id), "latest_run": next(iter(latest.runs), None), "tab": tab}
    return await visit.page(f"task/{tab}.html", **frame, **context)


async def _task(visit: Visit, name: str) -> Task:
    task: Task = (await visit.ask(GetTaskRequest(task_id=name))).task
    return task


@router.get("")
async def overview(visit: Visiting, name: str) -> Response:
    found = await visit.ask(GetTaskRequest(task_id=name, with_children=True))
    [history] = await visit.ask_around(visit.from_query(ListTaskHistoryRequest, task_id=name))
    graph = await _graph(visit, found.task, found.children)
    return await _tab(visit, found.task, "overview", children=found.children, history=history, graph=graph)


async def _graph(visit: Visit, task: Task, children: list[Task]) -> Graph | None:
    """Of a parent's children, or else of the task and what it depends on."""
    names = [child.id for child in children] or [dependency.task_id for dependency in task.dependencies]
    others = [reply.task for reply in await visit.ask_around(*(GetTaskRequest(task_id=name) for name in names))]
    return lay_out(others if children else [*others, task])


@router.get("/changes")
async def changes(visit: Visiting, name: str) -> Response:
    return await _tab(visit, await _task(visit, name), "changes")


@router.get("/patch")
async def patch(visit: Visiting, name: str) -> Response:
    """The highlighted diff, for another page to fill in. With `file`, that file's lines alone."""
    diff = await visit.ask(GetDiffRequest(task_id=name))

    def html() -> str:
        return visit.html("task/patch.html", diff=diff, files=diffs.parse(diff.patch), budget=LINES_AT_ONCE)

    return HTMLResponse(await asyncio.to_thread(html))


@router.get("/receipt")
async def receipt(visit: Visiting, name: str) -> Response:
    task = await _task(visit, name)
    replies = await visit.ask_around(GetReceiptRequest(task_id=name)) if task.work.head_sha else []
    return await _tab(visit, task, "receipt", receipt=replies[0].receipt if replies else None)


@router.get("/journal")
async def journal(visit: Visiting, name: str) -> Response:
    task = await _task(visit, name)
    entries, messages = await visit.ask_around(
        ListEntriesRequest(task_id=name, page_size=20), ListMessagesRequest(task_id=name, page_size=20)
    )
    return await _tab(visit, task, "journal", entries=entries, messages=messages)


@router.get("/runs")
async def runs(visit: Visiting, name: str) -> Response:
    task = await _task(visit, name)
    listed, saved = await visit.ask_around(
        visit.from_query(ListRunsRequest, task_id=name), ListSavedWorkRequest(task_id=name, page_size=10)
    )
    return await _tab(visit, task, "runs", runs=listed, saved=saved.saved_work)
