"""Waste has a bound. The agents are real Claude Code, and the model is scripted."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest

from roboco_bootstrap.scripted.company import begin, commit, developer, submit
from roboco_bootstrap.scripted.messages import bash, roboco
from tests.support.company import eventually, refused
from tests.support.firm import EVERYTHING

# At Sonnet's list price.
TEN_CENTS = {"input_tokens": 0, "output_tokens": 10_000}


def spendthrift(scene):
    for step in itertools.count():
        yield replace(bash(f"echo {step} >> notes.txt"), **TEN_CENTS)


async def test_an_idle_company_makes_no_model_call_in_a_week(start_firm):
    firm = await start_firm(*EVERYTHING, run_schedules=True)
    await firm.rest()

    for _ in range(8):
        await firm.skip(hours=22)
    await firm.skip(days=20)

    assert (firm.model.requests, await firm.runs()) == ([], [])
    marks = await firm.company.sql("SELECT at FROM orchestrator.marks WHERE name = 'strategy'")
    assert (firm.company.clock.now() - marks[0]["at"]).days == 0


async def test_five_looping_agents_stop_within_one_call_of_the_day_s_budget_and_go_on_when_it_is_raised(
    start_firm,
):
    parts = dict.fromkeys(["be-dev", "fe-dev", "ux-dev"], spendthrift)
    firm = await start_firm(parts=parts, budget_day_usd=1, max_running_agents=5)

    async def wait_for_all_five(request):
        await eventually(lambda: len({scene.agent for scene in firm.scenes()}) == 5)

    firm.cast.before = wait_for_all_five

    tasks = [await firm.file(team=team) for team in ("backend", "backend", "frontend", "frontend", "ux_ui")]
    await firm.inbox("Work goes on at midnight")
    await firm.rest()

    costs = await firm.ceo.GetCosts()
    assert {ending for _, ending in await firm.story()} == {"over_budget"}
    assert len(await firm.runs()) == 5
    assert 10 <= len(firm.model.requests) <= 10 + 5
    assert [costs.total_usd, costs.today.spent_usd] == pytest.approx([len(firm.model.requests) / 10] * 2)
    assert len(await firm.alerts("budget_warning")) == 1
    for task in tasks:
        assert Path((await firm.get(task)).workspace, "notes.txt").exists()

    for task in tasks[1:]:
        await firm.ceo.CancelTask(task_id=task, reason="One is enough.")
    firm.cast.parts.clear()
    with refused("INVALID_ARGUMENT"):
        await firm.ceo.RaiseBudget(limit_usd=1)
    await firm.ceo.RaiseBudget(limit_usd=5)
    built = await firm.until(tasks[0], lambda task: task.submitted_sha)
    assert "notes.txt" in built.work.files


async def test_a_spent_day_ends_at_midnight(start_firm):
    firm = await start_firm(parts={"be-pm": spendthrift}, budget_day_usd=0.2)
    await firm.ceo.SteerAgent(agent="be-pm", text="Think hard.")
    await firm.rest()
    assert set(await firm.holds()) == {"day_budget"}
    firm.cast.parts.clear()

    await firm.skip(days=1)

    assert await firm.story() == [("be-pm", "over_budget"), ("be-pm", "done")]
    assert "Think hard." in firm.scenes()[-1].opening
    assert await firm.holds() == {}
    assert len((await firm.ceo.GetCosts()).by_day) == 2


async def test_a_task_over_its_budget_waits_for_the_ceo_and_goes_on_when_it_is_raised(start_firm):
    firm = await start_firm(parts={"be-dev": spendthrift}, budget_task_usd=0.3)
    task = await firm.file()

    blocked = await firm.until(task, "blocked")
    assert (blocked.turn.actor, len(firm.model.requests)) == ("ceo", 3)
    assert "roboco budget raise TASK-1" in blocked.blocker.reason

    firm.cast.parts.clear()
    raised = await firm.ceo.RaiseBudget(task_id=task)
    await firm.until(task, "awaiting_ceo_approval")
    await firm.ceo.ApproveTask(task_id=task)
    await firm.until(task, "completed")
    await firm.rest()

    costs, runs = await firm.ceo.GetCosts(), await firm.runs()
    assert raised.budget.limit_usd == pytest.approx(0.6)
    assert costs.total_usd == costs.cost_per_completed_task_usd == pytest.approx(sum(run.cost_usd for run in runs))
    assert [(line.name, line.runs) for line in costs.by_task] == [(task, 5)]
    assert [line.name for line in costs.by_team] == ["backend"]
    assert costs.by_agent[0].name == "be-dev-1"
    assert costs.coordinating_usd == pytest.approx(runs[-1].cost_usd)
    assert (await firm.ceo.GetCosts(task_id=task)).task.limit_usd == pytest.approx(0.6)


async def test_a_run_over_its_budget_is_followed_by_another_only_if_it_made_progress(start_firm):
    def commits_once(scene):
        if not scene.section("Your last run"):
            yield commit({"half.txt": "Half of it.\n"}, "Begin")
        yield from spendthrift(scene)

    firm = await start_firm(parts={"be-dev": commits_once}, budget_run_usd=0.2)

    blocked = await firm.until(await firm.file(), "blocked")

    assert await firm.story() == [("be-dev-1", "over_budget")] * 2
    assert "budget_run_usd" in blocked.blocker.reason
    assert len(await firm.alerts("budget_exceeded")) == 2


async def test_a_task_far_dearer_than_the_others_is_reported_once(start_firm):
    def dear(scene):
        yield replace(bash("true"), **TEN_CENTS)
        yield from developer(scene)

    firm = await start_firm(parts={"be-dev": dear})
    await firm.company.sql(
        """WITH done AS (
            INSERT INTO orchestrator.completions SELECT 'TASK-10' || n, '', 'backend', now() FROM generate_series(1, 5) n
            RETURNING task_id
        ) INSERT INTO orchestrator.runs (agent, role, team, task_id, task_version, task_advances, reason, model,
            conversation, resumed, trial, state, started_at, lease_until, ended_at, outcome, settled, cost_usd)
        SELECT 'be-qa', 'qa', 'backend', task_id, 0, 0, '', '', '', false, false, 1, now(), now(), now(), 1, true, 0.01
        FROM done"""
    )

    await firm.ceo.Pause(agent="be-doc")
    task = await firm.file()
    await firm.until(task, "awaiting_documentation")
    await firm.rest()

    assert [alert.subject for alert in await firm.alerts("cost_anomaly")] == [task]


async def test_moving_a_task_to_and_fro_is_no_progress(start_firm):
    def dithers(scene):
        yield from begin(scene)
        yield roboco("task_pause", task_id=scene.task_id, checkpoint="Later.")

    firm = await start_firm(parts={"be-dev": dithers}, max_runs_without_progress=2)
    task = await firm.file()

    blocked = await firm.until(task, "blocked")
    runs = len(await firm.runs())
    assert (blocked.turn.actor, blocked.blocker.reason) == ("ceo", "2 runs in a row made no progress.")
    assert runs <= 4

    await firm.ceo.UnblockTask(task_id=task, resolution="Just do it.")
    await firm.rest()
    assert len(await firm.runs()) == runs + 2
    assert "Just do it." in firm.scenes()[-1].opening


async def test_endless_rework_reaches_the_ceo_across_restarts(start_firm):
    def tries_again(scene):
        yield from begin(scene)
        yield commit({}, "Try again", then="date +%N > attempt.txt")
        yield submit(scene)

    def rejects(scene):
        yield roboco("task_qa_fail", task_id=scene.task_id, issues=["Still wrong."])

    firm = await start_firm(parts={"be-dev": tries_again, "be-qa": rejects}, max_rework_rounds=3)
    task = await firm.file()

    for rounds in (1, 2):
        await firm.until(task, lambda task, rounds=rounds: task.rework_rounds >= rounds)
        await firm.restart()
    blocked = await firm.until(task, "blocked")
    await firm.rest()

    assert blocked.turn.actor == "ceo"
    assert (await firm.actions(task)).count("qa_fail") == 3
    assert len(await firm.inbox("sent back 3 times")) == 1


async def test_a_task_s_runs_are_capped_even_if_each_makes_progress(start_firm):
    firm = await start_firm(max_runs_per_task=2)

    blocked = await firm.until(await firm.file(), "blocked")

    assert "max_runs_per_task" in blocked.blocker.reason
    assert await firm.story() == [("be-dev-1", "done"), ("be-qa", "done")]


async def test_two_agents_that_always_answer_each_other_are_stopped_and_the_ceo_is_told_once(start_firm):
    def answers(scene):
        other = "be-dev-2" if scene.agent == "be-dev-1" else "be-dev-1"
        yield roboco("message_send", channel="backend-cell", type="dialogue", content=f"@{other} and you?")
        yield roboco("agent_idle")

    firm = await start_firm(parts={"be-dev": answers}, max_wake_chain=3)

    for _ in range(2):
        await firm.ceo.SteerAgent(agent="be-dev-1", text="Say hello.")
        await firm.rest()

    assert 2 <= len(await firm.runs()) <= 2 * 4
    assert len(await firm.alerts("wake_storm")) == 1
    assert len(await firm.inbox("woken each other")) == 1


async def test_two_pms_that_always_notify_each_other_are_stopped_though_neither_run_ends(start_firm):
    def notifies(scene):
        other = "fe-pm" if scene.agent == "be-pm" else "be-pm"
        for round_ in range(50):
            yield roboco("notify_send", recipients=[other], content=f"Your turn, {round_}.")
            yield roboco("agent_wait", waiting_for="an answer")

    firm = await start_firm(parts={"be-pm": notifies, "fe-pm": notifies}, max_wake_chain=3)

    await firm.ceo.SteerAgent(agent="be-pm", text="Agree on the API.")
    await firm.inbox("woken each other")
    for slug in ("be-pm", "fe-pm"):
        await firm.until_state(slug, "waiting_short")
    await firm.skip(seconds=301)

    assert await firm.story() == [("be-pm", "waiting"), ("fe-pm", "waiting")]
    assert len(firm.model.requests) == 2 * 4
