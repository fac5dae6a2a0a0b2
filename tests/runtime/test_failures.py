"""Nothing gets stuck or lost when a run fails. The agents are real Claude Code, and the model is scripted."""

import shutil
from datetime import timedelta

import pytest

from roboco_bootstrap.host import hosting
from roboco_bootstrap.scripted.company import begin, developer
from roboco_bootstrap.scripted.messages import BAD_KEY, NO_CREDIT, RATE_LIMITED, Hang, Reply, bash, roboco
from roboco_bootstrap.scripted.scenes import Scene
from roboco_common.home import SERVICES
from roboco_orchestrator import endings
from roboco_orchestrator.budgets import Budgets
from tests.support.company import eventually
from tests.support.firm import SETTINGS, Firm, agents_under


def quits(scene):
    yield Reply("All done!")


def holds_still(scene):
    yield bash("sleep 600")


async def test_an_agent_that_always_quits_early_climbs_the_ladder_to_quarantine(start_firm):
    firm = await start_firm(parts={"be-dev": quits})
    task = await firm.file()

    blocked = await firm.until(task, lambda task: task.turn.actor == "ceo")
    await firm.rest()

    quitters = ["be-dev-1", "be-dev-1", "be-dev-2"]
    assert await firm.story() == [
        *((slug, "quit_early") for slug in quitters),
        ("be-pm", "waiting"),
        ("main-pm", "waiting"),
    ]
    assert "Systemic issue" in blocked.blocker.reason
    assert len(firm.scenes("be-dev")) == 6
    assert "still your turn" in firm.scenes()[1].asides[-1]
    assert [list(alert.recipients) for alert in await firm.alerts("task_reassigned")] == [["be-pm"]]
    assert len(await firm.alerts("task_systemic")) == 1
    told = (await firm.ceo.ListNotifications(agent="auditor", include_ended=True)).notifications
    assert ["Systemic issue" in notice.content for notice in told] == [True]

    await firm.restart()
    await firm.ceo.UnblockTask(task_id=task)
    await firm.until(task, "quarantined")
    await firm.rest()
    assert (await firm.story())[5:] == [("be-dev-2", "quit_early")]


async def test_a_failing_task_with_no_peer_to_take_it_goes_to_the_pm(start_firm):
    firm = await start_firm(parts={"ux-dev": quits}, failures_to_reassign=1)
    await firm.ceo.Pause(agent="ux-pm")

    blocked = await firm.until(await firm.file(team="ux_ui"), "blocked")
    await firm.rest()

    assert (blocked.turn.actor, await firm.story()) == ("ux-pm", [("ux-dev", "quit_early")])
    assert await firm.alerts("task_reassigned") == []


async def test_an_agent_that_keeps_failing_is_paused_and_the_breaker_opens_until_a_trial_succeeds(start_firm):
    def loops(scene):
        while True:
            yield bash("true")

    firm = await start_firm(parts={"": loops}, stuck_repeats=2, failures_to_pause=2, breaker_failures=3)
    await firm.ceo.SteerAgent(agent="be-qa", text="Look around.")
    await firm.rest()
    assert await firm.story() == [("be-qa", "stuck")] * 2
    assert (await firm.holds())["failing"].agent == "be-qa"
    assert list((await firm.alerts("agent_paused"))[0].recipients) == ["be-pm"]

    await firm.ceo.SteerAgent(agent="be-pm", text="Look around.")
    await firm.inbox("circuit breaker")
    for slug in ("fe-pm", "ux-pm"):
        await firm.ceo.SteerAgent(agent=slug, text="Look around.")
    await firm.restart()
    await firm.rest()
    assert len(await firm.runs()) == 3

    await firm.skip(minutes=5)
    assert (await firm.story())[3:] == [("fe-pm", "stuck")]
    assert "breaker" in await firm.holds()

    firm.cast.parts.clear()
    await firm.skip(minutes=5)
    trial, *others = (await firm.runs())[4:]
    assert [trial.end_time.ToNanoseconds() <= run.start_time.ToNanoseconds() for run in others] == [True, True]
    assert set(await firm.holds()) == {"failing"}

    await firm.skip(minutes=30)
    assert (await firm.story())[7:] == [("be-qa", "done")]
    assert await firm.holds() == {}


async def test_a_rate_limit_parks_everyone_sends_one_probe_and_counts_against_nobody(start_firm):
    firm = await start_firm()
    firm.cast.before = lambda request: RATE_LIMITED
    tasks = [await firm.file(team=team) for team in ("backend", "frontend", "ux_ui")]
    await firm.rest()
    parked = len(firm.model.requests)
    assert 1 <= parked <= 3
    assert not (await firm.holds())["provider_limit"].needs_ceo

    await firm.skip(seconds=40)
    assert len(firm.model.requests) == parked + 1
    assert {ending for _, ending in await firm.story()} == {"provider_limited"}

    firm.cast.before = lambda request: None
    firm.cast.parts = dict.fromkeys(("be-qa", "fe-qa", "ux-qa"), holds_still)
    firm.company.clock.advance(timedelta(minutes=5))
    for task in tasks:
        await firm.until(task, "awaiting_qa")
    assert await firm.holds() == {}


@pytest.mark.parametrize(("fault", "words"), [(BAD_KEY, "ANTHROPIC_API_KEY"), (NO_CREDIT, "no credit")])
async def test_a_login_or_credit_problem_goes_to_the_ceo_and_loses_no_wake(start_firm, fault, words):
    firm = await start_firm()
    firm.cast.before = lambda request: fault
    await firm.ceo.SteerAgent(agent="be-pm", text="Mind the gap.")
    await firm.inbox(words)

    firm.cast.before = lambda request: None
    await firm.ceo.Resume()
    await firm.rest()

    assert (await firm.story())[-1] == ("be-pm", "done")
    assert "Mind the gap." in firm.scenes()[-1].opening
    assert not (await firm.ceo.ListInbox()).items


