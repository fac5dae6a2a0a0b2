from contextlib import AsyncExitStack

import pytest

from roboco.project.v1.project_pb2 import Project
from tests.support.company import eventually
from tests.support.gitea import running_gitea
from tests.support.mock_github import MockGitHub
from tests.support.mock_gitlab import MockGitLab
from tests.support.team import TEST_COMMAND, Team, commit, git


@pytest.fixture(scope="session")
async def gitea(tmp_path_factory):
    """Starts Gitea when it is first awaited, so that tests on the mocks do not wait for it."""
    async with AsyncExitStack() as stack:
        started = []

        async def server():
            if not started:
                started.append(await stack.enter_async_context(running_gitea(tmp_path_factory.mktemp("gitea"))))
            return started[0]

        yield server


@pytest.fixture
async def site(request, gitea, tmp_path):
    """A repository on a forge: GitHub's mock, unless the test is parametrized with another."""
    kind = getattr(request, "param", "github")
    if kind == "gitea":
        yield await (await gitea()).new_site()
    else:
        async with {"github": MockGitHub, "gitlab": MockGitLab}[kind](tmp_path / "forge").serving() as mock:
            yield mock


class ForgeTeam(Team):
    """Its project `sample` is on the site, and `repo` is a person's clone of it."""

    async def add_project(self, slug, site, **fields):
        self.site = site
        await self.ceo.ConnectForge(url=site.url, token=site.token)
        project = Project(slug=slug, git_url=site.git_url, test_command=TEST_COMMAND, **fields)
        await self.ceo.CreateProject(project=project, wait_seconds=60)
        await git(self.folder, "clone", "-q", site.persons_git_url, slug)
        return self.folder / slug

    async def proposed(self, task_id=None, files=None):
        """Walks a task to the CEO, and returns it once its pull request holds its work."""
        task_id = task_id or await self.file()
        await self.walk(task_id, "awaiting_ceo_approval", files)
        task = await self.until(task_id, lambda task: task.pr_number)

        async def published():
            return (await self.site.pull(task.pr_number))["head"] == task.work.head_sha

        await eventually(published)
        return task

    async def pull_reaches(self, number, state):
        async def reached():
            return (await self.site.pull(number))["state"] == state

        await eventually(reached)

    async def person_pushes(self, branch, files):
        await git(self.repo, "fetch", "-q", "--prune")
        await git(self.repo, "checkout", "-q", "--detach", f"origin/{branch}")
        sha = await commit(self.repo, files)
        await git(self.repo, "push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        return sha

    async def on_main(self, *arguments):
        await git(self.repo, "fetch", "-q", "--prune")
        return await git(self.repo, *arguments, "origin/main")

    async def files_on_main(self):
        return set((await self.on_main("ls-tree", "--name-only")).split()) - {"README.md", "app.py"}


@pytest.fixture
async def start_team(site, start_company, tmp_path):
    async def start(project=None, **settings):
        quick = {"forge_poll_seconds": 0.3, "forge_ci_grace_seconds": 0, "max_rework_rounds": 9}
        company = await start_company("task", "project", "journal", "notification", **quick | settings)
        return await ForgeTeam.create(company, tmp_path, site=site, **project or {})

    return start
