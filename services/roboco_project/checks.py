"""Verdicts on commits. A tree that has passed is not checked again, and a red base is not held against a task."""

import asyncio
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.project_events_pb2 import ChecksFinished
from roboco.events.v1.task_events_pb2 import ChecksRequested
from roboco.project.v1.work_pb2 import (
    CHECK_OUTCOME_FAILED,
    CHECK_OUTCOME_PASSED,
    CHECK_OUTCOME_RED_BASE,
    CHECK_OUTCOME_UNKNOWN,
    Check,
    CheckReport,
)
from roboco_common.database import Transaction
from roboco_common.errors import Refused
from roboco_common.redaction import captured
from roboco_common.service import Service
from roboco_project.catalog import Catalog
from roboco_project.fields import slug_of
from roboco_project.git.branches import target_of, target_tip
from roboco_project.git.checks import Outcome, explained_by, passed, run_checks
from roboco_project.git.repository import Repository
from roboco_project.git.scrutiny import without_the_fix
from roboco_project.jobs import Job, Jobs, Order
from roboco_project.tables import passed_checks

FAILED_OUTPUT, PASSED_OUTPUT = 4000, 500
NO_TESTS = "The project has no test command, so no test was run."
FIXES = ("bug", "hotfix")


class Checks:
    def __init__(self, service: Service, catalog: Catalog, jobs: Jobs) -> None:
        self._db = service.db
        self._clock = service.process.clock
        self._catalog = catalog
        self._jobs = jobs
        self._slots = asyncio.Semaphore(service.process.settings.max_running_checks)
        jobs.handle("checks", self._check_task, self._give_up)
        service.consumer.on(ChecksRequested, self._on_requested)

    async def run(self, repository: Repository, commit: str, *, again: bool = False) -> CheckReport:
        """Passed or failed. With `again`, an earlier pass of the same tree does not count."""
        return (await self._run(repository, commit, again=again))[0]

    async def judge(self, repository: Repository, commit: str, base: str) -> CheckReport:
        """Like `run`, but a failure that `base` has too is a red base."""
        report, outcomes = await self._run(repository, commit)
        if report.outcome == CHECK_OUTCOME_FAILED and not await repository.placeholder(base):
            _, before = await self._run(repository, base)
            if explained_by(outcomes, before):
                report.outcome = CHECK_OUTCOME_RED_BASE
                report.summary += f" It fails in the same way on {base[:12]}, without this task's commits."
        return report

    async def _run(
        self, repository: Repository, commit: str, *, again: bool = False
    ) -> tuple[CheckReport, Sequence[Outcome]]:
        tree = await repository.mirror.tree(commit)
        key = {"project": repository.folder.name, "tree": tree, "fingerprint": await repository.fingerprint()}
        earlier = select(passed_checks.c.data).filter_by(**key)
        if again or (data := await self._db.value(earlier)) is None:
            async with self._slots:
                # Whoever had the slot may have checked this very tree.
                if again or (data := await self._db.value(earlier)) is None:
                    outcomes = await self._execute(repository, commit)
                    report = _report(outcomes, commit, tree, "test" in dict(repository.recipe.checks))
                    # A failure is not remembered: it may be the network's, or a flaky test's.
                    if passed(outcomes):
                        row = key | {"data": report.SerializeToString(), "passed_at": self._clock.now()}
                        await self._db.execute(insert(passed_checks).values(row).on_conflict_do_nothing())
                    return report, outcomes
        report = CheckReport.FromString(data)
        report.sha = commit
        return report, ()

    async def _execute(self, repository: Repository, commit: str, only: str | None = None) -> list[Outcome]:
        try:
            outcomes = await run_checks(repository, commit, only=only)
        finally:
            self._catalog.used(repository)
        if not passed(outcomes):
            self._jobs.wait_for_room()
        return outcomes

    async def _on_requested(self, tx: Transaction, event: Event, request: ChecksRequested) -> None:
        task_id, project = request.task.task_id, slug_of(request.task.project)
        await self._jobs.add(
            tx, Order("checks", f"{task_id} {request.attempt}", project, task_id, request, task_id)
        )

    async def _check_task(self, job: Job) -> None:
        request = ChecksRequested.FromString(job.request)
        repository = await self._catalog.repository(await self._catalog.settled(job.project))
        report = await self.judge(repository, request.head_sha, request.base_sha)
        if report.outcome == CHECK_OUTCOME_RED_BASE:
            await self._look_for_a_mended_base(repository, request, report)
        elif report.outcome == CHECK_OUTCOME_PASSED and request.task.branch_reason in FIXES:
            report.remarks.extend(await self._prove_the_fix(repository, request.base_sha, request.head_sha))
        async with self._jobs.finishing(job) as tx:
            _announce(tx, job, report)

    async def _look_for_a_mended_base(
        self, repository: Repository, request: ChecksRequested, report: CheckReport
    ) -> None:
        """If the target has been fixed since the task left it, the author can act on that, so it goes back."""
        try:
            await self._catalog.sync(repository)
        except Refused:
            return
        tip = await target_tip(repository, request.task.lineage)
        if tip != request.base_sha and (await self.run(repository, tip)).outcome == CHECK_OUTCOME_PASSED:
            target = target_of(repository, request.task.lineage)
            report.outcome = CHECK_OUTCOME_FAILED
            report.summary += f" {target} has been fixed since: run `git pull --no-rebase origin {target}`."

    async def _prove_the_fix(self, repository: Repository, base: str, head: str) -> list[str]:
        if "test" not in dict(repository.recipe.checks):
            return []
        commit = await without_the_fix(repository, base, head, await repository.mirror.changes(base, head))
        if commit is None:
            return ["This bug fix adds or changes no test file, so nothing shows that the bug is gone."]
        async with self._slots:
            outcomes = await self._execute(repository, commit, only="test")
        if passed(outcomes):
            return ["The new tests also pass without the fix, so they do not show the bug."]
        if outcomes[-1].name != "test":
            return ["The setup fails without the fix, so it is not known whether the new tests would."]
        _, before = await self._run(repository, base)
        if explained_by(outcomes, before):
            return ["The tests fail without the fix, as they did before this task added its own."]
        return ["The new tests fail without the fix, and pass with it."]

    async def _give_up(self, tx: Transaction, job: Job, refusal: Refused) -> None:
        summary = f"The checks could not be run. {refusal.guidance}"
        head = ChecksRequested.FromString(job.request).head_sha
        _announce(tx, job, CheckReport(outcome=CHECK_OUTCOME_UNKNOWN, sha=head, summary=summary))