@pytest.mark.parametrize(
    ("settings", "credential", "words"),
    [
        ({}, "", "ANTHROPIC_API_KEY"),
        ({"claude_binary": "/no/claude"}, "dummy", "claude_binary"),
        ({"min_free_disk_mb": 10**9}, "dummy", "MB are free"),
    ],
)
async def test_a_machine_that_cannot_run_agents_holds_them_and_names_the_fix(
    model, monkeypatch, start_team, settings, credential, words
):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", credential)
    firm = Firm(await start_team(**SETTINGS | settings), model)

    task = await firm.file()
    await firm.inbox(words)
    remaining = (await firm.ceo.Resume()).holds
    await firm.rest()

    assert words in remaining[0].detail
    assert (await firm.runs(), await firm.status(task)) == ([], "pending")


async def test_a_lost_conversation_and_a_hung_stream_each_get_one_fresh_start_from_the_checkpoint(start_firm):
    def pauses_once(scene):
        if scene.section("Checkpoint"):
            yield Hang() if not scene.section("Your last run") else bash("touch finished; sleep 600")
        yield from begin(scene)
        yield roboco("task_pause", task_id=scene.task_id, checkpoint="The parser is done.")

    async def hold_the_next_run(request):
        if len(Scene.of(request).results) == 1:
            await firm.ceo.Pause()

    firm = await start_firm(parts={"be-dev": pauses_once})
    firm.cast.before = hold_the_next_run
    task = await firm.file()
    await firm.until(task, "paused")
    await firm.rest()
    shutil.rmtree(firm.company.home.path / "conversations")

    await firm.ceo.Resume()
    await eventually(lambda: len(firm.model.requests) == 3)
    await eventually(lambda: firm.company.clock.advance(timedelta(minutes=2)) or _has_ended(firm, 2))
    await firm.file_in_checkout(task, "finished")

    first, _, hung, fresh = firm.model.requests
    assert await firm.story() == [("be-dev-1", "waiting"), ("be-dev-1", "stuck"), ("be-dev-1", "")]
    assert len({first.conversation, hung.conversation, fresh.conversation}) == 3
    assert all("The parser is done." in request.text and "It greets." in request.text for request in (hung, fresh))


async def _has_ended(firm, count):
    return sum(bool(run.outcome) for run in await firm.runs()) >= count


async def test_an_agent_that_is_killed_in_mid_edit_goes_on_with_its_edit(start_firm):
    def is_killed_once(scene):
        if not scene.section("Your last run"):
            yield bash("echo half > edit.txt; sleep 600")
        yield from developer(scene)

    firm = await start_firm(parts={"be-dev": is_killed_once, "be-qa": holds_still})
    task = await firm.file()
    await firm.file_in_checkout(task, "edit.txt")
    await eventually(lambda: firm.company.sql("SELECT 1 FROM orchestrator.spending"))

    agents_under()[0].kill()

    submitted = await firm.until(task, "awaiting_qa")
    crashed, resumed = await firm.runs(agent="be-dev-1")
    assert "edit.txt" in submitted.work.files
    assert (await firm.story())[0] == ("be-dev-1", "crashed")
    assert (crashed.model_calls, resumed.resumed) == (1, True)
    assert crashed.cost_usd > 0


async def test_a_checkout_that_takes_too_long_to_save_holds_up_nobody(start_firm, monkeypatch):
    def leaves_a_slow_filter(scene):
        yield bash("git config filter.slow.clean 'sleep 600'; echo '* filter=slow' >.gitattributes")
        yield roboco("task_block", task_id=scene.task_id, reason="It is slow.", what_needed="Patience.")

    monkeypatch.setattr(endings, "SAVE_SECONDS", 0.5)
    firm = await start_firm(parts={"be-dev": leaves_a_slow_filter})
    await firm.ceo.Pause(agent="be-pm")

    await firm.until(await firm.file(), "blocked")
    await firm.rest()

    assert await firm.story() == [("be-dev-1", "waiting")]


async def test_without_the_gateway_no_model_is_called_and_work_starts_once_it_is_up(start_firm):
    firm = await start_firm(*SERVICES, tools_wait_seconds=1)
    company = firm.company
    await firm.ceo.SteerAgent(agent="be-pm", text="Mind the gap.")
    await firm.rest()
    assert (firm.model.requests, set(await firm.holds())) == ([], {"gateway"})

    async with hosting(["mcp"], company.home, company.settings, company.clock):
        await firm.skip(minutes=1)

    assert await firm.story() == [("be-pm", "stopped"), ("be-pm", "done")]
    assert await firm.holds() == {}


async def test_a_dispatcher_that_dies_shows_in_health_and_starts_again(start_firm, monkeypatch):
    async def dispatch_health():
        [service] = (await firm.ceo.GetServiceHealth(service="orchestrator")).services
        return service.healthy, next(loop for loop in service.loops if loop.name == "orchestrator.dispatch")

    async def is_down():
        return not (await dispatch_health())[0]

    firm = await start_firm()
    with monkeypatch.context() as fault:
        fault.setattr(Budgets, "hold_for_the_day", lambda *_: 1 / 0)
        await firm.ceo.SpawnAgent(agent="be-pm")
        await eventually(is_down)
    await firm.rest()

    healthy, loop = await dispatch_health()
    assert (healthy, loop.last_error) == (True, "division by zero")
    assert loop.restarts >= 1
    assert await firm.story() == [("be-pm", "done")]
