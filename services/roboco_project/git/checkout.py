"""A clone that untrusted code can write. Its hooks, filters and links are that code's, so every command that
touches it runs in the sandbox, and even a file is only ever put there from inside."""

import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from roboco_common.errors import Refused
from roboco_common.sandbox import Sandbox
from roboco_project.git.command import GIT, OBJECT_NAME, OWN, output_of
from roboco_project.git.mirror import Mirror
from roboco_project.git.process import Finished, run
from roboco_project.git.remote import Remote

# A filter that an agent configured can hang any git command here.
SECONDS = 600
PRELUDE = f'set -eu; git() {{ command {shlex.join(GIT)} "$@"; }}\n'
REPAIR, SAVE = (files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ("repair.sh", "save.sh"))
# In `git status --porcelain=v2`, for a changed, a conflicting and an untracked file.
WORDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}
GITIGNORE_SPECIAL = str.maketrans({character: f"\\{character}" for character in "\\*?[ "} | {"\n": "?"})


@dataclass(frozen=True)
class Snapshot:
    commit: str
    """Its tree is the working tree, and its first parent is HEAD."""
    dirty: bool
    """Whether it holds anything that HEAD does not."""
    whole: bool
    """False if something could not be saved, such as an unreadable file."""


@dataclass(frozen=True)
class Checkout:
    path: Path
    home: Path
    mirror: Mirror
    readable: tuple[Path, ...]
    sandbox: Sandbox
    remote: Remote

    def variables(self) -> dict[str, str]:
        """For whatever runs the project's code here.

        An editable install of the user's own clone would have it test that clone's code, or find none.
        """
        inner = []
        for folder in map(Path.resolve, self.sandbox.toolchains.editable_folders()):
            clone = next((it for it in (folder, *folder.parents) if os.path.lexists(it / ".git")), None)
            if clone and (clone == self.remote.folder or clone.name == self.remote.name):
                inner.append(str(self.path / folder.relative_to(clone)))
        return {"HOME": str(self.home)} | ({"PYTHONPATH": ":".join(dict.fromkeys(inner))} if inner else {})

    async def clone(self) -> None:
        self.path.mkdir(parents=True)
        await self.shell(
            """
            git clone --quiet --shared --no-checkout --template= -- "$1" .
            git config remote.origin.pushurl "RoboCo lands your commits, so there is no need to push"
            git config checkout.workers 0
            git config gc.auto 0
            # Where the machine has Git LFS, it would keep a file's contents here, and commit only a pointer.
            printf '[filter "lfs"]\\nprocess =\\nclean =\\nsmudge =\\nrequired = false\\n' >>.git/config
            """,
            self.mirror.path,
        )

    async def switch(self, commit: str, branch: str | None = None, *, clean: bool = True) -> None:
        """Makes the files those of `commit`. Whatever was here must have been saved."""
        how = ["-B", branch] if branch else ["--detach"]
        script = 'git checkout --quiet --force "$@"' + ("; git clean --quiet -fd" if clean else "")
        await self.shell(script, *how, commit, "--")

    async def refresh(self, fallback_head: str) -> None:
        """Brings `origin/*` up to date, and removes the locks of a git that was killed."""
        await self.shell(
            REPAIR
            + """
            find .git -path .git/objects -prune -o -name '*.lock' -type f -exec rm -f {} +
            git config remote.origin.url "$1"
            git fetch --quiet --prune --update-shallow --no-recurse-submodules --no-write-fetch-head \\
                -- "$1" '+refs/heads/*:refs/remotes/origin/*' '+refs/tags/*:refs/tags/*'
            """,
            self.mirror.path,
            fallback_head,
        )

    async def sign_as(self, agent: str) -> None:
        await self.shell('git config user.name "$1"; git config user.email "$1@roboco.invalid"', agent)

    async def restore(self, snapshot: str) -> None:
        """Puts the files of a snapshot on top of HEAD, uncommitted."""
        await self.shell('git read-tree --reset -u "$1"; git reset --quiet', snapshot)

    async def merge(self, commit: str) -> bool:
        """Merges into HEAD, around uncommitted work. A conflict is left in the files."""
        return (await self._shell('git merge --quiet --no-edit --autostash "$1"', commit)).ok

    async def fast_forward(self, commit: str) -> bool:
        """Tells whether HEAD now holds the commit. If it cannot do so by moving forward, nothing changes."""
        return (await self._shell('git symbolic-ref --quiet HEAD; git merge --quiet --ff-only "$1"', commit)).ok

    async def pick(self, commits: list[str]) -> bool:
        """Repeats all of these commits on top of HEAD, or none."""
        script = 'git cherry-pick --keep-redundant-commits "$@" || { git cherry-pick --abort; exit 1; }'
        return (await self._shell(script, *commits)).ok

    async def unpack(self, archive: bytes, *, replacing: Iterable[str] = ()) -> None:
        await self.shell('rm -rf -- "$@"; tar -x --no-same-owner -f -', *replacing, stdin=archive)

    async def ignore(self, paths: Iterable[str]) -> None:
        """Keeps these paths out of `git add`, with no change to a tracked file."""
        lines = "".join(f"/{path.translate(GITIGNORE_SPECIAL)}\n" for path in paths)
        script = "mkdir -p .git/info; cat >>.git/info/exclude; sort -u -o .git/info/exclude .git/info/exclude"
        await self.shell(script, stdin=lines.encode())

    async def untracked(self) -> set[str]:
        listed = await self.shell("git ls-files -z --others --exclude-standard --directory --no-empty-directory")
        return set(filter(None, listed.split("\0")))

    async def read(self) -> tuple[str, list[str], list[str]]:
        """Copies HEAD into the mirror. Returns it, with the changed files and the untracked ones."""
        said = await self.shell(
            """
            git rev-parse --verify 'HEAD^{commit}'
            git --no-optional-locks status --porcelain=v2 -z --no-renames --untracked-files=all
            """
        )
        head, _, status = said.partition("\n")
        await self._hand_over(head)
        entries = [
            entry.split(" ", WORDS_BEFORE_PATH[entry[0]])
            for entry in status.split("\0")
            if entry[:1] in WORDS_BEFORE_PATH
        ]
        untouched = await self._untouched(entries)
        changed = [path for kind, *_, path in entries if kind != "?" and path not in untouched]
        return head, changed, [path for kind, *_, path in entries if kind == "?"]

    async def _untouched(self, entries: list[list[str]]) -> set[str]:
        """git calls a file modified for ever if it was committed with other line ends than .gitattributes asks for."""
        blobs = {
            it[8]: it[7] for it in entries if it[:2] == ["1", ".M"] and it[4] == it[5] and it[4].startswith("100")
        }
        if not blobs:
            return set()
        hashed = await self._shell("xargs -0 git hash-object --no-filters --", stdin="\0".join(blobs).encode())
        return {path for path, blob in zip(blobs, hashed.stdout.split(), strict=False) if blob == blobs[path]}

    async def snapshot(self, fallback_head: str, message: str) -> Snapshot:
        """Copies all that is here into the mirror, where the caller gives it a ref."""
        said = await self.shell(REPAIR + SAVE, self.mirror.path, fallback_head, message)
        commit, state, extent = said.split()[-3:]
        await self._hand_over(commit)
        return Snapshot(commit, dirty=state == "dirty", whole=extent == "whole")

    async def execute(self, command: str, *, seconds: float, max_output: int, keep: int) -> Finished:
        """Runs one of the project's own commands. A failure anywhere in a pipeline fails it."""
        return await run(
            self._confined("bash", "-o", "pipefail", "-c", "--", command),
            cwd=self.path,
            env=self._environment({"CI": "true", "NO_COLOR": "1", **self.variables()}),
            seconds=seconds,
            max_output=max_output,
            keep=keep,
            farewell="KILL",
        )

    async def shell(self, script: str, *args: str | Path, stdin: bytes | None = None) -> str:
        """Runs a fixed script. Values reach it as arguments, and never as part of its text."""
        return output_of(await self._shell(script, *args, stdin=stdin))

    async def _shell(self, script: str, *args: str | Path, stdin: bytes | None = None) -> Finished:
        argv = self._confined("sh", "-c", PRELUDE + script, "git", *args)
        return await run(argv, cwd=self.path, env=self._environment(OWN), seconds=SECONDS, stdin=stdin)

    async def _hand_over(self, commit: str) -> None:
        """The mirror pulls, from a server inside the sandbox, and checks each object that it gets."""
        # This came out of the sandbox. Anything else could be a refspec that moves a branch of the mirror.
        if not OBJECT_NAME.fullmatch(commit):
            raise Refused("GIT_FAILED", f"git named no commit in {self.path}.")
        server = shlex.join(self._confined(*GIT, "upload-pack"))
        output_of(
            await self.mirror.attempt(
                *("-c", "fetch.fsckObjects=true", "-c", "protocol.version=2"),
                *("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"),
                *(f"--upload-pack={server}", "--", self.path, commit),
                env=self._environment(OWN),
            )
        )

    def _confined(self, *argv: str | Path) -> list[str]:
        return self.sandbox.wrap(argv, cwd=self.path, writable=[self.path, self.home], readable=self.readable)

    def _environment(self, extra: Mapping[str, str]) -> dict[str, str]:
        # The ceiling stops a checkout with a broken .git from being taken for part of a repository around it.
        return self.sandbox.environment(self.home) | {"GIT_CEILING_DIRECTORIES": str(self.path.parent), **extra}
