"""Orchestrators that die, and more than one of them. The agents are real Claude Code, and the model is scripted."""

from dataclasses import replace
from itertools import pairwise

from roboco_bootstrap.children import reserved_port
from roboco_bootstrap.host import hosting
from roboco_bootstrap.scripted.company import developer
from roboco_bootstrap.scripted.messages import bash
from roboco_common.home import Home
from tests.support.company import eventually
from tests.support.firm import agents_under
from tests.support.running import alive, running_roboco
from tests.support.team import repository


async def test_killing_the_orchestrator_five_times_leaves_no_process_and_one_run(tmp_path, model):
    def lingers(scene):
        yield bash("setsid sleep 600 & sleep 600")

    model.script.parts["be-dev"] = lingers
    repo = await repository(tmp_path / "shop")
    settings = {"run_lease_seconds": 1, "run_schedules": False, "min_free_disk_mb": 0}
    async with running_roboco(tmp_path, env=model.environment, **settings) as roboco:
        await roboco.run("project", "add", repo, "--test-command", "true")
        await roboco.ceo.CreateTask(title="Wave", project="shop", acceptance_criteria=["It waves"])

        for kill in range(5):
            agent, *_ = await eventually(lambda: agents_under(roboco.process.pid))
            if kill % 2:
                await eventually(lambda agent=agent: agent.children(recursive=True))
            family = [agent, *agent.children(recursive=True)]
            if kill == 4:
                model.script.parts["be-dev"] = developer
            [orchestrator] = roboco.hosts_of("orchestrator")
            orchestrator.kill()
            await eventually(lambda family=family: not alive(family))

        async def submitted():
            return (await roboco.ceo.GetTask(task_id="TASK-1")).task.submitted_sha

        await eventually(submitted)
        runs = (await roboco.ceo.ListRuns(agent="be-dev-1")).runs[::-1]

    assert [run.detail for run in runs[:5]] == ["Its orchestrator died."] * 5
    assert len(runs) == 6
    assert all(a.end_time.ToNanoseconds() <= b.start_time.ToNanoseconds() for a, b in pairwise(runs))


async def test_two_orchestrators_start_each_run_once(start_firm):
    firm = await start_firm()
    company = firm.company

    class SecondHome(Home):
        def read_endpoints(self):
            return replace(company.endpoints, grpc=company.endpoints.grpc | {"orchestrator": f"127.0.0.1:{port}"})

    with reserved_port() as port:
        async with hosting(
            ["orchestrator"], SecondHome(company.home.path), company.settings, company.clock
        ) as second:
            loops = [*company.service("orchestrator").loops, *second.loops.all]
            dispatchers = [loop for loop in loops if loop.name == "orchestrator.dispatch"]
            for documenter in ("be-doc", "fe-doc"):
                await firm.ceo.Pause(agent=documenter)
            tasks = [await firm.file(team=team) for team in ("backend", "frontend")]

            async def all_are_built():
                for loop in dispatchers:
                    loop.wake()
                return {await firm.status(task) for task in tasks} == {"awaiting_documentation"}

            await eventually(all_are_built)
            await firm.rest()

    roles = ("dev-1", "qa")
    assert sorted(await firm.story()) == sorted(
        (f"{cell}-{role}", "done") for cell in ("be", "fe") for role in roles
    )


async def test_replaying_every_topic_starts_no_run(start_firm):
    firm = await start_firm()
    await firm.ceo.SendMessage(channel="backend-cell", type="MESSAGE_TYPE_DIALOGUE", content="@be-pm hello")
    await firm.ceo.Pause(agent="be-doc")
    await firm.until(await firm.file(), "awaiting_documentation")
    await firm.rest()
    calls = len(firm.model.requests)

    await firm.company.stop()
    await firm.company.sql("UPDATE bus.offsets SET position = 0")
    await firm.restart()
    await firm.rest()

    assert (len(await firm.runs()), len(firm.model.requests)) == (3, calls)
