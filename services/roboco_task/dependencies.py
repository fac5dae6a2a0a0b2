"""Tasks that wait for other tasks."""

from collections.abc import Collection, Iterable

from sqlalchemy import text

from roboco.task.v1 import task_pb2 as pb
from roboco_common import lifecycle as lc
from roboco_common.database import Transaction
from roboco_common.errors import Invalid
from roboco_common.taskids import task_number
from roboco_task import detours
from roboco_task.change import Change
from roboco_task.store import held

# A task waits for its dependencies, its blocking task and its open children.
_REACHES = text("""
    WITH RECURSIVE reached (number) AS (
        SELECT CAST(:start AS integer)
        UNION
        SELECT next.number FROM reached, LATERAL (
            SELECT unnest(waits_for) FROM tasks WHERE tasks.number = reached.number
            UNION ALL
            SELECT tasks.number FROM tasks WHERE parent = reached.number AND next_actor IS NOT NULL
        ) AS next (number)
    )
    SELECT EXISTS (SELECT FROM reached WHERE number = :goal)
""")


async def lock_graph(tx: Transaction) -> None:
    """Two edges that are added at once could close a cycle that neither sees. Take this before any row lock."""
    await tx.execute(text("SELECT pg_advisory_xact_lock(hashtext(current_schema), 2)"))


async def refuse_cycle(tx: Transaction, waiter: str, waited: str) -> None:
    if await tx.value(_REACHES, start=task_number(waited), goal=task_number(waiter)):
        raise Invalid(
            "DEPENDENCY_CYCLE",
            f"{waited} cannot end before {waiter} does, so both would wait for ever. Leave it out.",
        )


async def add_dependencies(tx: Transaction, task: pb.Task, names: Iterable[str]) -> None:
    for name in names:
        waited = await held(tx, name)
        # A root starts from the default branch, which gets a child's commits only with that child's root.
        if waited.project == task.project and waited.lineage and not task.lineage and waited.lineage[0] != task.id:
            waited = await held(tx, waited.lineage[0])
        if waited.status == lc.CANCELLED:
            raise Invalid("DEPENDENCY_CANCELLED", f"{waited.id} is cancelled, and will never land. Leave it out.")
        # A new task has no row yet, and its parent waits for it.
        if waiter := task.id or task.parent_id:
            await refuse_cycle(tx, waiter, waited.id)
        if waited.id not in [dependency.task_id for dependency in task.dependencies]:
            dependency = task.dependencies.add(task_id=waited.id)
            if waited.status == lc.COMPLETED:
                _meet(task, dependency, waited)


def remove_dependencies(task: pb.Task, names: Collection[str]) -> None:
    present = [dependency.task_id for dependency in task.dependencies]
    if unknown := [name for name in names if name not in present]:
        guidance = f"{task.id} depends on {', '.join(present) or 'no task'}. Leave these out."
        raise Invalid("NOT_A_DEPENDENCY", guidance, unknown)
    for index in reversed(range(len(task.dependencies))):
        if task.dependencies[index].task_id in names:
            del task.dependencies[index]


def on_waited_task_ended(change: Change, ended: pb.Task, *, slot_taken: bool) -> None:
    task = change.task
    if task.status == lc.BLOCKED and task.blocker.blocking_task_id == ended.id:
        if ended.status == lc.COMPLETED and not task.blocker.needs_ceo:
            note = f"{ended.id} has completed. If you need its commits, merge the target branch."
            detours.come_back(change, "unblock", note, slot_taken=slot_taken)
        else:
            task.blocker.blocking_task_id = ""
            task.blocker.resolver = task.blocker.resolver or detours.resolver_for(change, task.blocker.raised_by)
            change.record("escalate", f"{ended.id}, which blocked it, is {lc.status_label(ended.status)}.")
    dependency = next((item for item in task.dependencies if item.task_id == ended.id and not item.met), None)
    if dependency is None:
        return
    if ended.status == lc.COMPLETED:
        _meet(task, dependency, ended)
        change.record("dependency_completed", ended.id)
    else:
        give_up(change, ended.id, f"Its dependency {ended.id} was cancelled.")


def give_up(change: Change, waited: str, reason: str) -> None:
    """A dependency can never be met, so the task goes to its PM."""
    task = change.task
    remove_dependencies(task, [waited])
    if task.status in lc.MOVES["block"].allowed_from:
        for_pm = pb.Blocker(resolver=detours.resolver_for(change, ""))
        detours.block(change, reason, f"Unblock it to go on without {waited}, or cancel it.", for_pm)
    else:
        # The end of its blocking task must not release it without its PM's word.
        task.blocker.blocking_task_id = ""
        task.blocker.resolver = task.blocker.resolver or detours.resolver_for(change, "")
        task.blocker.reason += f" {reason}"
        change.record("dependency_lost", reason)


def _meet(task: pb.Task, dependency: pb.Dependency, completed: pb.Task) -> None:
    same_base = completed.project != task.project or not task.lineage or completed.lineage == task.lineage
    dependency.met = same_base or not completed.landing.merge_sha
    dependency.sha_to_merge = "" if dependency.met else completed.landing.merge_sha
