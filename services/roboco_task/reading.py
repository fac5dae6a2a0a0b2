"""Looking tasks up."""

from sqlalchemy import ColumnElement, Text, bindparam, func, select, true
from sqlalchemy.dialects.postgresql import ARRAY

from roboco.task.v1 import task_pb2 as pb
from roboco.task.v1 import task_service_pb2 as rpc
from roboco_common import lifecycle as lc
from roboco_common.company import BOARD, Role, plain_name, snake_name
from roboco_common.errors import NotFound
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.taskids import NUMBERED, UUID, task_id, task_number
from roboco_task.store import ENGLISH, Store, children_of, found
from roboco_task.tables import history, tasks
from roboco_task.workspaces import LONGEST_WAIT

MOST_COUNTED = 1000
SHORT_WAITS = (pb.WAIT_CHECKS, pb.WAIT_ASSEMBLY, pb.WAIT_LANDING)

_GET = select(tasks.c.whole, tasks.c.auditor_notes).where(tasks.c.number == bindparam("n"))
_NEWEST = (
    select(tasks.c.number, tasks.c.basic)
    .where(tasks.c.number < bindparam("before"))
    .order_by(tasks.c.number.desc())
    .limit(bindparam("most"))
)
LARGEST_INTEGER = 2**31 - 1


class Reading:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._db = store.db

    async def get_task(self, request: rpc.GetTaskRequest, caller: Caller) -> rpc.GetTaskResponse:
        row = await self._db.row(_GET, n=task_number(request.task_id))
        task = found(request.task_id, row.whole if row else None)
        if row and caller.role in (Role.AUDITOR, Role.CEO):
            task.auditor_notes = row.auditor_notes or ""
        children = await children_of(self._db, task.id) if request.with_children and task.is_parent else []
        return rpc.GetTaskResponse(task=task, children=children)

    async def list_tasks(self, request: rpc.ListTasksRequest, caller: Caller) -> rpc.ListTasksResponse:
        page = Page.of(request)
        scope = self._scope(request.team, request.project)
        query = _NEWEST.where(*scope) if scope else _NEWEST
        if request.statuses:
            query = query.where(tasks.c.status.in_([lc.status_label(status) for status in request.statuses]))
        if request.open_only:
            query = query.where(tasks.c.next_actor.is_not(None))
        if request.assigned_to:
            query = query.where(tasks.c.assigned_to == request.assigned_to)
        if request.next_actor:
            query = query.where(tasks.c.next_actor == request.next_actor)
        if request.parent_id:
            query = query.where(tasks.c.parent == task_number(request.parent_id))
        if request.query:
            matches = tasks.c.words.bool_op("@@")(func.websearch_to_tsquery(ENGLISH, request.query))
            named = NUMBERED.fullmatch(request.query)
            query = query.where(matches | (tasks.c.number == int(named[1])) if named else matches)
        found_rows = await self._db.rows(query, before=min(page.before, LARGEST_INTEGER), most=page.limit)
        rows, next_page = page.cut(found_rows, lambda row: row.number, lambda row: len(row.basic))
        response = rpc.ListTasksResponse(next_page_token=next_page)
        for row in rows:
            response.tasks.add().ParseFromString(row.basic)
        return response

    async def count_tasks(self, request: rpc.CountTasksRequest, caller: Caller) -> rpc.CountTasksResponse:
        labels = [lc.status_label(status) for status in (*lc.OPEN, *lc.ENDED)]
        wanted = func.unnest(bindparam("labels", labels, ARRAY(Text))).table_valued("status").render_derived()
        some = (
            select(tasks.c.number)
            .where(tasks.c.status == wanted.c.status, *self._scope(request.team, request.project))
            .order_by(tasks.c.number.desc())
            .limit(MOST_COUNTED)
            .lateral()
        )
        counted = select(wanted.c.status, func.count(some.c.number)).outerjoin_from(wanted, some, true())
        return rpc.CountTasksResponse(
            counts={row[0]: row[1] for row in await self._db.rows(counted.group_by(wanted.c.status))}
        )

    def _scope(self, team: str, project: str) -> list[ColumnElement[bool]]:
        scope = [tasks.c.project == plain_name(project)] if project else []
        if team:
            scope.append(tasks.c.team == (BOARD if snake_name(team) == BOARD else self._store.company.cell(team)))
        return scope

    async def list_task_history(
        self, request: rpc.ListTaskHistoryRequest, caller: Caller
    ) -> rpc.ListTaskHistoryResponse:
        page = Page.of(request)
        found_rows = await self._db.rows(
            select(history)
            .where(
                history.c.task == task_number(request.task_id),
                history.c.version < min(page.before, LARGEST_INTEGER),
            )
            .order_by(history.c.version.desc())
            .limit(page.limit)
        )
        if not found_rows:
            await self._store.get(request.task_id)
        rows, next_page = page.cut(found_rows, lambda row: row.version, lambda row: len(row.entry))
        entries = [pb.HistoryEntry.FromString(row.entry) for row in rows]
        return rpc.ListTaskHistoryResponse(entries=entries, next_page_token=next_page)

    async def resolve_task(self, request: rpc.ResolveTaskRequest, caller: Caller) -> rpc.ResolveTaskResponse:
        is_uuid = UUID.fullmatch(request.uuid)
        number = is_uuid and await self._db.value(select(tasks.c.number).where(tasks.c.uuid == request.uuid))
        if not number:
            raise NotFound(
                "UNKNOWN_TASK", f"No task has the UUID {request.uuid[:40]}. List the tasks to see their ids."
            )
        return rpc.ResolveTaskResponse(task_id=task_id(number))

    async def wait_for_task(self, request: rpc.WaitForTaskRequest, caller: Caller) -> rpc.WaitForTaskResponse:
        def is_settled(task: pb.Task) -> bool:
            needs_person = task.landing.queued and task.landing.detail
            return task.turn.wait not in SHORT_WAITS or bool(needs_person)

        task = await self._store.until(request.task_id, is_settled, min(request.wait_seconds, LONGEST_WAIT))
        return rpc.WaitForTaskResponse(task=task)
