"""Times a task's checkout against a plain local `git clone`, and what landing adds to the checks.

    python -m bench.checkouts [--files 20000] [--commits 10000] [--rounds 5]

The repository is generated. The services run in this process, on real Postgres and gRPC, with the sandbox on.
"""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import roboco_common  # noqa: F401  (it must configure gRPC before anything imports that)
from roboco.project.v1.project_pb2 import Project
from roboco_bootstrap.postgres import embedded_postgres
from tests.support.company import Storage, eventually, running_company
from tests.support.team import Team, commit, git


def generate(folder, files, commits):
    """A first commit with every file, each about 1 KB, and then commits that change three files each."""
    chance = random.Random(1)

    def entry(number):
        text = "".join(f"value_{line} = {chance.getrandbits(96)}\n" for line in range(25))
        return f"M 100644 inline src/p{number % 400}/m{number}.py\ndata {len(text)}\n{text}\n"

    def revision(number):
        changed = chance.sample(range(files), 3) if number else range(files)
        header = f"commit refs/heads/main\ncommitter Bench <bench@example.com> {1_600_000_000 + number} +0000\n"
        return header + "data 7\nChange\n" + "".join(map(entry, changed))

    subprocess.run(["git", "init", "-qb", "main", folder], check=True)
    stream = "".join(map(revision, range(commits))).encode()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream, check=True)
    subprocess.run(["git", "reset", "-q", "--hard"], cwd=folder, check=True)


class Stopwatch(defaultdict):
    @contextmanager
    def timing(self, name):
        started = time.perf_counter()
        yield
        self[name].append(time.perf_counter() - started)


async def one_round(team, repo, number, watch):
    folder = team.company.home.path / "projects/large"

    async def quiet():
        """Background work from the last step would count against the next, whichever side that is on."""
        await eventually(lambda: (folder / "spare").exists() and not any(folder.glob("trash/*")), 300)
        # A claim comes more than a second after the last, which lets git trust the spare's timestamps.
        await asyncio.sleep(1)

    async def claimed(title, measure):
        task_id = await team.file(f"{title} {number}", project="large")
        with watch.timing(measure):
            await team.dev.ClaimTask(task_id=task_id)
            await team.workspace(task_id, team.dev)
        await team.walk(task_id, "awaiting_ceo_approval")
        await quiet()
        return task_id

    async def land(task_id, measure):
        with watch.timing(measure):
            await team.ceo.ApproveTask(task_id=task_id)
            task = (await team.ceo.WaitForTask(task_id=task_id, wait_seconds=120)).task
        assert task.landing.merge_sha, task.landing
        await quiet()
        return task

    await quiet()
    with watch.timing("git_clone"):
        await git(team.folder, "clone", "-q", repo, f"clone-{number}")
    await land(await claimed("Spare", "checkout"), "landing_checked_tree")

    (folder / "spare").rename(team.folder / f"spare-{number}")
    task_id = await claimed("Cold", "checkout_without_spare")
    await commit(repo, {f"moved-{number}.txt": ""})
    task = await land(task_id, "landing_moved_target")
    watch["landing_moved_target"][-1] -= sum(check.seconds for check in task.landing.checks.checks)


async def measure(folder, options):
    repo, watch = folder / "large", Stopwatch(list)
    generate(repo, options.files, options.commits)
    async with (
        embedded_postgres(folder / "postgres") as url,
        Storage.created(url, folder / "storage") as storage,
        running_company(storage, folder, ("task", "project", "journal")) as company,
    ):
        team = await Team.create(company, folder)
        with watch.timing("project_add"):
            await team.ceo.CreateProject(project=Project(git_url=str(repo), test_command="true"), wait_seconds=600)
        for number in range(options.rounds):
            await one_round(team, repo, number, watch)
    return {
        name: {"median": round(statistics.median(times), 3), "max": round(max(times), 3)}
        for name, times in watch.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("files", 20_000), ("commits", 10_000), ("rounds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps({**vars(options), "seconds": asyncio.run(measure(Path(folder), options))}, indent=2))


if __name__ == "__main__":
    main()
