"""Filing tasks and initiatives, and taking them out of the backlog."""

from collections.abc import Iterable
from functools import partial
from uuid import uuid4

from roboco.project.v1.project_pb2 import Project
from roboco.task.v1 import task_pb2 as pb
from roboco.task.v1 import task_service_pb2 as rpc
from roboco_common import lifecycle as lc
from roboco_common.company import BOARD, CEO, PM_ROLES, Agent, Role
from roboco_common.database import Transaction
from roboco_common.errors import Denied, Invalid, Refused
from roboco_common.identity import Caller
from roboco_common.lookups import SharedLookup
from roboco_common.protodata import timestamp
from roboco_common.redaction import clip
from roboco_task import dependencies, gates, placement, turns
from roboco_task.change import Change
from roboco_task.store import Store, children_of, next_task_id

TAKES_CHILDREN = (lc.PENDING, lc.CLAIMED, lc.IN_PROGRESS, lc.NEEDS_REVISION)
# What these roles file waits in the backlog, for a PM to take up.
PROPOSERS = (Role.PRODUCT_OWNER, Role.HEAD_MARKETING)


def one_line(text: str) -> str:
    return " ".join(text.split())


def numbered(texts: Iterable[str]) -> list[pb.Criterion]:
    return [pb.Criterion(id=number, text=text) for number, text in enumerate(dict.fromkeys(texts), 1)]


