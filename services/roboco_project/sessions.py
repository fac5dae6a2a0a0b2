"""Work sessions: which author had a task's branch, and what came of it."""

from collections.abc import Callable
from uuid import uuid4

from sqlalchemy import bindparam, insert, select, update

from roboco.project.v1 import project_pb2 as pb
from roboco.project.v1.project_pb2 import WORK_SESSION_STATUS_ABANDONED, WORK_SESSION_STATUS_ACTIVE, WorkSession
from roboco_common.database import Database, Queries, Transaction
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_project.fields import slug_of
from roboco_project.git.branches import branch_of
from roboco_project.tables import work_sessions as table

_LATEST = select(table).where(table.c.task_id == bindparam("task")).order_by(table.c.position.desc()).limit(1)


async def latest_session(queries: Queries, task_id: str) -> WorkSession | None:
    row = await queries.row(_LATEST, task=task_id)
    return WorkSession.FromString(row.data) if row else None


async def edit_session(tx: Transaction, task_id: str, edit: Callable[[WorkSession], object]) -> None:
    """Changes the task's newest session, if it has one."""
    if row := await tx.row(_LATEST.with_for_update(), task=task_id):
        session = WorkSession.FromString(row.data)
        edit(session)
        values = {"data": session.SerializeToString(), "active": session.status == WORK_SESSION_STATUS_ACTIVE}
        await tx.execute(update(table).where(table.c.position == row.position).values(values))


async def end_session(tx: Transaction, task_id: str, status: pb.WorkSessionStatus.ValueType) -> None:
    def end(session: WorkSession) -> None:
        if session.status == WORK_SESSION_STATUS_ACTIVE:
            session.status = status

    await edit_session(tx, task_id, end)


async def begin_session(tx: Transaction, project: str, task_id: str, agent: str, target: str) -> str:
    """The id of this author's session. Another author's is abandoned."""
    latest = await latest_session(tx, task_id)
    if latest and latest.agent == agent:
        return latest.id
    await end_session(tx, task_id, WORK_SESSION_STATUS_ABANDONED)
    session = WorkSession(
        id=str(uuid4()),
        project=project,
        task_id=task_id,
        agent=agent,
        status=WORK_SESSION_STATUS_ACTIVE,
        branch_name=branch_of(task_id),
        base_branch=target,
        target_branch=target,
    )
    session.create_time.FromDatetime(tx.now)
    await tx.execute(
        insert(table), project=project, task_id=task_id, active=True, data=session.SerializeToString()
    )
    return session.id


class Sessions:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def list_work_sessions(
        self, request: pb.ListWorkSessionsRequest, caller: Caller
    ) -> pb.ListWorkSessionsResponse:
        page = Page.of(request)
        wanted = {"project": slug_of(request.project), "task_id": request.task_id}
        query = select(table).filter_by(**{name: value for name, value in wanted.items() if value})
        query = query.where(table.c.position < page.before).order_by(table.c.position.desc()).limit(page.limit)
        rows, token = page.cut(await self._db.rows(query), lambda row: row.position, lambda row: len(row.data))
        return pb.ListWorkSessionsResponse(
            work_sessions=[WorkSession.FromString(row.data) for row in rows], next_page_token=token
        )
