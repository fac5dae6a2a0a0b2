"""Adding, editing and listing projects, and the trial of a project's commands."""

import re
import shlex
from uuid import uuid4

from sqlalchemy import insert, select

from roboco.project.v1 import project_pb2 as pb
from roboco.project.v1.project_pb2 import Project, Trial
from roboco.project.v1.work_pb2 import CHECK_OUTCOME_UNKNOWN, CheckReport
from roboco_common.connections import Conflict
from roboco_common.database import Transaction
from roboco_common.errors import AlreadyExists, Invalid, Refused, did_you_mean
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.service import Service
from roboco_project import fields
from roboco_project.catalog import Catalog
from roboco_project.checks import Checks
from roboco_project.git.command import require_recent_git
from roboco_project.git.proposals import Proposal, propose
from roboco_project.git.remote import Remote, Unreachable
from roboco_project.jobs import Job, Jobs, Order
from roboco_project.tables import projects

WRONG_ADDRESS = re.compile(r"not found|does not appear|not valid|Authentication|Username|denied|error: 40", re.I)
WHERE = ("git_url", "default_branch")
WHAT_RUNS = (*WHERE, "copy_files", *(f"{name}_command" for name in fields.COMMANDS))


class Projects:
    def __init__(self, service: Service, catalog: Catalog, jobs: Jobs, checks: Checks) -> None:
        self._db = service.db
        self._company = service.process.company
        self._catalog = catalog
        self._jobs = jobs
        self._checks = checks
        jobs.handle("trial", self._try_out, self._give_up)

    async def create_project(self, request: pb.CreateProjectRequest, caller: Caller) -> pb.CreateProjectResponse:
        if not request.project.git_url.strip():
            raise Invalid("INVALID_ARGUMENT", "Give the repository's path or URL as git_url.")
        project = Project(id=str(uuid4()), slug=request.project.slug, created_by=caller.slug)
        project = fields.overwritten(project, request.project, fields.WRITABLE)
        project.is_active = True
        fields.clean(project, self._company)
        await self._look_at_remote(project)
        project.workspace_path = str(self._catalog.folder_of(project.slug))
        async with self._db.transaction() as tx:
            project.create_time.FromDatetime(tx.now)
            try:
                await tx.execute(insert(projects), slug=project.slug, is_active=True, data=b"")
            except Conflict:
                guidance = f"There already is a project {project.slug}. Edit it, or give this one another slug."
                raise AlreadyExists("PROJECT_EXISTS", guidance) from None
            await self._start_trial(tx, project, adopt=not fields.has_commands(project))
            await self._catalog.put(tx, project)
            tx.answer(pb.CreateProjectResponse(project=project))
        return pb.CreateProjectResponse(project=await self._tried(project.slug, request.wait_seconds))

    async def update_project(self, request: pb.UpdateProjectRequest, caller: Caller) -> pb.UpdateProjectResponse:
        given = {field.name for field, _ in request.project.ListFields()} & fields.WRITABLE

        def edited(before: Project) -> Project:
            after = fields.overwritten(before, request.project, request.update_mask.paths or given)
            fields.clean(after, self._company)
            return after

        old = await self._catalog.get(request.project.slug)
        draft = edited(old)
        if _differ(old, draft, WHERE):
            await self._look_at_remote(draft)
        async with self._db.transaction() as tx:
            old = await self._catalog.get(draft.slug, tx)
            project = edited(old)
            project.default_branch = project.default_branch or draft.default_branch
            if _differ(old, project, WHAT_RUNS):
                await self._start_trial(tx, project, adopt=False)
            await self._catalog.put(tx, project)
            tx.answer(pb.UpdateProjectResponse(project=project))
        return pb.UpdateProjectResponse(project=await self._tried(project.slug, request.wait_seconds))

    async def get_project(self, request: pb.GetProjectRequest, caller: Caller) -> pb.GetProjectResponse:
        return pb.GetProjectResponse(project=await self._tried(request.slug, request.wait_seconds))

    async def list_projects(self, request: pb.ListProjectsRequest, caller: Caller) -> pb.ListProjectsResponse:
        page = Page.of(request)
        query = select(projects).where(projects.c.position > page.after).order_by(projects.c.position)
        if not request.include_inactive:
            query = query.where(projects.c.is_active)
        found = await self._db.rows(query.limit(page.limit))
        rows, token = page.cut(found, lambda row: row.position, lambda row: len(row.data))
        return pb.ListProjectsResponse(projects=map(self._catalog.project_of, rows), next_page_token=token)

    async def _tried(self, slug: str, seconds: float) -> Project:
        return await self._jobs.until(lambda: self._catalog.get(slug), lambda it: not it.trial.running, seconds)

    async def _look_at_remote(self, project: Project) -> None:
        """Makes sure that git can read the repository, and settles its default branch."""
        await require_recent_git()
        remote = Remote(project.git_url, await self._catalog.credentials(project))
        try:
            default, tips = await remote.branches()
        except Unreachable as error:
            if remote.folder:
                guidance = (
                    f"{remote.url} is not the top of a git repository. "
                    "Give the folder that holds .git, or run `git init` if the project is new."
                )
                raise Invalid("NOT_A_REPOSITORY", guidance, error.guidance.splitlines()[:1]) from None
            if WRONG_ADDRESS.search(error.guidance):
                raise Invalid("NOT_A_REPOSITORY", f"{error.guidance}\nCheck the URL and your login.") from None
            raise
        wanted = project.default_branch or default or ("" if tips else "main")
        if tips and wanted not in tips:
            trouble = f"has no branch {wanted}" if wanted else "does not say which branch is its default"
            raise Invalid("BAD_BRANCH", f"{remote.url} {trouble}. {did_you_mean(wanted, tips)}")
        project.default_branch = wanted
        fields.clean(project, self._company)

    async def _start_trial(self, tx: Transaction, project: Project, *, adopt: bool) -> None:
        project.trial.CopyFrom(Trial(running=True))
        # The request names the project only if it is to adopt what is proposed.
        request = Project(slug=project.slug if adopt else "")
        await self._jobs.add(tx, Order("trial", uuid4().hex, project.slug, "trial", request))

    async def _try_out(self, job: Job) -> None:
        tried = await self._catalog.get(job.project)
        found = Project()
        await self._run_trial(tried, found, adopt=bool(job.request) and not fields.has_commands(tried))
        async with self._jobs.finishing(job) as tx:
            project = await self._catalog.get(job.project, tx)
            # An edit since then has queued a trial of its own.
            if not _differ(project, tried, WHAT_RUNS):
                project.ClearField("trial")
                project.MergeFrom(found)
                project.trial.SetInParent()
                await self._catalog.put(tx, project)

    async def _give_up(self, tx: Transaction, job: Job, refusal: Refused) -> None:
        project = await self._catalog.get(job.project, tx)
        project.trial.CopyFrom(Trial(report=CheckReport(outcome=CHECK_OUTCOME_UNKNOWN, summary=refusal.guidance)))
        await self._catalog.put(tx, project)

    async def _run_trial(self, project: Project, found: Project, *, adopt: bool) -> None:
        """Writes the trial, and the fields that the project is to gain, into `found`."""
        repository = await self._catalog.repository(project)
        tip = await self._catalog.sync(repository)
        self._catalog.used(repository)
        if tip is None:
            found.trial.remarks.append("The repository has no commit yet, so no command was run.")
            return
        proposal = await propose(repository.mirror, tip)
        found.tech_stack = "" if project.tech_stack else proposal.tech_stack
        found.trial.proposed_commands.update(proposal.commands)
        if adopt and proposal.commands:
            names = [f"{name}_command" for name in proposal.commands]
            proposed = Project(**dict(zip(names, proposal.commands.values(), strict=True)))  # type: ignore[arg-type]
            repository = await self._catalog.repository(fields.overwritten(project, proposed, names))
        report = await self._checks.run(repository, tip)
        found.trial.report.CopyFrom(report)
        for check in report.checks:
            if adopt and check.exit_code == 0:
                setattr(found, f"{check.name}_command", check.command)
                found.trial.remarks.append(f"The {check.name} command is now `{check.command}`.")
            elif adopt:
                found.trial.remarks.append(
                    f"The proposed {check.name} command `{check.command}` fails, so it is not used."
                )
            elif check.exit_code:
                found.trial.remarks.append(
                    f"The {check.name} command already fails on {project.default_branch}, with exit code "
                    f"{check.exit_code}. A task lands only once it passes: fix the command, or file a task for it."
                )
        if any(check.exit_code for check in report.checks) and not adopt and (edit := _edit_to(proposal, project)):
            found.trial.remarks.append(f"To try the commands that RoboCo proposes for this repository: {edit}")
        if not (project.test_command or found.test_command):
            found.trial.remarks.append("The project has no test command, and each receipt will say so.")


def _edit_to(proposal: Proposal, project: Project) -> str:
    """The command line that gives a project the proposed commands. Empty if it has them."""
    options = [
        f"--{name}-command {shlex.quote(command)}"
        for name, command in proposal.commands.items()
        if command != getattr(project, f"{name}_command")
    ]
    return f"roboco project edit {project.slug} {' '.join(options)}" if options else ""


def _differ(one: Project, other: Project, names: tuple[str, ...]) -> bool:
    return any(getattr(one, name) != getattr(other, name) for name in names)
