"""The merge queue's one step: build the merge result, check that very tree, and push it if the target stood still."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from roboco.events.v1.project_events_pb2 import LandingDelayed
from roboco.project.v1 import work_pb2 as pb
from roboco.project.v1.project_pb2 import Project
from roboco.project.v1.work_pb2 import CheckReport, TaskRef
from roboco_common.redaction import captured, clip
from roboco_common.service import Service
from roboco_project.catalog import Catalog
from roboco_project.checks import Checks
from roboco_project.git.branches import WrongHistory, fork_point, is_parent, target_of, target_tip
from roboco_project.git.remote import Moved, PushRefused, Unreachable
from roboco_project.git.repository import Repository
from roboco_project.jobs import Job, Jobs, Later

MERGED = (pb.LANDING_OUTCOME_MERGED, pb.LANDING_OUTCOME_ALREADY_MERGED, pb.LANDING_OUTCOME_EMPTY)
# A target that moves this often during the checks gives the lane to the next task for a while.
TRIES_IN_A_ROW = 3
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2, 60
MOVE_A_PARENT = "Call roboco_task_start, then roboco_task_submit_up, which moves the work onto it."


@dataclass(frozen=True)
class Entry:
    """One commit that is to land."""

    job: Job
    project: Project
    repository: Repository
    task: TaskRef
    head: str
    message: str
    attempt: int = 0
    """Of the task's landing. 0 for a revert."""

    @property
    def target(self) -> str:
        return target_of(self.repository, self.task.lineage)


@dataclass(frozen=True)
class Candidate:
    """A merge result that has passed the checks."""

    commit: str
    tip: str
    """The target's tip, which is the commit's first parent."""
    tip_at_remote: str | None
    """The same, or None while the remote has no such branch."""
    report: CheckReport


@dataclass(frozen=True)
class Result:
    outcome: pb.LandingOutcome.ValueType
    merge_sha: str = ""
    before_sha: str = ""
    detail: str = ""
    report: CheckReport = field(default_factory=CheckReport)


class Waiting(Exception):
    """The landing goes on by itself, once a person has done what `detail` says."""

    def __init__(self, detail: str, seconds: float | None = None) -> None:
        self.detail = detail
        self.seconds = seconds


type Route = Callable[[Entry, Candidate], Awaitable[Result | None]]
type Lookout = Callable[[Entry], Awaitable[Result | None]]


