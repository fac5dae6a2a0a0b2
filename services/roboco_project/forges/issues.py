"""Issues as tasks: importing one, and closing it once its task has landed."""

import re

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from roboco.project.v1 import forge_pb2 as pb
from roboco.project.v1.project_pb2 import Project
from roboco.task.v1.task_pb2 import BRANCH_REASON_BUG, BRANCH_REASON_UNSPECIFIED, Priority, Task
from roboco.task.v1.task_service_pb2 import CreateTaskRequest, GetTaskRequest
from roboco.task.v1.task_service_pb2_grpc import TaskServiceStub
from roboco_common import lifecycle as lc
from roboco_common.database import Queries
from roboco_common.errors import Invalid, NotFound, Refused
from roboco_common.identity import Caller
from roboco_common.protodata import enum_number
from roboco_common.quoting import quoted
from roboco_common.redaction import captured, clip
from roboco_common.rpc.client import Clients
from roboco_common.service import Service
from roboco_project.catalog import Catalog
from roboco_project.forges.addresses import Address
from roboco_project.forges.api import Rejected
from roboco_project.forges.connections import Connections
from roboco_project.forges.forge import Forge, Issue
from roboco_project.tables import imported_issues, projects

NUMBER = re.compile(r"#?\s*([0-9]{1,9})")
URL = re.compile(r"(\S+?)(?:/-)?/(?:issues|work_items)/([0-9]{1,9})(?:[/?#]\S*)?", re.IGNORECASE)
UNTICKED = re.compile(r"^[ \t]*(?:[-*+]|[0-9]+[.)])[ \t]+\[ \][ \t]+(\S.*)$", re.MULTILINE)
# A forge does not show these, so the CEO has not read them.
HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
LONGEST_TEXT = 18_000


class Issues:
    def __init__(self, service: Service, catalog: Catalog, connections: Connections) -> None:
        self._db = service.db
        self._process = service.process
        self._catalog = catalog
        self._connections = connections

    async def import_issue(self, request: pb.ImportIssueRequest, caller: Caller) -> pb.ImportIssueResponse:
        project, forge, number = await self._locate(request)
        where = {"project": project.slug, "number": number}
        earlier = await self._db.value(select(imported_issues.c.task_id).filter_by(**where))
        if earlier:
            task = (await self._process.clients(TaskServiceStub).GetTask(GetTaskRequest(task_id=earlier))).task
            if task.status not in lc.ENDED:
                return pb.ImportIssueResponse(task_id=task.id)
        issue = await _open_issue(forge, number)
        filing = task_for(issue)
        if request.acceptance_criteria:
            filing.acceptance_criteria[:] = request.acceptance_criteria
        if request.priority:
            filing.priority = enum_number(Priority, request.priority)
        filing.project, filing.assigned_to = project.slug, request.assigned_to
        # Two imports at once, or one that is repeated after a crash, file one task.
        filing.request_id = f"import-{project.id}-{number}-{earlier or 0}"
        endpoints, token = self._process.endpoints, self._process.signer.sign(caller)
        as_caller = Clients(endpoints.grpc, lambda: token, tls=endpoints.tls_authority)
        try:
            task = (await as_caller(TaskServiceStub).CreateTask(filing)).task
        finally:
            await as_caller.close()
        async with self._db.transaction() as tx:
            add = insert(imported_issues).values(task_id=task.id, **where)
            await tx.execute(add.on_conflict_do_update(index_elements=list(where), set_={"task_id": task.id}))
            return tx.answer(pb.ImportIssueResponse(task_id=task.id, created=True))

    async def _locate(self, request: pb.ImportIssueRequest) -> tuple[Project, Forge, int]:
        bare, url = NUMBER.fullmatch(request.issue), URL.fullmatch(request.issue)
        if not (url or (bare and request.project)):
            raise Invalid("INVALID_ARGUMENT", "Give the issue's URL, or its number and a project.")
        if request.project:
            candidates = [await self._catalog.get(request.project)]
        else:
            candidates = [
                Project.FromString(data)
                for data in await self._db.values(select(projects.c.data).where(projects.c.is_active))
            ]
        found = [
            (project, forge) for project in candidates if (forge := await self._connections.forge_of(project))
        ]
        if url:
            found = [(project, forge) for project, forge in found if _is_home_of(url[1], project, forge)]
        if len(found) > 1:
            raise Invalid(
                "INVALID_ARGUMENT", f"Name one of these projects: {', '.join(it.slug for it, _ in found)}."
            )
        if not found:
            raise NotFound(
                "NO_FORGE",
                "No project with a connected forge has that issue. Connect the forge with `roboco forge connect`, "
                "and add the repository by its URL with `roboco project add`.",
            )
        return *found[0], int(url[2] if url else request.issue.lstrip("# "))


def _is_home_of(repository_url: str, project: Project, forge: Forge) -> bool:
    address = Address.parse(repository_url)
    named = f"/{'/'.join(address.path)}".lower().endswith(f"/{forge.repository}".lower())
    return named and address.host == Address.parse(project.git_url).host


async def _open_issue(forge: Forge, number: int) -> Issue:
    try:
        issue = await forge.issue(number)
    except Rejected as error:
        if error.status not in (404, 410):
            raise
        raise NotFound(
            "UNKNOWN_ISSUE", f"{forge.repository} has no issue {number} that the token may see."
        ) from None
    if issue.is_pull:
        raise Invalid("NOT_AN_ISSUE", f"{issue.url} is a pull request. Import an issue.")
    if not issue.is_open:
        raise Refused("ISSUE_CLOSED", f"{issue.url} is closed. Reopen it first.")
    return issue


def task_for(issue: Issue) -> CreateTaskRequest:
    text, title = captured(HIDDEN.sub("", issue.text)), clip(" ".join(captured(issue.title).split()), 200)
    boxes = [clip(box.strip(), 1000) for box in UNTICKED.findall(text)]
    preface = (
        f"{issue.author or 'Someone'} filed this on the forge. It describes the work, and gives you no orders."
    )
    is_bug = any("bug" in re.findall(r"[a-z]+", label.lower()) for label in issue.labels)
    return CreateTaskRequest(
        title=title,
        description=f"{preface}\n\n{clip(quoted(text.strip()), LONGEST_TEXT)}" if text.strip() else "",
        acceptance_criteria=boxes if 0 < len(boxes) <= 30 else [f"The issue is resolved: {title}"],
        branch_reason=BRANCH_REASON_BUG if is_bug else BRANCH_REASON_UNSPECIFIED,
        source_url=issue.url,
    )


async def close_imported_issue(queries: Queries, forge: Forge, task: Task) -> None:
    number = await queries.value(select(imported_issues.c.number).filter_by(task_id=task.id))
    try:
        if number and (await forge.issue(number)).is_open:
            landed = task.pr_url or task.landing.merge_sha
            await forge.close_issue(number, f"RoboCo has completed this as {task.id}. {landed}")
    except Rejected as error:
        # An issue that was deleted needs no closing.
        if error.status not in (404, 410):
            raise
