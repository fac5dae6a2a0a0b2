"""One project's folder in the home, and the clones that are made from its mirror.

mirror.git    submodules/   files/ (ignored files to copy in, which the user puts there)
tasks/TASK-7/be-dev-1       an agent's checkout, beside be-dev-1.json, which the agent cannot see
homes/be-dev-1              that agent's HOME for this project, and so its dependency cache
cache                       the HOME that checks start from
spare                       a clone that nobody has used yet
scratch/  trash/            checks in progress; what is about to be removed
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from roboco_common.errors import Refused
from roboco_common.sandbox import Sandbox
from roboco_project.git.archives import pack_copies
from roboco_project.git.checkout import Checkout
from roboco_project.git.command import output_of, own_environment
from roboco_project.git.folders import copy, fresh_name, locked, remove, try_lock
from roboco_project.git.mirror import Mirror
from roboco_project.git.remote import Remote
from roboco_project.git.submodules import Submodule, check_out_submodules, mirror_submodules

MIRROR = "mirror.git"


@dataclass(frozen=True)
class Recipe:
    """What makes a checkout of the project run, and what proves it right."""

    setup: str = ""
    checks: tuple[tuple[str, str], ...] = ()
    """Each check's name and command, in order."""
    copy_files: tuple[str, ...] = ()
    seconds: float = 1800
    max_output: int = 64 << 20


class Repository:
    def __init__(
        self, folder: Path, remote: Remote, default_branch: str, recipe: Recipe, sandbox: Sandbox
    ) -> None:
        self.folder = folder
        self.remote = remote
        self.default_branch = default_branch
        self.recipe = recipe
        self.mirror = Mirror(folder / MIRROR)
        self._sandbox = sandbox

    async def sync(self) -> str | None:
        """Fetches the default branch and returns its tip at the remote: None while that has no commit."""
        if not (self.mirror.path / "HEAD").exists():
            async with locked(self.folder / "create.lock"):
                await self._create_mirror()
        known = await self.mirror.tip(self.default_branch)
        tip = await self.remote.fetch(self.mirror, self.default_branch)
        if known and known != tip and not (tip and await self.mirror.contains(tip, known)):
            if await self.placeholder(known):
                return tip
            if tip is None:
                raise Refused(
                    "BRANCH_GONE",
                    f"{self.remote.url} no longer has the branch {self.default_branch}. "
                    "Push it again, or change the project's default branch.",
                )
            await self.mirror.set_ref(f"refs/dropped/{known}", known)
        if tip is None:
            await self.mirror.set_ref(f"refs/heads/{self.default_branch}", await self.mirror.empty_root())
        return tip

    async def placeholder(self, commit: str) -> bool:
        """Whether this is the empty commit that stands in for a default branch with none."""
        return commit == await self.mirror.empty_root()

    async def _create_mirror(self) -> None:
        if not (self.mirror.path / "HEAD").exists():
            _, tips = await self.remote.branches()
            draft = Mirror(fresh_name(self.folder / "drafts"))
            await draft.create("sha256" if any(len(sha) == 64 for sha in tips.values()) else "sha1")
            draft.path.rename(self.mirror.path)

    async def copies(self) -> bytes:
        """The ignored files that each checkout gets, as an archive."""
        sources = [self.folder / "files", *filter(None, [self.remote.folder])]
        return await asyncio.to_thread(pack_copies, self.recipe.copy_files, sources)

    async def fingerprint(self) -> str:
        """Changes whenever the same tree could give other check results."""
        return sha256(repr((self.recipe.setup, self.recipe.checks)).encode() + await self.copies()).hexdigest()

    def checkout(self, path: Path, home: Path) -> Checkout:
        modules = self.folder / "submodules"
        for folder in (home, modules):
            folder.mkdir(parents=True, exist_ok=True)
        return Checkout(path, home, self.mirror, (self.mirror.path, modules), self._sandbox, self.remote)

    async def clone(self, checkout: Checkout, commit: str, branch: str | None = None) -> None:
        """Makes a new clone at a commit. Writing the files is the slow part, and the spare has most of them."""
        checkout.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            (self.folder / "spare").rename(checkout.path)
        except FileNotFoundError:
            await checkout.clone()
        else:
            # git reads every file again that is as new as the index, in case it changed within that second.
            # Nobody has had the spare, so once the second is over, a newer index says truly that none did.
            index = checkout.path / ".git/index"
            if time.time() > index.stat().st_mtime + 1:
                index.touch()
            await checkout.refresh(commit)
        await checkout.switch(commit, branch, clean=False)

    async def furnish(self, checkout: Checkout, *, fresh: bool = False) -> None:
        """Adds what git alone does not give: submodules and the ignored files."""
        if os.path.lexists(checkout.path / ".gitmodules"):
            await check_out_submodules(checkout, await self.submodules(fresh))
        if self.recipe.copy_files:
            await checkout.ignore(self.recipe.copy_files)
            await checkout.unpack(await self.copies())

    async def submodules(self, fresh: bool) -> list[Submodule]:
        trusted, store = f"refs/heads/{self.default_branch}", self.folder / "submodules"
        async with locked(self.folder / "submodules.lock"):
            return [module async for module in mirror_submodules(self.mirror, self.remote, trusted, store, fresh)]

    async def seed(self, home: Path) -> None:
        """Starts a HOME from the checks' cache. Nothing ever flows back from an agent's."""
        async with locked(self.folder / "cache.lock"):
            if (self.folder / "cache").exists() and not await copy(self.folder / "cache", home):
                self.discard(home)
                home.mkdir()

    async def keep_as_cache(self, home: Path) -> None:
        async with locked(self.folder / "cache.lock"):
            self.discard(self.folder / "cache")
            home.rename(self.folder / "cache")

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Checkout]:
        """A place for a clone that lasts as long as the block."""
        folder = fresh_name(self.folder / "scratch")
        async with locked(folder / "in-use"):
            try:
                # Some tools take a package's name from its folder.
                yield self.checkout(folder / "work" / self.folder.name, folder / "home")
            finally:
                self.discard(folder)

    @asynccontextmanager
    async def index_of(self, commit: str) -> AsyncIterator[dict[str, str]]:
        """The environment in which git, in the mirror, has an index with this commit's files."""
        index = fresh_name(self.folder / "drafts")
        env = own_environment() | {"GIT_INDEX_FILE": str(index)}
        try:
            output_of(await self.mirror.attempt("read-tree", commit, env=env))
            yield env
        finally:
            index.unlink(missing_ok=True)

    def discard(self, folder: Path) -> None:
        """Takes a folder away at once, and leaves the slow removal to `sweep`."""
        with suppress(FileNotFoundError):
            folder.rename(fresh_name(self.folder / "trash"))

    async def restock(self) -> None:
        """Makes the spare, ahead of the next checkout."""
        if (self.folder / "spare").exists() or not (tip := await self.mirror.tip(self.default_branch)):
            return
        async with self.scratch() as spare:
            await spare.clone()
            await spare.switch(tip, clean=False)
            with suppress(OSError):  # Another replica was quicker.
                spare.path.rename(self.folder / "spare")

    async def sweep(self) -> None:
        """Removes what was discarded, and what a killed process left."""
        for folder in self.folder.glob("scratch/*"):
            with suppress(FileNotFoundError):
                if time.time() - folder.stat().st_mtime > 60:
                    with try_lock(folder / "in-use") as abandoned:
                        if abandoned:
                            self.discard(folder)
        for folder in self.folder.glob("trash/*"):
            await remove(folder)
