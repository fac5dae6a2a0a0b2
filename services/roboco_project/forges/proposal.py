"""One pull request of RoboCo's: publishing it, hearing what is said of it, and finding its merge in git."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from hashlib import sha256
from typing import Self

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.project_events_pb2 import PullRequestClosed, PullRequestFaulted, PullRequestOpened
from roboco.project.v1.project_pb2 import WorkSession
from roboco.task.v1.task_pb2 import Task
from roboco_common.database import Queries, Transaction
from roboco_common.errors import Refused
from roboco_common.protodata import moment
from roboco_common.service import Service
from roboco_project.forges import feedback
from roboco_project.forges.forge import CiCheck, Forge, Outcome, Pull, State
from roboco_project.git.branches import branch_of, target_tip
from roboco_project.git.remote import Moved, PushRefused
from roboco_project.git.repository import Repository
from roboco_project.jobs import Later
from roboco_project.sessions import edit_session
from roboco_project.tables import pull_requests

# GitHub takes 65,536 characters.
LONGEST_BODY = 60_000
MOST_REBASED_COMMITS = 250


@dataclass
class Record:
    """What RoboCo remembers of a pull request. Jobs of one lane write it, and that lane runs one at a time."""

    task_id: str
    is_revert: bool
    branch: str
    number: int = 0
    url: str = ""
    state: str = ""
    head_sha: str = ""
    """The reviewed commit that the branch was last brought to."""
    pushed: list[str] = field(default_factory=list)
    """Each commit that RoboCo may have put on the branch. Any other is a person's."""
    pushed_at: datetime | None = None
    text_digest: str = ""
    seen_remarks: list[str] = field(default_factory=list)
    failed_sha: str = ""
    """The commit whose failed CI the author has been told of."""
    fault: str = ""
    faulted_at: datetime | None = None

    @classmethod
    async def of(cls, queries: Queries, task: Task, *, is_revert: bool) -> Self:
        if row := await queries.row(select(pull_requests).filter_by(task_id=task.id, is_revert=is_revert)):
            return cls(**row._asdict())
        # Another company may have a TASK-7 on the same repository.
        return cls(task.id, is_revert, f"{branch_of(task.id)}-{task.uuid[:8]}{'-revert' * is_revert}")

    async def save(self, queries: Queries) -> None:
        values = asdict(self)
        await queries.execute(
            insert(pull_requests)
            .values(values)
            .on_conflict_do_update(constraint=pull_requests.primary_key, set_=values)
        )


class ForeignCommits(Exception):
    """A person has changed the pull request's branch. The argument says so to the author."""


