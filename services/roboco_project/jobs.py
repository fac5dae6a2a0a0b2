"""Slow work as durable jobs. A job whose process dies is taken again at once, by this process or a replica.

A job's lease is a lock on its lane's file, which the kernel frees when the holder dies. Its fence is a number in
its row, which stops a taker that was overtaken or cancelled from writing.
"""

import asyncio
import contextvars
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any

from google.protobuf.message import Message
from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from roboco_common.database import Queries, Transaction
from roboco_common.errors import Internal, Refused, Unavailable
from roboco_common.redaction import captured
from roboco_common.service import Service
from roboco_common.statements import AnyRow
from roboco_common.tracing import span, traceparent
from roboco_project.git.folders import try_lock
from roboco_project.git.remote import Unreachable
from roboco_project.tables import jobs

log = logging.getLogger(__name__)

MAX_CRASHES = 3
LONGEST_WAIT = 3600
# How soon this process notices what a replica did.
LOOK_AGAIN_SECONDS = 1.0
# An answer that nobody came back for is out of date after this.
ANSWER_KEPT = timedelta(seconds=30)

type Job = AnyRow
type Work = Callable[[Job], Awaitable[Message | None]]
type OnFailure = Callable[[Transaction, Job, Refused], Awaitable[None]]

_UNFINISHED = jobs.c.finished_at.is_(None)
_QUEUED = select(jobs.c.id, jobs.c.project, jobs.c.lane, jobs.c.due_at).where(_UNFINISHED).order_by(jobs.c.id)


