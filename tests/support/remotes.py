"""A bare repository that stands where a project's remote would."""

from roboco.project.v1.project_pb2 import Project
from tests.support.team import git


async def with_remote(team, **fields):
    """Moves the project to a bare repository, of which `team.repo` is then a person's clone."""
    remote = team.folder / "remote.git"
    await git(team.folder, "clone", "-q", "--bare", team.repo, remote)
    await git(team.repo, "remote", "add", "origin", remote)
    await team.ceo.UpdateProject(project=Project(slug="sample", git_url=str(remote), **fields), wait_seconds=60)
    return remote


def hook(remote, name, script):
    (remote / "hooks").mkdir(exist_ok=True)
    (remote / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
    (remote / "hooks" / name).chmod(0o755)


async def merges(repo):
    return (await git(repo, "log", "--merges", "--format=%s", "main")).splitlines()