def _announce(tx: Transaction, job: Job, report: CheckReport) -> None:
    attempt = ChecksRequested.FromString(job.request).attempt
    tx.emit(ChecksFinished(task_id=job.task_id, attempt=attempt, report=report), task_id=job.task_id)


def _report(outcomes: Sequence[Outcome], commit: str, tree: str, has_tests: bool) -> CheckReport:
    failures = [
        f"The {outcome.name} command "
        + {
            "": f"failed with exit code {outcome.exit_code}.",
            "time": "ran out of time and was stopped.",
            "output": "printed too much and was stopped.",
        }[outcome.stopped_at]
        for outcome in outcomes
        if not outcome.passed
    ]
    names = ", ".join(outcome.name for outcome in outcomes)
    success = [f"Passed: {names}."] * bool(outcomes) + [NO_TESTS] * (not has_tests)
    return CheckReport(
        outcome=CHECK_OUTCOME_FAILED if failures else CHECK_OUTCOME_PASSED,
        sha=commit,
        tree=tree,
        summary=" ".join(failures or success),
        checks=[
            Check(
                name=outcome.name,
                command=captured(outcome.command),
                exit_code=outcome.exit_code,
                timed_out=outcome.stopped_at == "time",
                output=captured(outcome.output)[-(PASSED_OUTPUT if outcome.passed else FAILED_OUTPUT) :],
                seconds=round(outcome.seconds, 3),
            )
            for outcome in outcomes
        ],
    )
