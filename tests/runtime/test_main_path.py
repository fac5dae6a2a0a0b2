"""A task's way from the CEO to the repository, with the real Claude Code binary. The model is scripted."""

import pytest

from roboco_bootstrap.scripted.company import begin, commit, submit
from roboco_bootstrap.scripted.story import CARD, GREETING, INITIATIVE, SAMPLE, TEST_COMMAND
from tests.support.company import eventually
from tests.support.running import Roboco, running_roboco
from tests.support.team import git, repository

FOUR_RUNS = [("be-dev-1", "done"), ("be-qa", "done"), ("be-doc", "done"), ("be-pm", "done")]


async def test_a_task_reaches_main_in_four_runs_with_no_model_call_before_or_after(tmp_path, model):
    repo = await repository(tmp_path / "my-repo", SAMPLE)
    async with running_roboco(tmp_path, env=model.environment, run_schedules=False, min_free_disk_mb=0) as roboco:

        async def has(status):
            return (await roboco.json("task", "show", "1"))["status"] == status

        await roboco.run("project", "add", repo, "--test-command", "test -e hello.py")
        assert model.requests == []
        await roboco.run("task", "create", "Wave", "--project", "my-repo", "--criterion", "It waves")
        await eventually(lambda: has("awaiting_ceo_approval"))
        calls = len(model.requests)
        await roboco.run("task", "approve", "TASK-1")
        await eventually(lambda: has("completed"))
        runs = (await roboco.json("runs"))[::-1]
        said = [*(await roboco.ceo.GetTranscript(run_id=run["id"])).entries for run in runs]

    assert sum(entry.kind == "tool_call" and "roboco_" in entry.tool for entry in said) == 5
    assert [(run["agent"], run["outcome"]) for run in runs] == FOUR_RUNS
    assert [run["model"] for run in runs] == ["sonnet", "sonnet", "haiku", "sonnet"]
    assert all(run["cost_usd"] > 0 and run["task_id"] == "TASK-1" for run in runs)
    assert [run["model_calls"] for run in runs] == [3, 2, 2, 1]
    assert len(model.requests) == calls == 8
    assert "TASK-1" in await git(repo, "show", "main:task-1.txt")
    assert "TASK-1" in await git(repo, "show", "main:docs/task-1.md")
    developer = model.requests[0]
    assert "mcp__roboco__roboco_task_submit_qa" in developer.tools
    assert "mcp__roboco__roboco_task_qa_pass" not in developer.tools
    assert developer.size < 51_000


def careless_developer(scene):
    yield from begin(scene)
    if scene.section("Feedback"):
        yield commit(GREETING.fixed_files, "Greet the world")
    else:
        yield commit(GREETING.files | {"broken": "\n"}, "Greet")
        refusal = yield submit(scene)
        assert "it is broken" in refusal.text
        yield commit({}, "Mend it", then="rm broken")
    yield submit(scene)


@pytest.mark.parametrize("bus", ["postgres", "kafka"])
async def test_a_failed_check_and_a_qa_rejection_each_return_to_the_developer(start_firm, bus, kafka):
    firm = await start_firm(parts={"be-dev": careless_developer}, kafka=kafka if bus == "kafka" else None)

    task = await firm.file(GREETING.title)
    await firm.until(task, "awaiting_ceo_approval")
    await firm.ceo.ApproveTask(task_id=task)
    await firm.until(task, "completed")

    runs = await firm.runs()
    assert await firm.story() == FOUR_RUNS[:2] + FOUR_RUNS
    assert {"checks_fail", "qa_fail"} <= set(await firm.actions(task))
    assert "greet() gave 'Hello, !'" in firm.scenes("be-dev")[-1].section("Feedback from be-qa")
    assert [run.resumed for run in runs] == [False, False, True, True, False, False]
    assert sum(run.model_calls for run in runs) == len(firm.model.requests)
    assert "world" in await git(firm.repo, "show", "main:greeting.py")


async def test_an_initiative_is_built_by_three_cells_and_comes_back_as_one_approval(start_firm):
    firm = await start_firm()

    root = (await firm.ceo.CreateInitiative(text=INITIATIVE, projects=["sample"])).task.id
    await firm.until(root, "awaiting_ceo_approval")
    await firm.ceo.ApproveTask(task_id=root)
    await firm.until(root, "completed")

    agents = [agent for agent, _ in await firm.story()]
    cells = [f"{cell}-{role}" for cell in ("be", "fe", "ux") for role in ("qa", "doc", "pm")]
    assert sorted(agents) == sorted([*cells, "be-dev-1", "fe-dev-1", "ux-dev", "be-qa", "main-pm", "main-pm"])
    assert {ending for _, ending in await firm.story()} == {"done"}
    assert agents.index("fe-dev-1") > max(agents.index("be-pm"), agents.index("ux-pm"))
    assert "You are in your own clone" in firm.scenes("main-pm")[0].section("Checkout")
    assert INITIATIVE in firm.scenes("fe-dev")[0].opening
    receipt = (await firm.ceo.GetReceipt(task_id=root)).receipt
    assert receipt.cost_usd == pytest.approx(sum(run.cost_usd for run in await firm.runs()))
    assert (await firm.get(root)).acceptance_criteria[0].text.endswith(CARD)
    assert {"card.py", "style.py", "words.py"} <= set(
        (await git(firm.repo, "ls-tree", "--name-only", "main")).split()
    )


async def test_all_18_agents_start_with_their_own_identity_model_and_tools(start_firm):
    firm = await start_firm()
    slugs = [agent.slug for agent in (await firm.ceo.GetStatus()).agents]

    for slug in slugs:
        await firm.ceo.SpawnAgent(agent=slug)
    await firm.rest()

    runs = await firm.runs()
    assert len(slugs) == 18
    assert sorted(await firm.story()) == [(slug, "done") for slug in sorted(slugs)]
    first = {scene.agent: request for scene, request in zip(firm.scenes(), firm.model.requests, strict=True)}
    assert all(f"You are {slug} " in first[slug].system for slug in slugs)
    assert [slug for slug in slugs if "opus" in first[slug].body["model"]] == ["product-owner", "head-marketing"]
    assert "mcp__roboco__roboco_message_send" not in first["auditor"].tools
    starts = [run.start_time.ToNanoseconds() for run in runs]
    assert (
        max(sum(r.start_time.ToNanoseconds() <= t < r.end_time.ToNanoseconds() for r in runs) for t in starts) <= 4
    )
    assert (await firm.ceo.GetCosts()).idle_share == pytest.approx(1)


async def test_the_demo_shows_a_rejection_and_the_merged_diff_and_uses_no_credential_of_the_user_s(
    tmp_path, model
):
    user = Roboco(tmp_path, env=model.environment)

    shown = await user.run("demo")

    assert "The model is scripted" in shown
    assert "rejects it: greet() gave 'Hello, !'" in shown
    assert TEST_COMMAND in shown
    assert "+    return f\"Hello, {name.strip() or 'world'}!\"" in shown
    assert model.requests == []
    assert not user.home.path.exists()
