"""People who work as agents on a small real repository, and walk tasks through the lifecycle over gRPC."""

import asyncio
import os
from pathlib import Path

from roboco.project.v1.project_pb2 import Project
from roboco_bootstrap.company import load_company
from roboco_common.lifecycle import status_label
from tests.support.company import PATIENCE, eventually

# Fails while a file called `broken` is in the tree.
TEST_COMMAND = "test ! -e broken || { echo 'it is broken'; exit 1; }"
PAPERWORK = {"dev_notes": "Built it.", "handoff": "Say what it does.", "journal": ["I read it.", "I built it."]}
IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))
}


async def git(folder, *arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **IDENTITY}
    process = await asyncio.create_subprocess_exec(
        "git", *arguments, cwd=folder, env=environment, stdout=-1, stderr=-1
    )
    output, errors = await process.communicate()
    assert process.returncode == 0, errors.decode()
    return output.decode().strip()


async def commit(folder, files, message="Change it"):
    """Writes the files, deletes those whose text is None, commits, and returns the commit."""
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)
    await git(folder, "add", "--", *files)
    await git(folder, "commit", "-qm", message)
    return await git(folder, "rev-parse", "HEAD")


async def repository(folder, files=None):
    folder.mkdir(parents=True)
    await git(folder, "init", "-qb", "main")
    await commit(folder, files or {"README.md": "# Sample\n", "app.py": "NAME = 'sample'\n"}, "Start")
    return folder


class Team:
    """`team.dev`, `.dev2`, `.qa`, `.doc`, `.pm` are the backend cell; `team.main_pm` and `team.ceo` are above it."""

    @classmethod
    async def create(cls, company, folder, **project):
        team = await cls.joining(company, folder)
        team.repo = await team.add_project("sample", **project)
        return team

    @classmethod
    async def joining(cls, company, folder):
        team = cls()
        team.company, team.folder = company, folder
        await team._gather()
        return team

    async def restart(self):
        await self.company.restart()
        await self._gather()

    async def _gather(self):
        self.ceo, self._people = self.company.ceo, {}
        slugs = {
            "dev": "be-dev-1",
            "dev2": "be-dev-2",
            "qa": "be-qa",
            "doc": "be-doc",
            "pm": "be-pm",
            "main_pm": "main-pm",
        }
        for name, slug in slugs.items():
            if slug in load_company(self.company.home).agents:
                setattr(self, name, await self.agent(slug))

    async def agent(self, slug):
        if slug not in self._people:
            self._people[slug] = self.ceo if slug == "ceo" else await self.company.agent(slug)
        return self._people[slug]

    async def add_project(self, slug, **fields):
        repo = await repository(self.folder / slug)
        project = Project(**{"slug": slug, "git_url": str(repo), "test_command": TEST_COMMAND} | fields)
        await self.ceo.CreateProject(project=project, wait_seconds=60)
        return repo

    async def file(self, title="Add a greeting", by=None, **fields):
        """Files a task, and returns its id."""
        defaults = {"acceptance_criteria": ["It greets."]} | (
            {} if "parent_id" in fields else {"project": "sample"}
        )
        return (await (by or self.ceo).CreateTask(title=title, **defaults | fields)).task.id

    async def get(self, task_id):
        return (await self.ceo.GetTask(task_id=task_id)).task

    async def status(self, task_id):
        return status_label((await self.get(task_id)).status)

    async def until(self, task_id, condition, seconds=PATIENCE):
        """Waits for a status, or for a function of the task to be true, and returns the task."""

        async def reached():
            task = await self.get(task_id)
            return (
                task
                if (condition(task) if callable(condition) else status_label(task.status) == condition)
                else None
            )

        return await eventually(reached, seconds)

    async def actions(self, task_id):
        entries = (await self.ceo.ListTaskHistory(task_id=task_id, page_size=200)).entries
        return [entry.action for entry in reversed(entries) if entry.action != "checkout"]

    async def workspace(self, task_id, person):
        return Path((await person.OpenWorkspace(task_id=task_id, wait_seconds=60)).checkout.path)

    async def task_in(self, status, title="Add a greeting", files=None, **fields):
        task_id = await self.file(title, **fields)
        await self.walk(task_id, status, files)
        return task_id

    async def walk(self, task_id, status, files=None):
        """Has whoever's turn it is do the usual thing until the task has this status. `files` is what is built."""
        for _ in range(20):
            task = await self.until(
                task_id, lambda task: status_label(task.status) == status or not task.turn.wait
            )
            if status_label(task.status) == status:
                return task
            assert task.turn.actor, f"{task_id} is {status_label(task.status)}, not {status}"
            await self.take_turn(task, files, reject=status == "needs_revision")
        raise AssertionError(f"{task_id} goes round in circles. {task.feedback}")

    async def take_turn(self, task, files=None, reject=False):
        slug = task.turn.actor
        if slug.startswith("developers:"):
            slug = load_company(self.company.home).first("developer", task.team)
        actor, named = await self.agent(slug), {"task_id": task.id}
        evidence = [{"id": criterion.id, "evidence": "I ran it."} for criterion in task.acceptance_criteria]
        match task.turn.action:
            case "qa_pass" | "pr_pass" if reject:
                await (actor.FailPr if task.is_parent else actor.FailQa)(**named, issues=["It shouts."])
            case "qa_pass" | "pr_pass":
                await (actor.PassPr if task.is_parent else actor.PassQa)(
                    **named, notes="Sound.", criteria=evidence
                )
            case "claim":
                await actor.ClaimTask(**named)
            case "plan":
                await actor.PlanTask(**named, approach="Write it.", sub_tasks=["Write it."])
            case "start":
                await actor.StartTask(**named)
            case "resume":
                await actor.ResumeTask(**named)
            case "submit_qa":
                built = files or {f"{task.id.lower()}.py": f"VERSION = {task.version}\n"}
                await commit(await self.workspace(task.id, actor), built, task.title)
                await actor.SubmitQa(**named, **PAPERWORK)
            case "submit_docs":
                await actor.SubmitDocs(**named, documentation="It needs no docs.")
            case "complete":
                await actor.CompleteTask(**named, notes="Good.")
            case "approve":
                await actor.ApproveTask(**named)
            case other:
                raise AssertionError(f"{task.id} needs {other}. {task.blocker.reason}")
