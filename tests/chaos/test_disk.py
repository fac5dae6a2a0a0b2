"""A disk that fills up, and what keeps it from doing so. The model is scripted."""

import asyncio
import errno
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from shutil import which

import pytest

from roboco_common.bus import Record, postgres
from roboco_common.home import SERVICES, Home
from roboco_project import checks as project_checks
from roboco_project.git.checks import run_checks
from tests.chaos import checks
from tests.chaos.clients import Clients
from tests.chaos.faults import Fault
from tests.chaos.trial import Plan, Trial
from tests.support.company import eventually

ON_A_SMALL_DISK = 'mkdir "$ROBOCO_HOME" && mount -t tmpfs -o size=160m,mode=700 disk "$ROBOCO_HOME" && exec "$@"'


class FullDisk(Trial):
    """The home is a small disk in a mount namespace of the company's own. Each fault fills it to the last byte."""

    async def _start(self):
        await super()._start([which("unshare"), "--map-root-user", "--mount", "sh", "-c", ON_A_SMALL_DISK, "sh"])
        self.roboco.home = Home(Path(f"/proc/{self.roboco.process.pid}/root{self.roboco.home.path}"))

    async def _torment(self):
        for number in range(self.plan.faults):
            await self._until_due(number + 0.5)
            self.clients.outages.clear()
            ballast = self.roboco.home.path / "ballast"
            with ballast.open("wb", buffering=0) as file:
                while not any("No space left" in outage for outage in self.clients.outages):
                    fill(file)
                    await asyncio.sleep(0.05)
                for _ in range(int(self.plan.longest_freeze / 0.05)):
                    fill(file)
                    await asyncio.sleep(0.05)
            ballast.unlink()
            self.inflicted.append(Fault("disk", "fill"))
            self.say("The disk was full.")


def fill(file):
    with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
        while True:
            file.write(bytes(1 << 20))


async def test_a_full_disk_loses_nothing_and_work_goes_on_once_there_is_room(tmp_path):
    trial = FullDisk(Plan("postgres", tasks=2, faults=1, seed=1, seconds=240, longest_freeze=2), tmp_path)

    assert await trial.run() == []
    assert (len(trial.completed), len(trial.inflicted), trial.rescues) == (2, 1, [])


async def test_a_run_that_meets_a_full_disk_makes_no_further_model_call_and_has_not_failed(
    start_firm, monkeypatch
):
    def fill_the_disk(request):
        firm.cast.before = lambda request: None
        monkeypatch.setattr(Home, "free_mb", 0)

    firm = await start_firm()
    firm.cast.before = fill_the_disk
    task = await firm.file()
    await firm.inbox("Only 0 MB are free")
    await firm.rest()
    assert (await firm.story(), len(firm.model.requests)) == ([("be-dev-1", "stopped")], 1)

    monkeypatch.setattr(Home, "free_mb", 100)
    await firm.skip(seconds=30)
    assert (await firm.status(task), await firm.holds()) == ("awaiting_ceo_approval", {})


async def test_a_check_that_fails_on_a_full_disk_is_run_again_and_not_held_against_the_task(
    start_team, monkeypatch
):
    async def fail_once(*arguments, **options):
        monkeypatch.setattr(project_checks, "run_checks", run_checks)
        monkeypatch.setattr(Home, "free_mb", 0)
        return [replace(outcome, exit_code=1) for outcome in await run_checks(*arguments, **options)]

    team = await start_team("task", "project", "journal")
    task = await team.task_in("in_progress")
    monkeypatch.setattr(project_checks, "run_checks", fail_once)
    await team.take_turn(await team.get(task))
    await eventually(lambda: team.company.sql("SELECT FROM project.jobs WHERE kind = 'checks' AND fence > 1"))
    assert await team.status(task) == "verifying"

    monkeypatch.setattr(Home, "free_mb", 100)
    await team.until(task, "awaiting_qa")


async def test_ended_tasks_leave_no_checkout_job_answer_or_outbox_row_behind(team):
    company, clients = team.company, Clients(team.company.home)
    checkouts = company.home.path / "projects" / "sample" / "tasks"
    # Not the answers of every service: the audit that falls due meanwhile makes new ones.
    passing = ["project.jobs", "task.answers", "journal.answers", *(f"{name}.outbox" for name in SERVICES)]

    async def tables_with_rows():
        return {table for table in passing if await company.sql(f"SELECT FROM {table} LIMIT 1")}

    await team.task_in("completed")
    await team.ceo.CancelTask(task_id=await team.task_in("awaiting_qa"), reason="Not needed.")
    await checks.catch_up(clients)
    await clients.close()
    assert len(list(checkouts.iterdir())) == 2
    assert {"project.jobs", "task.answers"} <= await tables_with_rows()

    async def the_jobs_are_done():
        return not await company.sql("SELECT FROM project.jobs WHERE finished_at IS NULL")

    async def the_rows_are_gone():
        return not await tables_with_rows()

    company.clock.advance(timedelta(minutes=11))
    await eventually(the_jobs_are_done)
    assert list(checkouts.iterdir()) == []

    company.clock.advance(timedelta(days=61))
    await eventually(the_rows_are_gone)


async def test_the_event_log_drops_what_is_old_once_every_consumer_has_read_it(storage, monkeypatch):
    async def publish_and_list(value):
        await bus.publish("topic", [Record("key", value)])
        return [row["value"] for row in await storage.sql("SELECT value FROM bus.log ORDER BY position")]

    monkeypatch.setattr(postgres, "PRUNE_SECONDS", 0)
    await storage.empty()
    bus = postgres.PostgresBus(storage.home.database_url("bus"))
    bus._pruned_at = 0
    try:
        for value in (b"read", b"unread"):
            await publish_and_list(value)
        await storage.sql("UPDATE bus.log SET published_at = now() - interval '8 days'")
        await storage.sql("INSERT INTO bus.offsets VALUES ('slow', 1), ('quick', 2)")
        assert await publish_and_list(b"new") == [b"unread", b"new"]

        await storage.sql("UPDATE bus.offsets SET position = 3")
        assert await publish_and_list(b"newest") == [b"new", b"newest"]
    finally:
        await bus.close()