class Filing:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._company = store.company
        self._clients = store.process.clients
        self._find_project = SharedLookup(partial(placement.find_project, self._clients))

    async def create_task(self, request: rpc.CreateTaskRequest, caller: Caller) -> rpc.CreateTaskResponse:
        task = pb.Task(
            title=one_line(request.title),
            description=request.description,
            acceptance_criteria=numbered(request.acceptance_criteria),
            status=lc.BACKLOG if request.backlog or caller.role in PROPOSERS else lc.PENDING,
            priority=request.priority,
            task_type=request.task_type,
            branch_reason=request.branch_reason,
            estimated_complexity=request.estimated_complexity,
            deadline=request.deadline if request.HasField("deadline") else None,
            major=request.major,
            parent_id=request.parent_id,
            source_url=request.source_url,
        )
        assignee = self._company.member(request.assigned_to) if request.assigned_to else None
        team = self._company.cell(request.team) if request.team else "" if assignee else caller.cell or ""
        slug = request.project or ((await self._store.get(task.parent_id)).project if task.parent_id else "")
        spans_projects = not slug and assignee is not None and assignee.role == Role.MAIN_PM
        project = await self._project_or_epic(slug) if spans_projects else await self._find_project(slug)
        placement.place(task, project, team, assignee, self._company)
        placement.refuse_other_cell(task, caller)

        async with self._store.db.transaction(optimistic=not (task.parent_id or request.depends_on)) as tx:
            if request.depends_on:
                await dependencies.lock_graph(tx)
            if not task.parent_id:
                await dependencies.add_dependencies(tx, task, request.depends_on)
                return tx.answer(rpc.CreateTaskResponse(task=await self._file(tx, task, caller)))
            async with self._store.locked(tx, task.parent_id, caller) as parent:
                self._require_children(parent)
                for sibling in await children_of(tx, task.parent_id):
                    if sibling.status not in lc.ENDED and _sameness(sibling) == _sameness(task):
                        return tx.answer(rpc.CreateTaskResponse(task=sibling, already_filed=True))
                self._inherit(task, parent.task)
                placement.refuse_barren_parent(task, parent.settings)
                await dependencies.add_dependencies(tx, task, [*turns.unmet(parent.task), *request.depends_on])
                await self._file(tx, task, caller)
                parent.task.is_parent = True
                parent.task.assigned_to = parent.task.assigned_to or parent.task.owner
                parent.task.child_counts.open += 1
                parent.record("child_created", f"{task.id}: {task.title}")
                return tx.answer(rpc.CreateTaskResponse(task=task))

    async def create_initiative(
        self, request: rpc.CreateInitiativeRequest, caller: Caller
    ) -> rpc.CreateInitiativeResponse:
        projects = {(p := await self._find_project(slug)).slug: p for slug in request.projects}
        projects = projects or {
            project.slug: project for project in await placement.active_projects(self._clients)
        }
        if not projects:
            raise Invalid("PROJECT_REQUIRED", "An initiative needs a project. Add one with `roboco project add`.")
        first = next(iter(projects.values()))
        default = self._company.first(Role.MAIN_PM) or self._company.first(Role.CELL_PM, first.assigned_cell)
        planner = self._company.member(request.planner or default or "")
        if planner.role not in (Role.PRODUCT_OWNER, *PM_ROLES):
            raise Invalid("NOT_ELIGIBLE", f"{planner.slug} is a {planner.role}. Choose the Product Owner or a PM.")
        task = pb.Task(
            title=clip(one_line(request.text), 120),
            description=request.text,
            status=lc.BACKLOG,
            priority=request.priority,
            team=planner.team,
            owner=planner.slug,
            is_parent=True,
            projects=projects,
            project=first.slug if len(projects) == 1 else "",
            project_cell=first.assigned_cell if len(projects) == 1 else "",
        )
        async with self._store.db.transaction() as tx:
            return tx.answer(rpc.CreateInitiativeResponse(task=await self._file(tx, task, caller)))

    async def activate_task(self, request: rpc.ActivateTaskRequest, caller: Caller) -> rpc.ActivateTaskResponse:
        before = await self._store.get(request.task_id)
        gates.require("activate", before, caller, self._company)
        team = self._company.cell(request.team) if request.team else ""
        assignee = None if team else self._assignee_on_activation(before)
        slug = before.project if before.parent_id else request.project or before.project
        stays_epic = not slug and assignee is not None and assignee.role == Role.MAIN_PM
        project = None if stays_epic else await self._find_project(slug)

        async with self._store.changing(request.task_id, caller, "activate") as (tx, change):
            task = change.task
            if request.acceptance_criteria:
                task.ClearField("acceptance_criteria")
                task.acceptance_criteria.extend(numbered(request.acceptance_criteria))
            if not task.acceptance_criteria:
                raise Invalid("NO_CRITERIA", "No task leaves the backlog without them.", ["acceptance_criteria"])
            task.title = one_line(request.title) or task.title
            task.description = request.description or task.description
            change.words_changed = True
            cell = "" if assignee or task.team == BOARD else task.team
            placement.place(task, project, team or cell, assignee, self._company)
            placement.refuse_other_cell(task, caller)
            change.move("activate", lc.PENDING)
            return tx.answer(rpc.ActivateTaskResponse(task=task))

    def _assignee_on_activation(self, task: pb.Task) -> Agent | None:
        if task.assigned_to or not task.is_parent:
            return self._company.agents.get(task.assigned_to)
        owner = self._company.agents.get(task.owner)
        if owner and owner.role in PM_ROLES:
            return owner
        pm = self._company.first(Role.MAIN_PM) or self._company.first(Role.CELL_PM, task.project_cell or None)
        return self._company.agents.get(pm or "")

    async def _project_or_epic(self, slug: str) -> Project | None:
        projects = await placement.active_projects(self._clients)
        return None if len(projects) > 1 else await self._find_project(slug)

    def _require_children(self, change: Change) -> None:
        parent, settings = change.task, change.settings
        if gates.parties_of(parent, change.caller, self._company).isdisjoint((lc.Party.PM, lc.Party.CEO)):
            raise Denied(
                "NOT_YOUR_TASK", f"Only {parent.owner} and the CEO give {parent.id} children. Ask one of them."
            )
        if not parent.is_parent and (parent.assigned_to or lc.CLAIMED in parent.bookkeeping.stages_reached):
            raise Refused(
                "WRONG_KIND",
                f"{parent.id} is a developer's task. File this one without a parent, or under a task assigned to a PM.",
            )
        if parent.status not in TAKES_CHILDREN:
            status = lc.status_label(parent.status)
            raise Refused(
                "WRONG_STATUS", f"{parent.id} is {status}, and takes no child now. {parent.turn.description}"
            )
        if parent.depth >= settings.max_task_depth:
            raise Refused(
                "TOO_DEEP", f"Children go {settings.max_task_depth} levels deep. Add it to a higher task."
            )
        if parent.child_counts.open + turns.ended_children(parent) >= settings.max_children:
            raise Refused(
                "TOO_MANY_CHILDREN", f"A task has at most {settings.max_children} children. Make them larger."
            )

    @staticmethod
    def _inherit(task: pb.Task, parent: pb.Task) -> None:
        task.depth = parent.depth + 1
        task.original_request = parent.original_request
        task.priority = task.priority or parent.priority
        if task.project and task.project == parent.project:
            task.lineage[:] = [*parent.lineage, parent.id]

    async def _file(self, tx: Transaction, task: pb.Task, caller: Caller) -> pb.Task:
        task.MergeFrom(
            pb.Task(
                id=await next_task_id(tx),
                uuid=str(uuid4()),
                created_by=caller.slug,
                create_time=timestamp(tx.now),
                priority=task.priority or pb.PRIORITY_P2,
                task_type=task.task_type or pb.TASK_TYPE_CODE,
                branch_reason=task.branch_reason or pb.BRANCH_REASON_FEATURE,
                estimated_complexity=task.estimated_complexity or pb.COMPLEXITY_MEDIUM,
            )
        )
        if not task.parent_id and (task.is_parent or caller.slug == CEO):
            task.original_request = task.description or task.title
        change = self._store.change(tx, task, caller)
        change.created()
        await self._store.save(tx, change)
        return task


def _sameness(task: pb.Task) -> tuple[str, str, str]:
    return task.title.casefold(), task.project, task.team
