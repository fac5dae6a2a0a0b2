"""Scans, reports and the Board's sessions start a model only when something happened. The model is scripted."""

import pytest
from pydantic import ValidationError

from roboco_common.settings import Settings
from tests.support.company import refused
from tests.support.firm import EVERYTHING

ONE_CELL = """
timezone = "Asia/Tokyo"
[agents]
dev = { role = "developer", cell = "backend" }
qa = { role = "qa", cell = "backend" }
doc = { role = "documenter", cell = "backend" }
lead = { role = "cell_pm", cell = "backend" }
"""


async def test_after_long_downtime_each_report_and_session_comes_once_and_only_where_work_landed(start_firm):
    firm = await start_firm(*EVERYTHING, run_schedules=True)
    await firm.ceo.Pause()
    await firm.task_in("completed")
    await firm.ceo.Resume()

    await firm.skip(days=100, down=True)
    for _ in range(4):
        await firm.skip(days=100)

    told = {slug: "".join(scene.opening for scene in firm.scenes(slug)) for slug, _ in await firm.story()}
    assert set(told) - {"auditor"} == {"be-pm", "main-pm", "product-owner", "head-marketing"}
    assert told["be-pm"].count("daily report") == told["main-pm"].count("daily report") == 1
    assert "TASK-1 'Add a greeting'" in told["be-pm"]
    assert told["product-owner"].count("weekly strategy") == told["product-owner"].count("Quarterly planning") == 1
    assert told["head-marketing"].count("weekly sync") == 1
    assert len(await firm.runs(agent="auditor")) <= 2


async def test_a_major_task_that_lands_is_put_before_the_head_of_marketing(start_firm):
    firm = await start_firm()
    await firm.ceo.Pause()

    await firm.task_in("completed", major=True)
    await firm.ceo.Resume()
    await firm.rest()

    assert "TASK-1 has landed" in firm.scenes("head-marketing")[0].opening


async def test_a_scan_tells_the_pm_of_a_stuck_task_and_an_unanswered_question_once(start_firm):
    firm = await start_firm(run_schedules=True)
    await firm.ceo.Pause(agent="be-dev-1")
    task = await firm.file(assigned_to="be-dev-1")
    await firm.walk(task, "in_progress")
    await firm.dev.SendMessage(channel="backend-cell", type="MESSAGE_TYPE_DIALOGUE", content="Tabs or spaces?")

    await firm.skip(hours=1)
    assert await firm.runs() == []
    await firm.skip(minutes=70)
    await firm.skip(minutes=31)

    assert [(run.agent, run.reason) for run in await firm.runs()] == [("be-pm", "scan")]
    assert "TASK-1 'Add a greeting': be-dev-1 has not moved it for over 2 hours" in firm.scenes()[0].opening
    assert "Nobody has answered be-dev-1's message" in firm.scenes()[0].opening


async def test_a_board_meeting_starts_both_members_on_one_agenda(start_firm):
    firm = await start_firm()

    await firm.ceo.CallBoardMeeting(agenda="Should we charge for it?")
    await firm.rest()

    assert sorted(await firm.story()) == [("head-marketing", "done"), ("product-owner", "done")]
    assert all("Should we charge for it?" in scene.opening for scene in firm.scenes())
    assert "You chair it" in firm.scenes("product-owner")[0].opening


async def test_a_company_of_four_in_another_time_zone_finishes_a_task_and_has_no_board(start_firm):
    firm = await start_firm(company_toml=ONE_CELL, run_schedules=True)

    await firm.until(await firm.file(), "awaiting_ceo_approval")

    with refused("NO_BOARD"):
        await firm.ceo.CallBoardMeeting(agenda="Anything?")
    tokyo = firm.company.clock.now().astimezone(firm.company.process.company.timezone)
    assert (await firm.ceo.GetCosts()).by_day[-1].name == str(tokyo.date())


@pytest.mark.parametrize("typed", ["daily", "61 * * * *", "0 0 31 2 *"])
def test_a_schedule_that_is_no_cron_expression_is_refused(typed):
    with pytest.raises(ValidationError, match="is no cron schedule"):
        Settings(cell_report_cron=typed)
