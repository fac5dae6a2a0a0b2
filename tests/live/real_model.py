"""One developer on a real model, which costs money. Only `make test-live` collects this file."""

import os

from roboco.orchestrator.v1.run_pb2 import OUTCOME_DONE
from roboco_bootstrap.scripted.story import GREETING, SAMPLE, TEST_COMMAND
from roboco_common.lifecycle import AWAITING_QA
from tests.support.company import eventually
from tests.support.running import running_roboco
from tests.support.team import repository

# A run stops within one model call of its budget, so this leaves room for that call under $5.
BUDGETS = dict.fromkeys(("budget_run_usd", "budget_task_usd", "budget_day_usd"), 4)


async def build_a_greeting(folder, model_environment):
    repo = await repository(folder / "hello", SAMPLE)
    async with running_roboco(folder, env=model_environment, run_schedules=False, **BUDGETS) as roboco:
        for agent in (await roboco.ceo.GetStatus()).agents:
            if agent.slug != "be-dev-1":
                await roboco.ceo.Pause(agent=agent.slug)
        await roboco.run("project", "add", repo, "--test-command", TEST_COMMAND)
        await roboco.ceo.CreateTask(
            title=GREETING.title,
            description="Put greet in greeting.py.",
            project="hello",
            acceptance_criteria=[GREETING.criterion],
            assigned_to="be-dev-1",
        )

        async def ended():
            return [run for run in (await roboco.ceo.ListRuns()).runs if run.outcome]

        run = (await eventually(ended, seconds=900))[-1]
        await roboco.ceo.Pause()
        print(await roboco.run("agent", "logs", "be-dev-1"), await roboco.run("costs"), sep="\n")
        task = (await roboco.ceo.GetTask(task_id="TASK-1")).task

    assert (run.outcome, task.status) == (OUTCOME_DONE, AWAITING_QA), run.detail
    assert 0 < run.cost_usd <= 5
    assert "greeting.py" in task.work.files


async def test_a_real_model_builds_and_submits_a_small_task(tmp_path):
    key = os.environ.get("ROBOCO_LIVE_API_KEY", "").strip()
    assert key, "Set ROBOCO_LIVE_API_KEY to an API key that may spend $5. No other credential is used."
    await build_a_greeting(tmp_path, {"ANTHROPIC_API_KEY": key})
