"""Each task's branch in the mirror, and the branch that it starts from and lands on."""

from collections.abc import Sequence

from roboco_common.errors import Refused, Unavailable
from roboco_project.git.repository import Repository

PREFIX = "roboco"


def branch_of(task_id: str) -> str:
    return f"{PREFIX}/{task_id.lower()}"


def target_of(repository: Repository, lineage: Sequence[str]) -> str:
    return branch_of(lineage[-1]) if lineage else repository.default_branch


async def target_tip(repository: Repository, lineage: Sequence[str]) -> str:
    """The target's tip in the mirror. An ancestor that has no branch yet gets one, from its own target."""
    mirror = repository.mirror
    if tip := await mirror.tip(target_of(repository, lineage)):
        if lineage and not await is_parent(repository, lineage[-1]):
            await mirror.set_ref(f"refs/parents/{lineage[-1]}", tip)
        return tip
    if lineage:
        await mirror.move_branch(branch_of(lineage[-1]), await target_tip(repository, lineage[:-1]), expected=None)
    else:
        await repository.sync()
    return await target_tip(repository, lineage)


async def is_parent(repository: Repository, task_id: str) -> bool:
    return await repository.mirror.resolve(f"refs/parents/{task_id}") is not None


class WrongHistory(Refused):
    """The author has to rebase."""


async def last_dropped(repository: Repository, tip: str, head: str) -> str | None:
    """The newest commit of this work that a person has since taken out of the target, perhaps for a secret in it."""
    mirror, newest = repository.mirror, None
    for dropped in (await mirror.refs("refs/dropped")).values():
        shared = await mirror.fork_point(dropped, head)
        if (
            shared
            and not await mirror.contains(tip, shared)
            and not (newest and await mirror.contains(newest, shared))
        ):
            newest = shared
    return newest


async def fork_point(repository: Repository, target: str, tip: str, head: str) -> str:
    """Where work left its target. Only work begun in an empty repository may have no commit in common with it."""
    mirror = repository.mirror
    # A merge would bring back what was taken out.
    if dropped := await last_dropped(repository, tip, head):
        raise WrongHistory(
            "TARGET_REWRITTEN",
            f"{target} was rewritten, and this work still holds commits that were taken out. "
            f"Run `git fetch && git rebase --onto origin/{target} {dropped[:12]}`, and submit again.",
        )
    if base := await mirror.fork_point(tip, head):
        return base
    if await mirror.contains(head, root := await mirror.empty_root()):
        return root
    raise WrongHistory(
        "UNRELATED_HISTORY", f"This work shares no history with {target}. Rebase it onto origin/{target}."
    )


async def transplant(repository: Repository, task_id: str, target: str, tip: str, head: str, dropped: str) -> str:
    """A parent has no author to rebase it. All that it changed since `dropped` becomes one commit on the tip."""
    mirror = repository.mirror
    merge = await mirror.merge(await mirror.commit(await mirror.tree(tip), [dropped], "The new target"), head)
    if merge.conflicts:
        raise WrongHistory(
            "TARGET_REWRITTEN",
            f"{target} was rewritten, and the work of {task_id} no longer applies to {', '.join(merge.conflicts[:10])}. "
            f"Add a child that makes these the same as in origin/{target}.",
        )
    moved = await mirror.commit(merge.tree, [tip], f"The work of {task_id}, moved onto the rewritten {target}")
    await mirror.set_ref(f"refs/submitted/{task_id}/{head}", head)
    if not await mirror.move_branch(branch_of(task_id), moved, expected=head):
        raise Unavailable("BRANCH_MOVED", f"The branch of {task_id} moved just now. Try again.")
    return moved


async def retire(repository: Repository, task_id: str) -> None:
    """Takes an ended task's branch out of every future checkout, and keeps its commits."""
    branch = f"refs/heads/{branch_of(task_id)}"
    refs = await repository.mirror.refs(branch, f"refs/parents/{task_id}", f"refs/drafts/{task_id}")
    steps = [f"update refs/ended/{task_id} {refs[branch]}"] if branch in refs else []
    steps += [f"delete {ref}" for ref in refs]
    await repository.mirror.git("update-ref", "--stdin", stdin="".join(f"{step}\n" for step in steps).encode())


async def keep_head(repository: Repository, task_id: str, head: str) -> bool:
    """Keeps a head for good. Tells whether it is the tip of the task's branch, which it becomes unless that would
    drop the documenter's commits or what children have landed."""
    mirror, branch = repository.mirror, branch_of(task_id)
    tip = await mirror.tip(branch)
    if tip == head:
        return True
    await mirror.set_ref(f"refs/submitted/{task_id}/{head}", head)
    if tip and not await mirror.contains(head, tip):
        rewritten = not await mirror.contains(tip, head)
        if not rewritten or await is_parent(repository, task_id):
            return False
    return await mirror.move_branch(branch, head, expected=tip)