class Later(Exception):
    """The job cannot go on yet. Others in its lane may go first."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Fenced(Exception):
    """The job was cancelled or taken over."""


@dataclass(frozen=True)
class Order:
    kind: str
    key: str
    project: str
    lane: str
    request: Message
    task_id: str = ""


class Jobs:
    def __init__(self, service: Service, folder_of: Callable[[str], Path]) -> None:
        self._db = service.db
        self._clock = service.process.clock
        self._home = service.process.home
        self._folder_of = folder_of
        self._kinds: dict[str, tuple[Work, OnFailure | None]] = {}
        self._running: dict[tuple[str, str], tuple[int, asyncio.Task[None]]] = {}
        self._changed = asyncio.Event()
        self._closed = False
        self._loop = service.every("jobs", 30, self._dispatch)
        service.process.on_stop.push_async_callback(self._close)

    def handle(self, kind: str, work: Work, on_failure: OnFailure | None = None) -> None:
        """`work` may run more than once. It returns the job's result, or ends the job itself with `finishing`."""
        self._kinds[kind] = work, on_failure

    async def add(self, tx: Transaction, order: Order) -> None:
        values = vars(order) | {"key": f"{order.kind} {order.key}", "request": order.request.SerializeToString()}
        times = {"created_at": tx.now, "due_at": tx.now}
        await tx.execute(insert(jobs).on_conflict_do_nothing(), **values, **times, traceparent=traceparent())
        tx.after_commit(self._loop.wake)

    async def ask(self, order: Order, seconds: float) -> Job:
        """Starts the job unless it is under way, and waits. Its result or refusal is handed out once."""
        mine = jobs.c.key == f"{order.kind} {order.key}"
        stale = jobs.c.finished_at < self._clock.now() - ANSWER_KEPT
        await self._db.execute(delete(jobs).where(mine, stale, jobs.c.failure.is_(None)))

        async def look() -> Job:
            while (job := await self._db.row(select(jobs).where(mine))) is None:
                async with self._db.transaction() as tx:
                    await self.add(tx, order)
            return job

        job = await self.until(look, lambda job: job.finished_at is not None, seconds)
        if job.finished_at:
            await self._db.execute(delete(jobs).where(jobs.c.id == job.id))
        if job.failure:
            raise Refused(job.failure, job.guidance)
        return job

    async def until[T](self, look: Callable[[], Awaitable[T]], done: Callable[[T], bool], seconds: float) -> T:
        """Looks again whenever a job ends, until what it sees is done or the time is up."""
        deadline = time.monotonic() + min(seconds, LONGEST_WAIT)
        while True:
            changed = self._changed
            if done(seen := await look()) or (left := deadline - time.monotonic()) <= 0:
                return seen
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), min(left, LOOK_AGAIN_SECONDS))

    async def write(self, queries: Queries, job: Job, **values: Any) -> None:
        held = update(jobs).where(jobs.c.id == job.id, jobs.c.fence == job.fence, _UNFINISHED)
        if not await queries.execute(held.values(values)):
            raise Fenced

    @asynccontextmanager
    async def finishing(self, job: Job, **values: Any) -> AsyncIterator[Transaction]:
        """The job ends in one transaction with what it has to record."""
        async with self._db.transaction() as tx:
            await self.write(tx, job, finished_at=tx.now, **values)
            yield tx

    async def cancel(self, tx: Transaction, *which: ColumnElement[bool]) -> None:
        """Ends the unfinished jobs that match, unless they may have pushed."""
        ended = await tx.values(
            update(jobs)
            .where(*which, _UNFINISHED, jobs.c.pushing.is_(None))
            .values(finished_at=tx.now, failure="CANCELLED", guidance="The task has ended. Stop.")
            .returning(jobs.c.id)
        )
        tx.after_commit(lambda: [task.cancel() for job_id, task in self._running.values() if job_id in ended])

    async def _dispatch(self) -> float | None:
        pauses = []
        for queued in await self._db.rows(_QUEUED):
            lane = queued.project, queued.lane
            if (due_in := (queued.due_at - self._clock.now()).total_seconds()) > 0:
                pauses.append(due_in)
            elif lane not in self._running and not self._closed:
                task = asyncio.create_task(self._lease(queued), context=contextvars.Context())
                self._running[lane] = queued.id, task
                task.add_done_callback(lambda _, lane=lane: self._ended(lane))  # type: ignore[misc]
        return min(pauses, default=None)

    def _ended(self, lane: tuple[str, str]) -> None:
        del self._running[lane]
        self._changed.set()
        self._changed = asyncio.Event()
        self._loop.wake()

    async def _lease(self, queued: AnyRow) -> None:
        # Lanes share 4,096 files, so the files need no removal, which would race with a taker.
        file = self._folder_of(queued.project) / "lanes" / sha256(queued.lane.encode()).hexdigest()[:3]
        take = update(jobs).where(jobs.c.id == queued.id, _UNFINISHED, jobs.c.due_at <= self._clock.now())
        try:
            with try_lock(file) as leased:
                if leased:
                    if job := await self._db.row(take.values(fence=jobs.c.fence + 1).returning(jobs)):
                        with suppress(Fenced), span(f"job {job.kind}", job.traceparent, task_id=job.task_id):
                            await self._run(job)
                    return
        except Exception as error:
            log.warning("A job is put off: %s", error, exc_info=not isinstance(error, Refused | OSError))
        await asyncio.sleep(LOOK_AGAIN_SECONDS)

    def wait_for_room(self) -> None:
        """On a full disk a failure says nothing about the work, so the job is put off."""
        if self._home.is_full:
            raise Later(LOOK_AGAIN_SECONDS)

    async def _attempt(self, work: Work, job: Job) -> Message | None:
        self.wait_for_room()
        try:
            return await work(job)
        except Refused, OSError:
            self.wait_for_room()
            raise

    async def _run(self, job: Job) -> None:
        work, on_failure = self._kinds[job.kind]
        try:
            if (result := await self._attempt(work, job)) is not None:
                await self.write(self._db, job, finished_at=self._clock.now(), result=result.SerializeToString())
            return None
        except Later as later:
            return await self.write(self._db, job, due_at=self._clock.now() + timedelta(seconds=later.seconds))
        except Refused as error:
            if isinstance(error, Unavailable) and not isinstance(error, Unreachable):
                raise
            refusal = error
        except Fenced:
            raise
        except Exception as error:
            log.error("The job %s failed.", job.key, exc_info=error)
            if job.crashes + 1 < MAX_CRASHES:
                due = self._clock.now() + timedelta(seconds=1)
                return await self.write(self._db, job, crashes=job.crashes + 1, due_at=due)
            refusal = Internal("INTERNAL", f"RoboCo failed at this, and its log has more: {error!r}")
        refusal = Refused(refusal.reason, captured(str(refusal)))
        async with self.finishing(job, failure=refusal.reason, guidance=refusal.guidance) as tx:
            if on_failure:
                await on_failure(tx, job, refusal)
        return None

    async def _close(self) -> None:
        self._closed = True
        tasks = [task for _, task in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
