"""Refuses work that would leak a file if it landed, or land without its contents."""

from pathlib import Path

from roboco_common.errors import Refused
from roboco_project.git.command import output_of, own_environment
from roboco_project.git.mirror import Mirror
from roboco_project.git.repository import Repository

GITLINK = "160000"
MAX_NAMED = 30


async def refuse_private_files(repository: Repository, base: str, head: str, view: str) -> None:
    """A later commit that deletes such a file does not help: its contents would still land, in the history."""
    added = await repository.mirror.git(
        *("log", "-z", "--format=", "--name-only", "--no-renames", "--diff-filter=A", "--full-history"),
        *("--diff-merges=combined", f"{base}..{head}", "--", *repository.recipe.copy_files, view),
    )
    if paths := sorted({str(Path(path)) for path in added.split("\0") if path.strip()}):
        raise Refused(
            "PRIVATE_FILE_COMMITTED",
            "These files are only lent to your checkout, and may be in no commit. "
            f"Run `git reset {base[:12]}`, commit your work again without them, and submit again.",
            paths,
        )


async def refuse_pointers(repository: Repository, base: str, head: str) -> None:
    """For a nested repository or a file in Git LFS, git holds only a pointer to contents that RoboCo cannot push."""
    mirror = repository.mirror
    # A child that merges the default branch brings in what people have committed there.
    base = await mirror.fork_point(f"refs/heads/{repository.default_branch}", head) or base
    listed = await mirror.git("diff-tree", "-r", "-z", "-M100%", "--diff-filter=AMT", base, head)
    words = listed.split("\0")
    modes = {path: about.split()[:2] for about, path in zip(words[::2], words[1::2], strict=False)}
    if links := {path for path, (old, new) in modes.items() if new == GITLINK != old[1:]}:
        listed = (await mirror.attempt("config", "-z", "--blob", f"{head}:.gitmodules", "--list")).stdout
        if loose := links - {entry.partition(".path\n")[2] for entry in listed.split("\0")}:
            raise Refused(
                "NESTED_REPOSITORY",
                "These folders are git repositories of their own, so none of their files is in your commit. For each, "
                "run `git rm --cached FOLDER`. To add its files, also remove its .git. Then commit, and submit again.",
                sorted(loose)[:MAX_NAMED],
            )
    if in_lfs := await _in_lfs(repository, head, list(modes)):
        raise Refused(
            "LFS_FILE_CHANGED",
            "The repository keeps these files in Git LFS, to which RoboCo cannot upload. Undo your changes to them, "
            "commit, and submit again. If the task needs them, call roboco_task_block.",
            in_lfs[:MAX_NAMED],
        )


async def _in_lfs(repository: Repository, commit: str, paths: list[str]) -> list[str]:
    if not (paths and await _uses_lfs(repository.mirror, commit)):
        return []
    async with repository.index_of(commit) as env:
        asked = "".join(f"{path}\0" for path in paths).encode()
        said = await repository.mirror.attempt(
            "check-attr", "--cached", "-z", "--stdin", "filter", env=env, stdin=asked
        )
    words = output_of(said).split("\0")
    return [path for path, value in zip(words[::3], words[2::3], strict=False) if value == "lfs"]


async def _uses_lfs(mirror: Mirror, commit: str) -> bool:
    env = own_environment() | {"GIT_LITERAL_PATHSPECS": "0"}
    return (await mirror.attempt("grep", "-qF", "filter=lfs", commit, "--", "*.gitattributes", env=env)).ok
