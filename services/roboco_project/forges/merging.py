"""The merge queue's route through a pull request, which takes the place of its push."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import NoReturn

from roboco.project.v1.work_pb2 import LANDING_OUTCOME_MERGED, LANDING_OUTCOME_RED, LANDING_OUTCOME_REFUSED
from roboco.task.v1.task_pb2 import Task
from roboco_common.service import Service
from roboco_project.forges.api import RateLimited
from roboco_project.forges.feedback import issue_of_check
from roboco_project.forges.forge import Behind, CiCheck, NotMerged, Outcome, Pull, State, Unsettled
from roboco_project.forges.proposal import ForeignCommits, Proposal
from roboco_project.forges.proposals import Proposals, inert
from roboco_project.git.remote import Moved
from roboco_project.jobs import Later
from roboco_project.merge_queue import Candidate, Entry, Queue, Result, Waiting

# A wait that should pass by itself goes to the CEO once it has lasted this long.
PATIENCE = timedelta(hours=1)
SOON_SECONDS = 2


class Merging:
    def __init__(self, service: Service, queue: Queue, proposals: Proposals) -> None:
        self._db = service.db
        self._clock = service.process.clock
        self._settings = service.process.settings
        self._queue = queue
        self._proposals = proposals
        queue.lookouts.append(self._look_out)
        queue.routes.append(self._route)

    async def _look_out(self, entry: Entry) -> Result | None:
        """Ends a landing whose pull request was merged or closed, or whose task was sent back."""
        if (
            found := await self._proposals.of(entry.project, entry.task.task_id, is_revert=not entry.attempt)
        ) is None:
            return None
        task, proposal = found
        with _resting():
            pull = await proposal.look()
        if pull and pull.state == State.MERGED:
            return await self._merged(entry, proposal, pull)
        if pull and entry.job.pushing:
            await self._queue.pushing(entry, None)
        if pull and pull.state == State.CLOSED:
            if not entry.attempt:
                await proposal.start_over()
            return Result(LANDING_OUTCOME_REFUSED, detail=f"{pull.url} was closed without a merge.")
        if entry.attempt and proposal.stands_faulted(task):
            return Result(LANDING_OUTCOME_RED, detail=proposal.record.fault)
        return None

    async def _route(self, entry: Entry, candidate: Candidate) -> Result | None:
        found = await self._proposals.of(entry.project, entry.task.task_id, is_revert=not entry.attempt)
        # A repository with no commit has no branch for a pull request to go to.
        if found is None or candidate.tip_at_remote is None:
            return None
        with _resting():
            if await self._proposals.is_wanted(entry.project, found[1]):
                return await self._land(entry, candidate, *found)
        return None

    async def _land(self, entry: Entry, candidate: Candidate, task: Task, proposal: Proposal) -> Result:
        pull = await proposal.look()
        if pull and pull.state != State.OPEN:
            raise Moved
        try:
            pull = await proposal.publish(pull, entry.head, *await self._proposals.text_of(task, proposal))
        except ForeignCommits as error:
            return await self._refuse(entry, proposal, str(error))
        if pull.head != await proposal.tip():
            self._wait(proposal, "The forge has not seen the push yet", SOON_SECONDS)
        checks = await proposal.forge.checks(pull.head, pull.number)
        if entry.attempt and await proposal.hear(pull, checks):
            return Result(LANDING_OUTCOME_RED, detail=proposal.record.fault)
        if not entry.attempt and (failed := [check for check in checks if check.outcome == Outcome.FAILED]):
            return await self._refuse(entry, proposal, await issue_of_check(proposal.forge, failed[0]))
        self._require_green(proposal, checks)
        await self._merge(entry, candidate, proposal, pull)
        if (pull := await proposal.look()) is None or pull.state != State.MERGED:
            self._wait(proposal, "The forge has not finished the merge", SOON_SECONDS)
        return replace(await self._merged(entry, proposal, pull), outcome=LANDING_OUTCOME_MERGED)

    def _require_green(self, proposal: Proposal, checks: list[CiCheck]) -> None:
        record, poll = proposal.record, self._settings.forge_poll_seconds
        if any(check.outcome == Outcome.RUNNING for check in checks):
            self._wait(proposal, "CI is still running on the pull request", poll)
        if open_checks := [check.name for check in checks if check.outcome != Outcome.PASSED]:
            raise Waiting(
                f"CI has not passed, and the author cannot mend that: {', '.join(open_checks)}. It was cancelled, "
                f"fails on the target branch too, or failed on this commit before. Run it again, or merge {record.url}",
                poll,
            )
        # Just after a push, CI may not have reported all of its checks yet.
        since_push = (self._clock.now() - (record.pushed_at or self._clock.now())).total_seconds()
        if (left := self._settings.forge_ci_grace_seconds - since_push) > 0:
            raise Later(left)

    async def _merge(self, entry: Entry, candidate: Candidate, proposal: Proposal, pull: Pull) -> None:
        """The forge makes the merge itself. It gives the tree that was checked if the target has not moved."""
        mirror = entry.repository.mirror
        if await entry.repository.sync() != candidate.tip:
            raise Moved
        try:
            if (await mirror.merge(candidate.tip, pull.head)).tree != await mirror.tree(candidate.commit):
                raise Behind
            await self._queue.pushing(entry, pull.head)
            await proposal.forge.merge(pull, inert(entry.message))
        except NotMerged as refusal:
            await self._queue.pushing(entry, None)
            if isinstance(refusal, Behind) and not await mirror.contains(pull.head, candidate.tip):
                await proposal.push(candidate.commit, over=pull.head, head=entry.head)
                raise Later(min(SOON_SECONDS, self._settings.forge_poll_seconds)) from None
            if isinstance(refusal, Behind | Unsettled):
                self._wait(proposal, "The forge does not say that the pull request can be merged", SOON_SECONDS)
            detail = f"The forge does not let RoboCo merge yet: {refusal}. See to that, or merge {pull.url}"
            raise Waiting(detail, self._settings.forge_poll_seconds) from None

    def _wait(self, proposal: Proposal, what: str, seconds: float) -> NoReturn:
        """A wait that needs nobody. It looks less often as it goes on."""
        waited = self._clock.now() - (proposal.record.pushed_at or self._clock.now())
        seconds = min(max(seconds, waited.total_seconds() / 10), self._settings.forge_poll_seconds)
        raise Waiting(f"{what}: {proposal.record.url}", seconds) if waited > PATIENCE else Later(seconds)

    async def _refuse(self, entry: Entry, proposal: Proposal, issue: str) -> Result:
        """A task goes back to its author. A revert has none, and is given up."""
        if entry.attempt:
            await proposal.send_back([issue])
        elif pull := await proposal.look():
            await proposal.retire(pull)
            await proposal.start_over()
        return Result(LANDING_OUTCOME_RED, detail=issue)

    async def _merged(self, entry: Entry, proposal: Proposal, pull: Pull) -> Result:
        result = await self._proposals.merged(entry, proposal, pull)
        if not entry.attempt:
            await proposal.retire(pull)
        return result


@contextmanager
def _resting() -> Iterator[None]:
    """A rate limit passes by itself, and is nothing for the CEO."""
    try:
        yield
    except RateLimited as limit:
        raise Later(limit.seconds) from None