class Proposal:
    def __init__(self, service: Service, forge: Forge, repository: Repository, record: Record) -> None:
        self._db = service.db
        self._clock = service.process.clock
        self._settings = service.process.settings
        self._repository = repository
        self._mirror = repository.mirror
        self.forge = forge
        self.record = record

    async def look(self) -> Pull | None:
        """The pull request as it is now. A person's closing or reopening is noted, and announced."""
        record = self.record
        if not record.number:
            return None
        pull = await self.forge.pull(record.number)
        if pull.target != self._repository.default_branch and pull.state != State.OPEN:
            pull = replace(pull, state=State.CLOSED)
        elif pull.target != self._repository.default_branch:
            raise Refused(
                "PULL_REQUEST_RETARGETED",
                f"{pull.url} now goes to {pull.target}. Point it at {self._repository.default_branch} again, or close it.",
            )
        if pull.state != record.state:
            closed = pull.state == State.CLOSED and not record.is_revert
            closer = (await self.forge.closed_by(pull.number) or "Someone") if closed else ""
            async with self._db.transaction() as tx:
                await self._note(tx, pull)
                if closed:
                    tx.emit(PullRequestClosed(task_id=record.task_id, closed_by=closer), task_id=record.task_id)
        return pull

    async def publish(self, pull: Pull | None, head: str, title: str, body: str) -> Pull:
        """Brings the branch to `head` and the text up to date, and opens the pull request if there is none."""
        record, target = self.record, self._repository.default_branch
        if pull is None or record.head_sha != head or pull.head not in record.pushed:
            at = await self._repository.remote.fetch(self._mirror, record.branch)
            if at and not await self._is_harmless(at, head):
                raise ForeignCommits(
                    f"A person pushed commits to the pull request, and they have not been reviewed. Run "
                    f"`git pull --no-rebase origin {record.branch}`, check what they change, and submit again."
                )
            if at is None or record.head_sha != head:
                await self.push(head, over=at, head=head)
        if pull is None:
            pull = await self.forge.find_pull(record.branch, target)
            if pull is None:
                pull = await self.forge.open_pull(record.branch, target, title, body[:LONGEST_BODY])
                record.text_digest = _digest(title, body)
            async with self._db.transaction() as tx:
                await self._note(tx, pull)
                if not record.is_revert:
                    opened = PullRequestOpened(task_id=record.task_id, number=pull.number, url=pull.url)
                    tx.emit(opened, task_id=record.task_id)
        await self.describe(title, body)
        return pull

    async def push(self, commit: str, *, over: str | None, head: str) -> None:
        """Replaces nothing but `over`, so that a person's push in the meantime is kept."""
        self.record.pushed = [*dict.fromkeys([*self.record.pushed, commit])]
        await self.record.save(self._db)
        await self._repository.remote.push(self._mirror, self.record.branch, commit, expected=over)
        await self._mirror.set_ref(f"refs/heads/{self.record.branch}", commit)
        self.record.head_sha, self.record.pushed_at = head, self._clock.now()
        await self.record.save(self._db)

    async def tip(self) -> str | None:
        """Of the branch, as git last saw it. A forge's API can lag behind a push."""
        return await self._mirror.tip(self.record.branch)

    async def describe(self, title: str, body: str) -> None:
        if self.record.text_digest != _digest(title, body):
            await self.forge.edit_pull(self.record.number, title, body[:LONGEST_BODY])
            self.record.text_digest = _digest(title, body)
            await self.record.save(self._db)

    async def failing_on_target(self, failed: list[CiCheck]) -> set[str]:
        checks = await self.forge.checks(await target_tip(self._repository, [])) if failed else []
        return {_job_name(check) for check in checks if check.outcome == Outcome.FAILED}

    async def hear(self, pull: Pull, checks: list[CiCheck]) -> bool:
        """Sends the task back if people or CI want something new. CI is heard once all of it has ended."""
        record = self.record
        remarks = await feedback.new_requests(self.forge, pull.number, record.seen_remarks)
        if pause := feedback.pause_for(remarks, self._clock.now(), self._settings.forge_review_quiet_seconds):
            raise Later(min(pause, self._settings.forge_poll_seconds))
        settled = record.failed_sha != pull.head and not any(check.outcome == Outcome.RUNNING for check in checks)
        failed = [check for check in checks if settled and check.outcome == Outcome.FAILED]
        inherited = await self.failing_on_target(failed)
        failed = [check for check in failed if _job_name(check) not in inherited][: feedback.MOST_FAILED_CHECKS]
        issues = [
            *map(feedback.issue_of_remark, remarks),
            *[await feedback.issue_of_check(self.forge, it) for it in failed],
        ]
        if issues:
            record.seen_remarks += [remark.id for remark in remarks]
            record.failed_sha = pull.head if failed else record.failed_sha
            await self.send_back(issues)
        return bool(issues)

    async def send_back(self, issues: list[str]) -> None:
        async with self._db.transaction() as tx:
            self.record.fault, self.record.faulted_at = "\n".join(issues), tx.now
            await self.record.save(tx)
            tx.emit(PullRequestFaulted(task_id=self.record.task_id, issues=issues), task_id=self.record.task_id)

    def stands_faulted(self, task: Task) -> bool:
        """Whether the task has not been reviewed again since it was sent back."""
        reviewed = min((moment(approval.time) for approval in task.approvals), default=None)
        return self.record.faulted_at is not None and (reviewed is None or reviewed <= self.record.faulted_at)

    async def merge_in_git(self, pull: Pull, tip: str | None) -> tuple[str, str] | None:
        """The commit that holds a merged pull request, and the target's tip before it. None until git has it."""
        mirror, head, merged = self._mirror, self.record.head_sha, pull.merge_sha
        if not (
            tip and merged and await mirror.resolve(f"{merged}^{{commit}}") and await mirror.contains(tip, merged)
        ):
            return None
        if merged == pull.head and await mirror.contains(tip, head):
            return await mirror.merge_of(head, tip)
        tree, before = await mirror.tree(merged), await mirror.resolve(f"{merged}^") or merged
        # A rebase leaves several commits. Merging the work into any but the first's parent adds nothing else.
        for _ in range(MOST_REBASED_COMMITS):
            earlier = None if await mirror.contains(head, before) else await mirror.resolve(f"{before}^")
            if earlier is None or (await mirror.merge(earlier, head)).tree != tree:
                break
            before = earlier
        return merged, before

    async def _is_harmless(self, at: str, head: str) -> bool:
        """Whether the branch holds nothing of a person's but a merge of the target, or what the author has taken in."""
        if at in self.record.pushed or await self._mirror.contains(head, at):
            return True
        tip = await self._repository.sync() or head
        theirs, ours = (
            await self._mirror.merge(tip, at),
            await self._mirror.merge(tip, self.record.head_sha or head),
        )
        return theirs.tree == ours.tree and not theirs.conflicts

    async def _note(self, tx: Transaction, pull: Pull) -> None:
        def show(session: WorkSession) -> None:
            if session.pr_number != pull.number:
                session.pr_created_at.FromDatetime(tx.now)
            session.pr_number, session.pr_url, session.pr_status = pull.number, pull.url, pull.state
            if pull.state == State.MERGED:
                session.merged_by = pull.merged_by
                session.pr_merged_at.FromDatetime(tx.now)

        self.record.number, self.record.url, self.record.state = pull.number, pull.url, pull.state
        await self.record.save(tx)
        if not self.record.is_revert:
            await edit_session(tx, self.record.task_id, show)

    async def start_over(self) -> None:
        """Forgets a closed pull request, so that another is opened."""
        self.record.number, self.record.state = 0, ""
        await self.record.save(self._db)

    async def retire(self, pull: Pull) -> None:
        """Closes a pull request that will not be merged, and removes the branch of one that was."""
        if pull.state == State.OPEN:
            await self.forge.close_pull(pull.number)
            async with self._db.transaction() as tx:
                await self._note(tx, replace(pull, state=State.CLOSED))
        elif pull.state == State.MERGED:
            # The forge may have removed it already, or may not allow that.
            with suppress(Moved, PushRefused):
                await self._repository.remote.push(self._mirror, self.record.branch, "", expected=pull.head)


def _digest(title: str, body: str) -> str:
    return sha256(f"{title}\n{body}".encode()).hexdigest()


def _job_name(check: CiCheck) -> str:
    """Gitea's Actions end a check's name with what started it."""
    return check.name.removesuffix(" (pull_request)").removesuffix(" (push)")