class Queue:
    def __init__(self, service: Service, catalog: Catalog, jobs: Jobs, checks: Checks) -> None:
        self._db = service.db
        self._catalog = catalog
        self._jobs = jobs
        self._checks = checks
        # Asked before anything is built: has this entry ended some other way, such as by a squash merge?
        self.lookouts: list[Lookout] = []
        # Asked in turn to take a candidate to the default branch. If none does, it is pushed.
        self.routes: list[Route] = []

    async def land(self, entry: Entry) -> Result:
        """Runs in the job of the target's lane. It can be stopped anywhere and run again, and merges only once."""
        try:
            for _ in range(TRIES_IN_A_ROW):
                try:
                    return await self._try(entry)
                except Moved:
                    await self.pushing(entry, None)
            raise Later(FIRST_RETRY_SECONDS)
        except Unreachable as error:
            waiting = Waiting(f"{error.guidance}\nRoboCo keeps trying, and nothing is lost.")
        except PushRefused as error:
            await self.pushing(entry, None)
            if error.reason != "CHECKOUT_IN_THE_WAY":
                return Result(pb.LANDING_OUTCOME_REFUSED, detail=error.guidance)
            waiting = Waiting(error.guidance)
        except Waiting as raised:
            waiting = raised
        await self._announce(entry, clip(captured(waiting.detail), 2000))
        raise Later(waiting.seconds or min(FIRST_RETRY_SECONDS * entry.job.fence, LONGEST_RETRY_SECONDS))

    async def pushing(self, entry: Entry, commit: str | None) -> None:
        """From here on the landing cannot be cancelled. None: it is certain again that nothing was pushed."""
        await self._jobs.write(self._db, entry.job, pushing=commit)

    async def found_merged(self, entry: Entry, merge_sha: str, before_sha: str) -> Result:
        """Git is the truth: work that is in the target has landed, whatever the checks now say of it."""
        ours = merge_sha == entry.job.pushing
        outcome = pb.LANDING_OUTCOME_MERGED if ours else pb.LANDING_OUTCOME_ALREADY_MERGED
        return Result(outcome, merge_sha, before_sha, report=await self._checks.run(entry.repository, merge_sha))

    async def _try(self, entry: Entry) -> Result:
        repository, mirror, head = entry.repository, entry.repository.mirror, entry.head
        at_remote = None
        if not entry.task.lineage:
            at_remote = await self._catalog.sync(repository)
            for lookout in self.lookouts:
                if result := await lookout(entry):
                    return result
        tip = at_remote or await target_tip(repository, entry.task.lineage)
        if await mirror.contains(tip, head):
            return await self.found_merged(entry, *await mirror.merge_of(head, tip))
        try:
            await fork_point(repository, entry.target, tip, head)
        except WrongHistory as error:
            detail = (
                f"{entry.target} was rewritten. {MOVE_A_PARENT}" if await _is_parent(entry) else error.guidance
            )
            return Result(pb.LANDING_OUTCOME_CONFLICT, detail=detail)
        merge = await mirror.merge(tip, head)
        if merge.conflicts:
            return Result(pb.LANDING_OUTCOME_CONFLICT, detail=await _conflict(entry, merge.conflicts))
        if merge.tree == await mirror.tree(tip):
            return Result(pb.LANDING_OUTCOME_EMPTY, tip, tip, report=await self._checks.run(repository, tip))
        # With a fixed time, each try on the same tip builds the same commit.
        time = max(int(entry.job.created_at.timestamp()), await mirror.time_of(tip))
        commit = await mirror.commit(merge.tree, [tip, head], entry.message, time)
        report = await self._checks.judge(repository, commit, tip)
        if report.outcome != pb.CHECK_OUTCOME_PASSED:
            return await _red(entry, report)
        return await self._deliver(entry, Candidate(commit, tip, at_remote, report))

    async def _deliver(self, entry: Entry, candidate: Candidate) -> Result:
        mirror, commit = entry.repository.mirror, candidate.commit
        if entry.task.lineage:
            await self.pushing(entry, commit)
            if not await mirror.move_branch(entry.target, commit, expected=candidate.tip):
                raise Moved
        else:
            for route in self.routes:
                if result := await route(entry, candidate):
                    return result
            await self.pushing(entry, commit)
            await entry.repository.remote.advance(mirror, entry.target, commit, expected=candidate.tip_at_remote)
            await self._catalog.pushed(entry.repository, commit, candidate.tip)
        return Result(pb.LANDING_OUTCOME_MERGED, commit, candidate.tip, report=candidate.report)

    async def _announce(self, entry: Entry, detail: str) -> None:
        """Tells the CEO once for each cause, however often the landing is tried."""
        if detail.partition(":")[0] != entry.job.waiting_for.partition(":")[0]:
            async with self._db.transaction() as tx:
                await self._jobs.write(tx, entry.job, waiting_for=detail)
                if entry.attempt:
                    task_id = entry.task.task_id
                    tx.emit(LandingDelayed(task_id=task_id, attempt=entry.attempt, detail=detail), task_id=task_id)


async def _is_parent(entry: Entry) -> bool:
    return await is_parent(entry.repository, entry.task.task_id)


async def _advice(entry: Entry, mend: str) -> str:
    """A parent goes back to its PM, who writes no code."""
    steps = f"`git pull --no-rebase origin {entry.target}`, {mend}, commit, and submit"
    return f"Add a child whose developer is to run {steps}." if await _is_parent(entry) else f"Run {steps} again."


async def _conflict(entry: Entry, files: list[str]) -> str:
    more = f" and {len(files) - 30} more" if len(files) > 30 else ""
    return (
        f"The work conflicts with {entry.target} in: {', '.join(clip(name, 200) for name in files[:30])}{more}.\n"
        + await _advice(entry, "resolve the conflicts")
    )


async def _red(entry: Entry, report: CheckReport) -> Result:
    target = entry.target
    outputs = [f"$ {check.command}\n{check.output[-1500:]}" for check in report.checks if check.exit_code]
    if report.outcome == pb.CHECK_OUTCOME_RED_BASE:
        outcome, advice = pb.LANDING_OUTCOME_RED_BASE, f"{target} has to be fixed before this can land."
    else:
        outcome, advice = pb.LANDING_OUTCOME_RED, await _advice(entry, "fix what fails")
    lines = [f"The checks fail once the work is merged into {target}. {report.summary} {advice}", *outputs]
    return Result(outcome, detail="\n".join(lines), report=report)
