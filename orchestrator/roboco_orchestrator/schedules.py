"""PM scans, daily reports and the Board's sessions. Each wakes a model only if it finds something."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from cronsim import CronSim
from sqlalchemy import select

from roboco_common.company import BOARD, SYSTEM, Role
from roboco_common.database import Queries, Transaction
from roboco_orchestrator import holds, wakes
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import first_time, lock_company, set_mark
from roboco_orchestrator.scans import Finding, Scanner
from roboco_orchestrator.tables import completions, marks

MOST_LISTED = 25
HELD_SECONDS = 60

SCAN = "Your periodic scan found these. Act where it helps."
CELL_REPORT = "Post your cell's daily report in #pm-all: what landed, what is open, any concern. Mention nobody."
MAIN_REPORT = (
    "Read the cells' reports in #pm-all, and post the daily report in #main-pm-board: status, what landed, "
    "blockers, risks and your recommendations. Mention nobody."
)
STRATEGY = "This is your weekly strategy session. Review the week, adjust priorities, and set next week's focus."
MARKETING = "This is your weekly sync. Decide what deserves an announcement, and agree it with the Product Owner."
PLANNING = "Quarterly planning: review the quarter, and decide the priorities of the next."


@dataclass(frozen=True)
class Schedule:
    name: str
    cron: str
    # The reason of the run that it starts.
    reason: str
    brief: str
    agent: str | None = None
    # None: the whole company.
    team: str | None = None


def schedules_of(office: Office) -> list[Schedule]:
    settings, first = office.settings, office.company.first
    found = [
        Schedule("main scan", settings.main_scan_cron, "scan", SCAN, first(Role.MAIN_PM), BOARD),
        Schedule("main report", settings.main_report_cron, "report", MAIN_REPORT, first(Role.MAIN_PM)),
        Schedule("strategy", settings.strategy_cron, "schedule", STRATEGY, first(Role.PRODUCT_OWNER)),
        Schedule("marketing", settings.marketing_cron, "schedule", MARKETING, first(Role.HEAD_MARKETING)),
        Schedule("planning", settings.planning_cron, "meeting", PLANNING),
    ]
    for cell in office.company.cells:
        pm = first(Role.CELL_PM, cell)
        found.append(Schedule(f"scan of {cell}", settings.cell_scan_cron, "scan", SCAN, pm, cell))
        found.append(Schedule(f"report of {cell}", settings.cell_report_cron, "report", CELL_REPORT, pm, cell))
    return found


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
        opening = f"A Board meeting of {' and '.join(attendees)} is on in #board-private."
        await wakes.add(office, tx, slug, "meeting", f"{opening} {part} The agenda:\n{agenda}", sender)
    return attendees


class Schedules:
    def __init__(self, office: Office) -> None:
        self._office = office
        self._all = schedules_of(office)

    async def keep(self) -> float:
        """Runs what is due, once however long RoboCo was down, and returns the seconds until the next is."""
        office, now = self._office, self._office.clock.now()
        if due := await self._due(office.db, now):
            # Nobody could act on a finding now, and reports would pile up.
            if any(due.values()) and holds.stop_everyone(await holds.current(office.db), now):
                return HELD_SECONDS
            scans = any(schedule.reason == "scan" and since for schedule, since in due.items())
            findings = [finding async for finding in Scanner(office).findings()] if scans else []
            async with office.db.transaction() as tx:
                await lock_company(tx)
                for schedule, since in (await self._due(tx, now)).items():
                    if since:
                        await self._run(tx, schedule, since, findings)
                    await set_mark(tx, schedule.name)
        return min((self._next(schedule, now) - now).total_seconds() for schedule in self._all)

    async def _due(self, db: Queries, now: datetime) -> dict[Schedule, datetime | None]:
        """Each with the time that it last came. One that never has only begins to count."""
        rows = await db.rows(select(marks).where(marks.c.name.in_([schedule.name for schedule in self._all])))
        times = {mark.name: mark.at for mark in rows}
        last = {schedule: times.get(schedule.name) for schedule in self._all}
        return {schedule: at for schedule, at in last.items() if at is None or self._next(schedule, at) <= now}

    def _next(self, schedule: Schedule, after: datetime) -> datetime:
        # The machine's own zone has no name here, but a naive time is read in it, summer time included.
        local = self._office.local(after).replace(tzinfo=self._office.company.timezone)
        return next(CronSim(schedule.cron, local)).astimezone()

    async def _run(
        self, tx: Transaction, schedule: Schedule, since: datetime, findings: Sequence[Finding]
    ) -> None:
        lines: list[str] = []
        if schedule.reason == "scan":
            for finding in findings:
                if (
                    finding.team == schedule.team
                    and len(lines) < MOST_LISTED
                    and await first_time(tx, finding.key)
                ):
                    lines.append(f"- {finding.text}")
        else:
            query = select(completions).where(completions.c.at > since).order_by(completions.c.at.desc())
            query = query.where(completions.c.team == schedule.team) if schedule.team else query
            landed = await tx.rows(query.limit(MOST_LISTED))
            lines = [f"- Completed: {task.task_id} {task.title!r} ({task.team})" for task in landed]
        text = "\n".join([schedule.brief, *lines])
        if lines and schedule.reason == "meeting":
            await convene_board(self._office, tx, text, SYSTEM)
        elif lines and schedule.agent:
            await wakes.add(self._office, tx, schedule.agent, schedule.reason, text)
