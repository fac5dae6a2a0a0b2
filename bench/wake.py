"""How soon an agent starts, what it costs in memory, and what it is sent. `python -m bench.wake`

The agents are the real Claude Code binary, and the model is scripted.
"""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil

from roboco_bootstrap.scripted.company import scripted_company
from roboco_bootstrap.scripted.messages import Reply, bash
from roboco_bootstrap.scripted.scenes import Scene
from roboco_bootstrap.scripted.server import ScriptedModel
from roboco_bootstrap.scripted.story import SAMPLE
from roboco_common.lifecycle import AWAITING_CEO
from roboco_orchestrator.claude.command import find_binary
from tests.support.company import eventually
from tests.support.firm import agents_under
from tests.support.running import alive, family, running_roboco
from tests.support.team import repository

ROUNDS = 9
# The event, and the agent whose turn it makes it.
HAND_OFFS = {"create": "be-dev-1", "checks_pass": "be-qa", "qa_pass": "be-doc", "submit_docs": "be-pm"}
WALL_CLOCK = time.time() - time.monotonic()


async def bare_start(folder, repo):
    """Seconds to the first request of `claude -p` with its defaults, no sandbox and no MCP, and that request."""
    async with ScriptedModel(lambda request: Reply("Hello.")).serving() as model:
        home = tempfile.mkdtemp(dir=folder)
        environment = {"PATH": "/usr/bin:/bin", "HOME": home, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        began = time.monotonic()
        claude = await asyncio.create_subprocess_exec(
            find_binary(None),
            "-p",
            "Hi",
            cwd=repo,
            env=environment | model.environment,
            stdin=DEVNULL,
            stdout=DEVNULL,
        )
        await claude.wait()
        return model.requests[0].arrived - began, model.requests[0]


async def at_rest(roboco):
    async def no_run():
        return not (await roboco.ceo.ListRuns(live_only=True)).runs

    await eventually(no_run)


async def hand_offs(roboco, model):
    earlier = len(model.requests)
    created = await roboco.ceo.CreateTask(title="Wave", project="hello", acceptance_criteria=["It waves."])

    async def built():
        return (await roboco.ceo.GetTask(task_id=created.task.id)).task.status == AWAITING_CEO

    await eventually(built)
    await at_rest(roboco)
    message = await roboco.ceo.SendMessage(
        channel="frontend-cell", type="MESSAGE_TYPE_DIALOGUE", content="@fe-qa hi"
    )
    await eventually(lambda: Scene.of(model.requests[-1]).agent == "fe-qa")
    await at_rest(roboco)
    first = {Scene.of(request).agent: request for request in reversed(model.requests[earlier:])}
    history = (await roboco.ceo.ListTaskHistory(task_id=created.task.id)).entries
    events = [
        (entry.action, entry.time, HAND_OFFS[entry.action]) for entry in history if entry.action in HAND_OFFS
    ]
    events.append(("mention", message.message.create_time, "fe-qa"))
    return {name: WALL_CLOCK + first[agent].arrived - at.ToNanoseconds() / 1e9 for name, at, agent in events}


def own_memory(roboco):
    """MiB of PSS in all of RoboCo, with Postgres and bubblewrap, and without Claude Code and its shells."""
    processes = set(alive(family(roboco.process.pid)))
    for agent in agents_under(roboco.process.pid):
        processes -= {agent, *agent.children(recursive=True)}
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20


async def memory_per_agent(roboco, model):
    agents = [agent.slug for agent in (await roboco.ceo.GetStatus()).agents]
    model.script = lambda request: bash("sleep 600")
    before, calls = own_memory(roboco), len(model.requests)
    for slug in agents:
        await roboco.ceo.SpawnAgent(agent=slug)
    await eventually(lambda: len(model.requests) == calls + len(agents), seconds=200)
    await asyncio.sleep(3)
    return len(agents), (own_memory(roboco) - before) / len(agents)


async def main():
    settings = {"run_schedules": False, "max_running_agents": 18, "resume_tokens": 0}
    with tempfile.TemporaryDirectory() as name:
        folder, times = Path(name), defaultdict(list)
        repo = await repository(folder / "hello", SAMPLE)
        async with (
            ScriptedModel(scripted_company).serving() as model,
            running_roboco(folder, env=model.environment, **settings) as roboco,
        ):
            await roboco.run("project", "add", repo, "--test-command", "true")
            for _ in range(ROUNDS):
                seconds, default_request = await bare_start(folder, repo)
                times["bare Claude Code"].append(seconds)
                for event, seconds in (await hand_offs(roboco, model)).items():
                    times[event].append(seconds)
            agents, memory = await memory_per_agent(roboco, model)
    bare = statistics.median(times["bare Claude Code"])
    times["every event"] = [*times[event] for event in [*HAND_OFFS, "mention"]]
    print(f"To the first model request, median of {ROUNDS} rounds, at load {psutil.getloadavg()[0]:.1f}:")
    for event, values in times.items():
        print(f"  {event:18} {statistics.median(values) * 1000:5.0f} ms  {statistics.median(values) / bare:.2f}x")
    print(f"With {agents} agents connected, RoboCo adds {memory:.2f} MiB for each.")
    print(f"A developer's first request has {model.requests[0].size:,} bytes.")
    print(f"Claude Code's own default request has {default_request.size:,} bytes.")


if __name__ == "__main__":
    asyncio.run(main())
