"""One agent's checkout of one task, through its life: opened for each run, saved at each exit, cleared at the end."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Literal

from roboco_common.home import write_private
from roboco_project.git.archives import pack
from roboco_project.git.branches import branch_of
from roboco_project.git.checks import SETUP, run_command
from roboco_project.git.command import GitFailed
from roboco_project.git.mirror import Commit
from roboco_project.git.repository import Repository

type Purpose = Literal["build", "review", "document"]


@dataclass
class Memo:
    """What RoboCo remembers of a checkout. It is kept outside, where the agent cannot change it."""

    purpose: Purpose
    given: list[str]
    """The commits that were put into the checkout or read from it, newest last."""
    start: str
    setup: str = ""
    """The recipe's fingerprint when the setup command last ran."""
    setup_remark: str = ""
    ignored: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Save:
    head: str
    new_commits: list[Commit]
    whole: bool
    dirty: bool = False
    ref: str = ""
    """Empty if the checkout holds nothing that the mirror did not have a name for."""
    commit: str = ""


class Desk:
    """Hold `lock` around everything but `furnish`, whose setup command must not keep a save waiting."""

    def __init__(self, repository: Repository, task_id: str, agent: str) -> None:
        folder = repository.folder / "tasks" / task_id
        self.repository = repository
        self.task_id = task_id
        self.agent = agent
        self.checkout = repository.checkout(folder / agent, repository.folder / "homes" / agent)
        self.lock = folder / f"{agent}.lock"
        self._memo_file = folder / f"{agent}.json"
        self._mirror = repository.mirror

    @property
    def memo(self) -> Memo | None:
        """None unless a checkout was handed to the agent and is still there."""
        if self._memo_file.exists() and self.checkout.path.is_dir():
            return Memo(**json.loads(self._memo_file.read_bytes()))
        return None

    def remember(self, memo: Memo) -> None:
        write_private(self._memo_file, json.dumps(asdict(memo)))

    async def open_to_build(self, target: str, tip: str, head: str | None, draft_of: str | None) -> list[str]:
        """`draft_of` names the author to take over from, and then whatever is here must have been saved."""
        memo, remarks = self.memo, []
        if memo is None or draft_of:
            draft = await self._draft(draft_of or self.agent)
            memo = await self._start("build", await self._head_of(draft) or head or tip, draft)
        else:
            await self.checkout.refresh(memo.given[-1])
        if head and head not in memo.given:
            if not await self.checkout.merge(head):
                remarks.append(f"Your branch lacks {head[:12]}, which was added to it. Merge that commit first.")
            memo.given.append(head)
        if tip not in memo.given:
            if await self.checkout.fast_forward(tip):
                memo.given.insert(0, tip)
            else:
                remarks.append(f"{target} has new commits. If you need them: git merge origin/{target}")
        self.remember(memo)
        return remarks

    def is_at(self, purpose: Purpose, head: str) -> bool:
        memo = self.memo
        return memo is not None and memo.purpose == purpose and head in (memo.start, memo.given[-1])

    async def open_at(self, purpose: Purpose, head: str) -> list[str]:
        """For a reviewer or documenter. Unless the desk `is_at` that head, whatever is here must have been saved."""
        if self.is_at(purpose, head):
            await self.checkout.refresh(head)
            return []
        earlier, remarks = self.memo, []
        draft = await self._draft(self.agent) if purpose == "document" else None
        left_at = await self._head_of(draft)
        if left_at and not earlier and await self._mirror.contains(left_at, head):
            memo = await self._start(purpose, left_at, draft)
            memo.start = head
        else:
            memo = await self._start(purpose, head, None)
            if left_at and earlier:
                docs = await self._mirror.git("rev-list", "--reverse", left_at, f"^{earlier.start}", f"^{head}")
                if docs and not await self.checkout.pick(docs.split()):
                    remarks.append(f"Your earlier docs no longer apply. To see them: git show {left_at[:12]}")
        self.remember(memo)
        return remarks

    async def furnish(self, tasks_path: str, view: Mapping[str, str]) -> list[str]:
        """Adds the task's view, submodules and ignored files, and runs the setup command if it is due."""
        memo, remarks = self.memo, []
        if memo is None:
            return []
        folder = f"{tasks_path}/active/{self.task_id}"
        await self.checkout.ignore([folder, *memo.ignored])
        if view:
            files = {f"{folder}/{PurePosixPath(name).name}": (text.encode(), 0o444) for name, text in view.items()}
            try:
                await self.checkout.unpack(pack(files), replacing=[folder])
            except GitFailed:
                remarks.append(f"{folder} could not be written. Call roboco_task_get instead.")
        if memo.setup != (fingerprint := await self.repository.fingerprint()):
            try:
                await self.repository.furnish(self.checkout, fresh=memo.purpose == "build")
            except GitFailed as error:
                remarks.append(f"The submodules could not be checked out. {error.guidance}")
            remark, made = await self._set_up()
            memo = self.memo or memo
            memo.setup, memo.setup_remark, memo.ignored = fingerprint, remark, memo.ignored + made
            self.remember(memo)
        return remarks + ([memo.setup_remark] if memo.setup_remark else [])

    async def read(self) -> tuple[str, list[str], list[str]] | None:
        if (memo := self.memo) is None:
            return None
        head, changed, untracked = await self.checkout.read()
        if head != memo.given[-1]:
            memo.given.append(head)
            self.remember(memo)
        return head, changed, untracked

    async def save(self) -> Save | None:
        if (memo := self.memo) is None:
            return None
        mirror, saved = self._mirror, f"refs/saved/{self.task_id}"
        snapshot = await self.checkout.snapshot(
            memo.given[-1], f"Work of {self.agent} on {self.task_id}, as saved"
        )
        contents = await mirror.git("rev-parse", f"{snapshot.commit}^{{tree}}", f"{snapshot.commit}^@")
        head = contents.split()[1]
        known = (memo.start, f"--glob={saved}/*", f"refs/heads/{self.repository.default_branch}")
        # The heads that were read from here are the agent's own, so only the oldest, the target, is left out.
        new_commits = await mirror.commits(head, "--not", memo.given[0], *known)
        if memo.purpose != "review":
            await mirror.set_ref(f"refs/drafts/{self.task_id}/{self.agent}", snapshot.commit)
        if not (snapshot.dirty or new_commits):
            return Save(head, new_commits, snapshot.whole)
        ref = f"{saved}/{self.agent}/{sha256(contents.encode()).hexdigest()[:12]}"
        if (commit := await mirror.resolve(ref)) is None:
            await mirror.set_ref(ref, commit := snapshot.commit)
        return Save(head, new_commits, snapshot.whole, snapshot.dirty, ref, commit)

    def clear(self) -> None:
        self.repository.discard(self.checkout.path)
        self._memo_file.unlink(missing_ok=True)

    async def _start(self, purpose: Purpose, commit: str, draft: str | None) -> Memo:
        branch = None if purpose == "review" else branch_of(self.task_id)
        if earlier := self.memo:
            await self.checkout.refresh(commit)
            await self.checkout.switch(commit, branch)
        else:
            self.clear()
            await self.repository.clone(self.checkout, commit, branch)
            if not any(self.checkout.home.iterdir()):
                await self.repository.seed(self.checkout.home)
        await self.checkout.sign_as(self.agent)
        if draft:
            await self.checkout.restore(draft)
        return Memo(purpose, [commit], commit, ignored=earlier.ignored if earlier else [])

    async def _set_up(self) -> tuple[str, list[str]]:
        """Runs the setup command. What it leaves untracked, such as a virtualenv, is no part of the work."""
        recipe = self.repository.recipe
        if not recipe.setup:
            return "", []
        before = await self.checkout.untracked()
        outcome = await run_command(self.checkout, recipe, SETUP, recipe.setup)
        made = sorted(await self.checkout.untracked() - before)
        await self.checkout.ignore(made)
        failure = f"The setup command `{recipe.setup}` failed with exit code {outcome.exit_code}:\n"
        return "" if outcome.passed else failure + outcome.output[-1000:], made

    async def _draft(self, agent: str) -> str | None:
        return await self._mirror.resolve(f"refs/drafts/{self.task_id}/{agent}")

    async def _head_of(self, draft: str | None) -> str | None:
        return draft and await self._mirror.resolve(f"{draft}^1")


def desks_of(repository: Repository, task_id: str) -> list[Desk]:
    memos = sorted((repository.folder / "tasks" / task_id).glob("*.json"))
    return [Desk(repository, task_id, memo.stem) for memo in memos]
