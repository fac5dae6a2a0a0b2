"""These runs are Claude Code's own, on a scripted model."""

import csv
import re

import pytest

from roboco_bootstrap.scripted.messages import Reply, bash
from roboco_bootstrap.scripted.server import ScriptedModel


def script(request):
    return Reply("I have looked.") if request.results else bash(r"printf 'seen \033]0;owned\007 [red]'")


async def test_a_run_is_followed_to_its_end_and_its_cost_is_exported(roboco):
    async with ScriptedModel(script).serving() as model:
        roboco.env |= model.environment | {"ROBOCO_RUN_SCHEDULES": "false"}
        async with roboco.up():
            assert "be-qa has it, in RUN-1" in await roboco.run("agent", "steer", "be-qa", "Look around.")

            followed = await roboco.run("agent", "logs", "be-qa", "--watch")

            assert re.search(
                r"Look around.*tool_result.*seen .\]0;owned. \[red\].*RUN-1 of be-qa: done", followed, re.S
            )
            assert "\x1b" not in followed
            [last] = await roboco.json("agent", "logs", "run-1", "--tail", "1")
            assert last == (await roboco.json("agent", "logs", "1"))[-1]
            [run] = await roboco.json("runs")
            assert run.items() >= {"agent": "be-qa", "task_id": "", "reason": "steer", "outcome": "done"}.items()
            assert run["cost_usd"] > 0
            [line] = csv.DictReader((await roboco.run("costs", "--by", "Agents", "--csv")).splitlines())
            assert (line["name"], float(line["cost_usd"])) == ("be-qa", pytest.approx(run["cost_usd"]))
            assert re.search(r"By team\n.*\n +backend +1 +\$0\.0", await roboco.run("costs"))
