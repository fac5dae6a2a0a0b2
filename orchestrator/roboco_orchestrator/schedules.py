"""PM scans, daily reports and the Board's sessions. Each is plain code, and wakes a model only if it finds something."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from cronsim import CronSim
from sqlalchemy import select

from roboco.task.v1.task_pb2 import WAIT_DEPENDENCY, Task
from roboco.task.v1.task_service_pb2 import ListTasksRequest
from roboco_common.company import BOARD, CEO, SYSTEM, Role
from roboco_common.database import Transaction
from roboco_common.lifecycle import BLOCKED, CLAIMED, IN_PROGRESS
from roboco_common.protodata import moment
from roboco_common.redaction import clip
from roboco_orchestrator import holds, wakes
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import first_time, lock_company, set_mark
from roboco_orchestrator.tables import completions, marks

DEADLINE_NEAR = timedelta(hours=24)
MOST_LISTED = 25

CELL_REPORT = "Post your cell's daily report in #pm-all: what landed, what is open, any concern. Mention nobody."
MAIN_REPORT = (
    "Read the cells' reports in #pm-all, and post the daily report in #main-pm-board: status, what landed, "
    "blockers, risks and your recommendations. Mention nobody."
)
STRATEGY = (
    "This is your weekly strategy session. Review the week, adjust priorities, and set the next week's focus."
)
MARKETING = "This is your weekly sync. Decide what deserves an announcement, and agree it with the Product Owner."
PLANNING = "Quarterly planning: review the quarter, and decide the priorities of the next."

# Given the open tasks and when the schedule last came.
Job = Callable[[Transaction, Sequence[Task], datetime], Awaitable[None]]


async def convene_board(office: Office, tx: Transaction, agenda: str, sender: str) -> list[str]:
    company = office.company
    attendees = company.having(Role.PRODUCT_OWNER) + company.having(Role.HEAD_MARKETING)
    for slug in attendees:
        part = f"Post your view there, and mention @{attendees[0]}, who chairs."
        if slug == attendees[0]:
            part = (
                "You chair it. Post your view there, wait for any other attendee's, post the decisions, "
                "and notify the Main PM of what is to be done."
            )
        text = (
            f"A Board meeting of {' and '.join(attendees)} is on in #board-private. {part} The agenda:\n{agenda}"
        )
        await wakes.add(office, tx, slug, "meeting", text, sender)
    return attendees


class Schedules:
    def __init__(self, office: Office) -> None:
        self._office = office
        settings, company = office.settings, office.company
        main_pm = company.first(Role.MAIN_PM)
        self._jobs: dict[str, tuple[str, Job]] = {
            "main scan": (settings.main_scan_cron, partial(self._scan, main_pm, BOARD)),
            "main report": (
                settings.main_report_cron,
                partial(self._review, main_pm, None, "report", MAIN_REPORT),
            ),
            "planning": (settings.planning_cron, self._plan_the_quarter),
        }
        for name, cron, role, brief in (
            ("strategy", settings.strategy_cron, Role.PRODUCT_OWNER, STRATEGY),
            ("marketing", settings.marketing_cron, Role.HEAD_MARKETING, MARKETING),
        ):
            self._jobs[name] = (cron, partial(self._review, company.first(role), None, "schedule", brief))
        for cell in company.cells:
            pm = company.first(Role.CELL_PM, cell)
            self._jobs[f"{cell} scan"] = (settings.cell_scan_cron, partial(self._scan, pm, cell))
            self._jobs[f"{cell} report"] = (
                settings.cell_report_cron,
                partial(self._review, pm, cell, "report", CELL_REPORT),
            )

    async def keep(self) -> float:
        """Runs what is due, once however long RoboCo was down, and returns the seconds until the next is."""
        office = self._office
        now = office.clock.now()
        named = select(marks).where(marks.c.name.in_(self._jobs))
        last = {mark.name: mark.at for mark in await office.db.rows(named)}
        if due := [name for name in self._jobs if name not in last or self._next(name, last[name]) <= now]:
            tasks = await self._open_tasks() if last else []
            async with office.db.transaction() as tx:
                await lock_company(tx)
                # While the company is held, every task looks stuck, and reports would pile up.
                if any(hold.agent == holds.COMPANY for hold in await holds.current(tx)) and last:
                    return 60
                still = {mark.name: mark.at for mark in await tx.rows(named)}
                for name in due:
                    if name in last and still[name] == last[name]:
                        await self._jobs[name][1](tx, tasks, last[name])
                    await set_mark(tx, name)
        return min((self._next(name, now) - now).total_seconds() for name in self._jobs)

    def _next(self, name: str, after: datetime) -> datetime:
        zone = self._office.company.timezone
        if zone:
            return next(CronSim(self._jobs[name][0], after.astimezone(zone)))
        # The machine's zone has no name here, but a naive time is read in it, summer time included.
        return next(CronSim(self._jobs[name][0], after.astimezone().replace(tzinfo=None))).astimezone()

    async def _open_tasks(self) -> list[Task]:
        tasks: list[Task] = []
        request = ListTasksRequest(open_only=True, page_size=200)
        while True:
            page = await self._office.tasks.ListTasks(request)
            tasks += [task for task in page.tasks if any(self._findings(task))]
            if not page.next_page_token:
                return tasks
            request.page_token = page.next_page_token

    def _findings(self, task: Task) -> Iterator[tuple[str, str, str]]:
        """Whose scan it concerns, its kind, and its words. A PM cannot help with what waits for the CEO."""
        now, hours = self._office.clock.now(), self._office.settings.scan_stuck_hours
        if task.turn.actor in (CEO, task.owner):
            return
        quiet = now - moment(task.update_time) > timedelta(hours=hours)
        if quiet and task.status in (CLAIMED, IN_PROGRESS) and not task.is_parent:
            yield task.team, "stuck", f"{task.assigned_to} has not moved it for over {hours:g} hours"
        if quiet and task.status == BLOCKED:
            yield task.team, "blocked", f"it has been blocked for over {hours:g} hours"
        if task.turn.wait == WAIT_DEPENDENCY and task.turn.overdue:
            yield BOARD, "dependency", "it has waited too long for another task"
        if task.HasField("deadline") and moment(task.deadline) - now < DEADLINE_NEAR:
            yield task.team, "deadline", f"it is due by {task.deadline.ToJsonString()}"

    async def _scan(self, pm: str | None, team: str, tx: Transaction, tasks: Sequence[Task], _: datetime) -> None:
        lines: list[str] = []
        for task in tasks:
            for concerns, kind, words in self._findings(task):
                name = f"finding {task.id} {kind} {task.advances}"
                if pm and concerns == team and len(lines) < MOST_LISTED and await first_time(tx, name):
                    lines.append(
                        f"- {task.id} {clip(task.title, 80)!r}: {words}. {clip(task.turn.description, 150)}"
                    )
        if pm and lines:
            text = "\n".join(["Your periodic scan found these. Act where it helps.", *lines])
            await wakes.add(self._office, tx, pm, "scan", text)

    async def _landed(self, tx: Transaction, team: str | None, since: datetime) -> str:
        query = select(completions).where(completions.c.at > since).order_by(completions.c.at.desc())
        rows = await tx.rows((query.where(completions.c.team == team) if team else query).limit(MOST_LISTED))
        lines = [f"- {row.task_id} {row.title!r} ({row.team})" for row in rows]
        return "\n".join(["The latest tasks completed since the last one:", *lines]) if lines else ""

    async def _review(
        self,
        agent: str | None,
        team: str | None,
        reason: str,
        brief: str,
        tx: Transaction,
        _: object,
        since: datetime,
    ) -> None:
        if agent and (landed := await self._landed(tx, team, since)):
            await wakes.add(self._office, tx, agent, reason, f"{brief}\n{landed}")

    async def _plan_the_quarter(self, tx: Transaction, _: object, since: datetime) -> None:
        if landed := await self._landed(tx, None, since):
            await convene_board(self._office, tx, f"{PLANNING}\n{landed}", SYSTEM)
