"""The projects that the company has, and the repository behind each."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from sqlalchemy import bindparam, select, update

from roboco.events.v1.project_events_pb2 import ProjectSaved
from roboco.project.v1.project_pb2 import Project
from roboco_common.database import Queries, Transaction
from roboco_common.errors import NotFound, Refused, SetupError, did_you_mean
from roboco_common.redaction import redact
from roboco_common.sandbox import Sandbox
from roboco_common.service import Service
from roboco_common.statements import AnyRow
from roboco_project.fields import has_commands, recipe_of, slug_of
from roboco_project.git.command import SECONDS
from roboco_project.git.mirror import Mirror
from roboco_project.git.remote import Remote
from roboco_project.git.repository import MIRROR, Repository
from roboco_project.jobs import Later
from roboco_project.tables import projects

log = logging.getLogger(__name__)

_BY_SLUG = select(projects).where(projects.c.slug == bindparam("wanted"))


async def _no_credentials(project: Project) -> Mapping[str, str]:
    return {}


class Catalog:
    def __init__(self, service: Service) -> None:
        self._db = service.db
        self._process = service.process
        self._sandbox: Sandbox | None = None
        self._used: dict[str, Repository] = {}
        self._upkeep = service.every("upkeep", 3600, self._keep_up, stall=2 * SECONDS)
        self.root = service.process.home.path / "projects"
        # Variables that log git in to a project's remote, where a forge holds a token for it.
        self.credentials: Callable[[Project], Awaitable[Mapping[str, str]]] = _no_credentials

    def folder_of(self, slug: str) -> Path:
        return self.root / slug

    def mirror_of(self, slug: str) -> Mirror:
        return Mirror(self.folder_of(slug) / MIRROR)

    def project_of(self, row: AnyRow) -> Project:
        project = Project.FromString(row.data)
        project.workspace_path, project.head_commit = str(self.folder_of(row.slug)), row.head_commit
        if row.last_synced_at:
            project.last_synced_at.FromDatetime(row.last_synced_at)
        return project

    async def get(self, slug: str, tx: Transaction | None = None) -> Project:
        """Within a transaction, the project stays locked until it ends."""
        queries: Queries = tx or self._db
        if row := await queries.row(_BY_SLUG.with_for_update() if tx else _BY_SLUG, wanted=slug_of(slug)):
            return self.project_of(row)
        hint = did_you_mean(slug, await queries.values(select(projects.c.slug).limit(1000)))
        raise NotFound("UNKNOWN_PROJECT", f"There is no project {slug[:60]!r}. {hint}")

    async def settled(self, slug: str) -> Project:
        """For a job that needs the project's commands, which a new project may be about to adopt."""
        project = await self.get(slug)
        if project.trial.running and not has_commands(project):
            raise Later(0.25)
        return project

    async def put(self, tx: Transaction, project: Project) -> None:
        project.update_time.FromDatetime(tx.now)
        row = update(projects).where(projects.c.slug == project.slug)
        await tx.execute(row.values(data=project.SerializeToString(), is_active=project.is_active))
        # Commands are stored as typed, since they must run. The bus and the audit trail get no secret of theirs.
        saved = ProjectSaved(project=project)
        for field, command in project.ListFields():
            if field.name.endswith("_command"):
                setattr(saved.project, field.name, redact(command))
        tx.emit(saved, key=project.slug)

    async def repository(self, project: Project) -> Repository:
        remote = Remote(project.git_url, await self.credentials(project))
        recipe = recipe_of(project, self._process.settings)
        return Repository(
            self.folder_of(project.slug), remote, project.default_branch, recipe, await self._confine()
        )

    async def sync(self, repository: Repository) -> str | None:
        tip = await repository.sync()
        await self._note_tip(repository, tip)
        return tip

    async def pushed(self, repository: Repository, commit: str, before: str) -> None:
        """Saves a fetch. If one has just brought something newer, that stays."""
        if await repository.mirror.move_branch(repository.default_branch, commit, expected=before):
            await self._note_tip(repository, commit)

    async def _note_tip(self, repository: Repository, tip: str | None) -> None:
        synced = update(projects).where(projects.c.slug == repository.folder.name)
        await self._db.execute(synced.values(head_commit=tip or "", last_synced_at=self._process.clock.now()))

    def used(self, repository: Repository) -> None:
        """Has the repository tidied and its spare replaced, off the path that someone waits on."""
        self._used[repository.folder.name] = repository
        self._upkeep.wake()

    async def _keep_up(self) -> None:
        while self._used:
            slug, repository = self._used.popitem()
            try:
                await repository.restock()
                await repository.sweep()
                await repository.mirror.tidy()
            except (Refused, OSError) as error:
                log.warning("The folder of %s could not be tidied: %s", slug, error)

    async def _confine(self) -> Sandbox:
        if self._sandbox is None:
            process = self._process
            try:
                bwrap = None if process.settings.sandbox == "none" else await process.program("bwrap")
                sandbox = Sandbox(bwrap, process.home)
                await sandbox.check()
            except SetupError as error:
                raise Refused("NO_SANDBOX", str(error)) from None
            self._sandbox = sandbox
        return self._sandbox
