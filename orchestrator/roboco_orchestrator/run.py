"""One run from its record to its end: reserve the task, open the checkout, brief the agent and run it."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

from sqlalchemy import select, update

from roboco.messaging.v1.messaging_pb2 import CatchUpRequest
from roboco.messaging.v1.messaging_pb2_grpc import MessagingServiceStub
from roboco.orchestrator.v1 import run_pb2 as pb
from roboco.project.v1.project_pb2 import GetProjectRequest
from roboco.project.v1.project_pb2_grpc import ProjectServiceStub
from roboco.task.v1.task_pb2 import Task
from roboco.task.v1.task_service_pb2 import (
    ClaimTaskRequest,
    GetTaskRequest,
    OpenWorkspaceRequest,
    ResumeTaskRequest,
)
from roboco_common import metrics, tracing
from roboco_common.errors import Refused, SetupError, Unavailable
from roboco_common.identity import Caller
from roboco_common.protodata import moment
from roboco_common.quoting import quoted
from roboco_common.statements import AnyRow
from roboco_orchestrator import wakes
from roboco_orchestrator.blueprints import compose
from roboco_orchestrator.endings import Endings, Verdict
from roboco_orchestrator.identity import Identity
from roboco_orchestrator.ladder import OUTAGE_OF
from roboco_orchestrator.office import Office
from roboco_orchestrator.opening import Briefing
from roboco_orchestrator.records import FAILURES, get_run, run_id, set_state
from roboco_orchestrator.runner import Ending, Entry, Exit, Launch, Runner
from roboco_orchestrator.supervision import DISK_IS_FULL, Supervision, patiently, working_state
from roboco_orchestrator.tables import runs

log = logging.getLogger(__name__)

# The run's end revokes its token. This only has to outlast any run.
TOKEN_LIFETIME = timedelta(days=365)
OUTCOMES = {
    Ending.FINISHED: pb.OUTCOME_QUIT_EARLY,
    Ending.STOPPED: pb.OUTCOME_STOPPED,
    Ending.CRASHED: pb.OUTCOME_CRASHED,
    Ending.NO_CONVERSATION: pb.OUTCOME_CRASHED,
    Ending.HUNG: pb.OUTCOME_STUCK,
    Ending.NO_TOOLS: pb.OUTCOME_STOPPED,
}


class Run:
    def __init__(
        self, office: Office, identity: Identity, endings: Endings, runner: Runner, supervision: Supervision
    ) -> None:
        self._office = office
        self._identity = identity
        self._endings = endings
        self._runner = runner
        self._supervision = supervision
        self._run = supervision.run
        self._this_run = update(runs).where(runs.c.number == self._run.number)

    async def carry_out(self, cause: str) -> None:
        run, supervision = self._run, self._supervision
        with tracing.span(
            f"run {run.agent}", cause, agent=run.agent, task_id=run.task_id, run_id=run_id(run.number)
        ):
            writing = asyncio.create_task(supervision.recorder.keep_writing())
            try:
                verdict = await self._work()
            except Unavailable as refusal:
                verdict = Verdict(pb.OUTCOME_STOPPED, str(refusal))
            except Exception as error:
                if not isinstance(error, Refused | SetupError | OSError):
                    log.exception("%s failed", run_id(run.number))
                verdict = Verdict(pb.OUTCOME_CRASHED, str(error) or repr(error))
            finally:
                writing.cancel()
            # Judged now: the end cannot be recorded until there is room again.
            if verdict.outcome in FAILURES and self._office.process.home.is_full:
                verdict = DISK_IS_FULL
            await patiently(supervision.recorder.flush)
            words, idle = supervision.closing_words, not supervision.worked
            await patiently(lambda: self._endings.end(run.number, verdict, words, idle))

    async def _work(self) -> Verdict:
        run, supervision = self._run, self._supervision
        briefing = Briefing(run.agent)
        if run.task_id and (unneeded := await self._prepare_task(briefing)):
            return unneeded
        # A checkout can take minutes, in which the money may have run out.
        if held := await supervision.reason_to_stop(run):
            return held
        token = await self._begin(briefing)
        launch = self._launch(briefing, token, run.conversation, run.resumed)
        cause = moment(briefing.task.turn.start_time) if briefing.task else run.started_at
        metrics.WAKE_TIME.record((self._office.clock.now() - cause).total_seconds())
        ended = await self._runner.run(launch, supervision)
        if ended.ending == Ending.NO_CONVERSATION and run.resumed:
            supervision.saw(Entry("note", "The earlier conversation cannot be resumed. Starting afresh."))
            conversation = str(uuid4())
            await self._office.db.execute(self._this_run.values(conversation=conversation, resumed=False))
            ended = await self._runner.run(self._launch(briefing, token, conversation, resume=False), supervision)
        return supervision.verdict or await self._judge(ended)

    async def _prepare_task(self, briefing: Briefing) -> Verdict | None:
        """Returns a verdict if the run turns out not to be needed."""
        run, tasks, supervision = self._run, self._office.tasks, self._supervision
        try:
            if run.reason == "claim":
                await tasks.ClaimTask(ClaimTaskRequest(task_id=run.task_id, agent=run.agent))
            elif run.reason == "resume":
                await tasks.ResumeTask(ResumeTaskRequest(task_id=run.task_id, agent=run.agent))
            found = await tasks.GetTask(GetTaskRequest(task_id=run.task_id, with_children=True))
            briefing.task, briefing.children = found.task, found.children
            try:
                await self._open_checkout(briefing, found.task)
            except Refused as refusal:
                # A checkout that cannot be made may be the very blocker that the PM is called for.
                if run.reason != "unblock":
                    raise
                briefing.checkout.remarks.append(f"You have no checkout. {refusal}")
        except Refused:
            # Losing a race is nobody's failure. The same refusal for an unchanged turn would come for ever.
            briefing.task = await self._office.task(run.task_id)
            if supervision.has_turn(briefing.task) or briefing.task.version == run.task_version:
                raise
        if supervision.has_turn(briefing.task):
            return supervision.verdict
        return Verdict(pb.OUTCOME_STOPPED, f"{run.task_id} had moved on before the run began.")

    async def _open_checkout(self, briefing: Briefing, task: Task) -> None:
        office, supervision = self._office, self._supervision
        request = OpenWorkspaceRequest(task_id=task.id, agent=self._run.agent, wait_seconds=2)
        # An approving PM reads the evidence and the diff, so a clone and its setup command would be wasted.
        needed = task.project and task.turn.action != "complete"
        while needed and supervision.has_turn(task) and not supervision.stop.is_set():
            opened = await office.tasks.OpenWorkspace(request)
            briefing.task = task = opened.task
            if opened.checkout.ready:
                found = await office.process.clients(ProjectServiceStub).GetProject(
                    GetProjectRequest(slug=task.project)
                )
                briefing.checkout, briefing.project = opened.checkout, found.project
                return

    async def _begin(self, briefing: Briefing) -> str:
        """Adds the news to the briefing, and returns the run's token."""
        run, office = self._run, self._office
        # The channels are a courtesy: all that the agent must know is in the task and its wakes.
        with suppress(Refused, TimeoutError):
            async with asyncio.timeout(2):
                known = await wakes.known_messages(office.db, run.agent, run.task_id)
                request = CatchUpRequest(agent=run.agent, task_id=run.task_id, known_message_ids=known)
                briefing.catch_up = (await office.process.clients(MessagingServiceStub).CatchUp(request)).text
        agent = office.company.agents[run.agent]
        caller = Caller(agent.slug, agent.role, agent.cell, run_id(run.number), run.task_id, tracing.traceparent())
        async with office.db.transaction() as tx:
            await set_state(tx, run.number, working_state(run))
            if trace_id := tracing.trace_id():
                await tx.execute(self._this_run.values(trace_id=trace_id))
            briefing.news = await wakes.deliver(tx, run.agent, run)
            if run.task_id:
                earlier = (runs.c.task_id == run.task_id, runs.c.number < run.number, runs.c.model_calls > 0)
                last = await tx.row(select(runs).where(*earlier).order_by(runs.c.number.desc()).limit(1))
                briefing.interruption = _interruption(last) if last and last.role == run.role else ""
            token = await self._identity.issue(tx, caller, TOKEN_LIFETIME)
            # After the token, so that a run which another replica has just ended is left with none.
            if (await get_run(tx, run.number, lock=True)).ended_at:
                raise Unavailable("LEASE_LOST", "Its lease ran out.")
        office.announce()
        return token.secret

    def _launch(self, briefing: Briefing, token: str, conversation: str, resume: bool) -> Launch:
        office, checkout = self._office, briefing.checkout
        home = office.conversation_folder(conversation)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        launch = Launch(
            model=self._run.model,
            blueprint=compose(office.process.home, office.company, self._run.agent),
            opening=briefing.text(resume),
            conversation=conversation,
            resume=resume,
            cwd=home,
            home=home,
            mcp_url=office.process.endpoints.mcp_url,
            token=token,
        )
        if not checkout.ready:
            return launch
        return replace(
            launch,
            cwd=Path(checkout.path),
            writable=[Path(path) for path in (checkout.path, *checkout.writable_paths)],
            readable=[Path(path) for path in checkout.readable_paths],
            environment=dict(checkout.environment),
        )

    async def _judge(self, ended: Exit) -> Verdict:
        if ended.ending in OUTAGE_OF:
            return Verdict(OUTCOMES.get(ended.ending, pb.OUTCOME_PROVIDER_LIMITED), ended.detail, ended)
        if self._run.task_id:
            task = await self._office.task(self._run.task_id)
            if not self._supervision.has_turn(task):
                return self._supervision.handed_over(task)
        return Verdict(OUTCOMES[ended.ending], ended.detail)


def _interruption(last: AnyRow) -> str:
    if last.outcome in (pb.OUTCOME_DONE, pb.OUTCOME_WAITING):
        return ""
    return (
        f"{last.agent}'s last run on this task was cut off. Its files are still here, committed or not, "
        f"so look at `git status` and `git log` before you redo anything. The cause:\n{quoted(last.detail)}"
    )
