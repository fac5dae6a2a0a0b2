"""RoboCo's own bare copy of a repository. Agents can read it, and only this service writes it.

refs/heads/      the default branch as last seen at the remote, and the branch of each task
refs/parents/    marks the tasks whose branches children land on
refs/ended/      the branch of each task that has ended
refs/dropped/    tips of the default branch that a person has since rewritten
refs/submitted/  every head that was read from a checkout
refs/saved/      all that was ever found in a checkout
refs/drafts/     the newest save of each checkout, from which it can be rebuilt

Checkouts borrow its objects, so it never drops one.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from roboco_project.git.command import GIT, SECONDS, GitFailed, git, output_of, own_environment
from roboco_project.git.folders import locked
from roboco_project.git.process import Finished, run

MAX_COMMITS = 50
LOCK_IN_THE_WAY = re.compile(r"Unable to create '(.+\.lock)': File exists")
STALE_LOCK_SECONDS = 20
YEAR_2000 = 946_684_800


@dataclass(frozen=True)
class Commit:
    sha: str
    author: str
    subject: str


@dataclass(frozen=True)
class Change:
    path: str
    status: str
    """A, M, D or T, as git reports it. A renamed file is one D and one A."""


@dataclass(frozen=True)
class Merge:
    tree: str
    conflicts: list[str] = field(default_factory=list)


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path

    async def create(self, object_format: str = "sha1") -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        await self.git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", ".")
        await self.git("config", "gc.pruneExpire", "never")
        # The database will name these commits, so they must outlast a power cut as well.
        await self.git("config", "core.fsync", "committed")
        await self.git("config", "core.fsyncMethod", "batch")

    async def attempt(
        self, *args: str | Path, env: Mapping[str, str] | None = None, stdin: bytes | None = None
    ) -> Finished:
        return await self.past_stale_locks(
            lambda: git(self.path, "--git-dir=.", *args, env=env or own_environment(), stdin=stdin)
        )

    async def past_stale_locks(self, command: Callable[[], Awaitable[Finished]]) -> Finished:
        """git holds a ref's lock for a moment. One that stays was left by a crash, and would stay for ever."""
        while not (finished := await command()).ok and (found := LOCK_IN_THE_WAY.search(finished.stderr)):
            lock = (self.path / found[1]).resolve()
            if not lock.is_relative_to(self.path.resolve()):
                break
            with suppress(FileNotFoundError):
                if abs(time.time() - lock.stat().st_mtime) > STALE_LOCK_SECONDS:
                    lock.unlink()
            await asyncio.sleep(0.2)
        return finished

    async def git(self, *args: str | Path, stdin: bytes | None = None) -> str:
        return output_of(await self.attempt(*args, stdin=stdin))

    async def _answer(self, *args: str) -> str | None:
        """The output of a command that exits with 1 to say "no"."""
        finished = await self.attempt(*args)
        return None if finished.code == 1 else output_of(finished)

    async def resolve(self, revision: str) -> str | None:
        return await self._answer("rev-parse", "--quiet", "--verify", "--end-of-options", revision)

    async def tip(self, branch: str) -> str | None:
        return await self.resolve(f"refs/heads/{branch}") if self.path.exists() else None

    async def tree(self, commit: str) -> str:
        return await self.git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}")

    async def contains(self, tip: str, commit: str) -> bool:
        return await self._answer("merge-base", "--is-ancestor", "--end-of-options", commit, tip) is not None

    async def fork_point(self, one: str, other: str) -> str | None:
        return await self._answer("merge-base", "--end-of-options", one, other)

    async def set_ref(self, ref: str, commit: str) -> None:
        await self.git("update-ref", "--end-of-options", ref, commit)

    async def refs(self, *prefixes: str) -> dict[str, str]:
        listed = await self.git("for-each-ref", "--format=%(refname) %(objectname)", "--", *prefixes)
        return dict(line.split() for line in listed.splitlines())

    async def move_branch(self, branch: str, commit: str, *, expected: str | None) -> bool:
        """Moves the branch, unless it has left `expected`. None expects no such branch."""
        finished = await self.attempt("update-ref", f"refs/heads/{branch}", commit, expected or "")
        if not finished.ok and await self.tip(branch) == expected:
            raise GitFailed(finished)
        return finished.ok

    async def empty_root(self) -> str:
        """What tasks start from in a repository that has no commit yet. It is the same commit every time."""
        return await self.commit(await self.git("mktree", stdin=b""), [], "Start the repository", YEAR_2000)

    async def commit(self, tree: str, parents: list[str], message: str, at: int | None = None) -> str:
        flags = [word for parent in parents for word in ("-p", parent)]
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{at} +0000") if at else {}
        text = f"{message.strip()}\n".encode()
        return output_of(
            await self.attempt("commit-tree", *flags, tree, env=own_environment() | dates, stdin=text)
        )

    async def time_of(self, commit: str) -> int:
        return int(await self.git("log", "-1", "--format=%ct", "--end-of-options", commit, "--") or 0)

    async def merge_of(self, head: str, tip: str) -> tuple[str, str]:
        """The commit that brought `head` into `tip`, and the one before it. After a fast-forward: `head`, and ""."""
        merges = await self.git(
            "rev-list", "--ancestry-path", "--merges", "--parents", "--reverse", f"{head}..{tip}"
        )
        found = (line.split() for line in merges.splitlines())
        return next(((commit, first) for commit, first, *others in found if head in others), (head, ""))

    async def merge(self, ours: str, theirs: str) -> Merge:
        """Merges two commits with no working tree, so no filter, driver or hook of the repository runs."""
        finished = await self.attempt(
            *("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", "--allow-unrelated-histories"),
            *(ours, theirs),
        )
        if finished.code not in (0, 1) or not finished.stdout:
            raise GitFailed(finished)
        tree, *files = filter(None, finished.stdout.split("\0"))
        # Some conflicts, such as a folder renamed in two ways, belong to no one file.
        return Merge(tree, (files or ["(renamed folders)"]) if finished.code else [])

    async def commits(self, *revisions: str) -> list[Commit]:
        """The newest commits of a range, oldest first."""
        log = await self.git("log", "-z", "--reverse", f"-{MAX_COMMITS}", "--format=%H%n%an%n%s", *revisions, "--")
        fields = (entry.split("\n", 2) for entry in log.split("\0") if entry)
        return [Commit(sha, author[:100], subject[:200]) for sha, author, subject in fields]

    async def written_in(self, commits: list[Commit], most_bytes: int) -> str:
        """The start of these commits' messages and added lines."""
        shown = ("show", "--format=%B", "--no-ext-diff", "-U0", *(commit.sha for commit in commits), "--")
        text, _ = await self._start_of(most_bytes, *shown)
        return "\n".join(line for line in text.split("\n") if not line.startswith(("-", "@@")))

    async def changes(self, base: str, head: str) -> list[Change]:
        listed = await self.git("diff-tree", "-r", "-z", "--name-status", "--end-of-options", base, head, "--")
        words = listed.split("\0")
        return [Change(path, status) for status, path in zip(words[::2], words[1::2], strict=False)]

    async def patch(self, base: str, head: str, most_bytes: int, *options: str) -> tuple[str, bool]:
        """A unified diff in whole lines, and whether it was cut short."""
        return await self._start_of(most_bytes, "diff-tree", "-r", "-p", *options, base, head)

    async def _start_of(self, most_bytes: int, *args: str) -> tuple[str, bool]:
        argv = [*GIT, "--git-dir=.", "-c", "core.quotePath=false", *args]
        finished = await run(argv, cwd=self.path, env=own_environment(), seconds=SECONDS, max_output=most_bytes)
        if finished.stopped_at != "output":
            return output_of(finished) + "\n" * bool(finished.stdout), False
        start = finished.stdout.encode()[:most_bytes]
        return start[: start.rfind(b"\n") + 1].decode(), True

    async def file(self, commit: str, path: str) -> str | None:
        finished = await self.attempt("cat-file", "blob", f"{commit}:{path}")
        return finished.stdout if finished.ok else None

    async def top_level(self, commit: str) -> set[str]:
        return set(filter(None, (await self.git("ls-tree", "-z", "--name-only", commit)).split("\0")))

    async def tidy(self) -> None:
        """Packs loose objects and refs once there are many."""
        async with locked(self.path.with_suffix(".lock")):
            gc = ("--git-dir=.", "-c", "gc.auto=2000", "-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")
            output_of(
                await self.past_stale_locks(lambda: git(self.path, *gc, env=own_environment(), farewell="TERM"))
            )
