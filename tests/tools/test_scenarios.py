"""Ten situations of a working day, each played through MCP by the agents that it involves."""

import asyncio
from pathlib import Path

from tests.support.company import eventually
from tests.support.mcp import begin, news, notices, seat
from tests.support.team import PAPERWORK, commit, git

PASSED = {"notes": "I ran it, and tried an empty name.", "criteria": [{"id": 1, "evidence": "It printed hello."}]}


async def test_a_task_goes_from_the_scan_to_the_main_branch(team, seats):
    dev, task = seats.dev, await team.file(assigned_to="be-dev-1")

    scanned = await dev.task_scan()
    assert ([found["id"] for found in scanned["assigned_tasks"]], scanned["next_step"]) == ([task], "CLAIM")
    claimed = await dev.task_claim(task_id=task)
    assert claimed["task"]["acceptance_criteria"] == [{"id": 1, "text": "It greets."}]
    assert claimed["project"]["default_branch"] == "main" and "broken" in claimed["project"]["test_command"]
    workspace = Path(claimed["workspace"])
    assert "It greets." in (workspace / ".tasks/active" / task / "README.md").read_text()
    assert (await dev.task_plan(task_id=task, approach="A function.", sub_tasks=["Write it."]))[
        "next_step"
    ] == "START"
    started = await dev.task_start(task_id=task)
    assert (started["next_step"], started["workspace"]) == ("EXECUTE", str(workspace))
    await commit(workspace, {"greet.py": "print('hello')\n"})
    await dev.task_progress(task_id=task, completed=["Write it."], next="Test it.")
    assert (await dev.task_get(task_id=task))["task"]["progress"] == "Completed: Write it.\nNext: Test it."
    assert (await dev.task_submit_verification(task_id=task))["status"] == "in_progress"
    for kind in ("task_reflection", "learning"):
        await dev.journal_write(type=kind, content="A print is enough.", task_id=task)
    await dev.task_create_handoff(task_id=task, handoff="Run greet.py.")
    submitted = await dev.task_submit_qa(task_id=task, dev_notes="One line.")
    assert (submitted["status"], submitted["next_step"]) == ("awaiting_qa", "STOP")

    assert (Path((await seats.qa.task_claim(task_id=task))["workspace"]) / "greet.py").exists()
    await seats.qa.task_qa_pass(task_id=task, **PASSED)
    await commit((await seats.doc.task_claim(task_id=task))["workspace"], {"README.md": "Run greet.py.\n"})
    await seats.doc.task_submit_docs(task_id=task, documentation="In the README.")
    assert "+print('hello')" in (await seats.pm.task_get(task_id=task, part="diff"))["text"]
    assert (await seats.pm.task_complete(task_id=task, notes="As asked."))["status"] == "awaiting_ceo_approval"
    await seats.ceo.task_approve(task_id=task)

    await team.until(task, "completed")
    assert await git(team.repo, "show", "main:greet.py", "main:README.md") == "print('hello')\nRun greet.py."
    assert "It printed hello." in (await seats.ceo.task_get(task_id=task, part="receipt"))["text"]


async def test_a_blocked_developer_switches_tasks_and_returns(team, seats):
    dev, first, second = seats.dev, await team.file(), await team.file("Add a farewell")
    await begin(dev, first)

    blocked = await dev.task_block(
        task_id=first, reason="No cache.", what_needed="Its address.", who_can_help="be-pm"
    )
    await dev.message_send(channel="backend-cell", type="blocker", content="Where does the cache run?")

    assert (blocked["status"], blocked["next_step"]) == ("blocked", "STOP")
    assert "No cache." in (await notices(seats.pm, "task_blocked", first))[0]["content"]
    assert "main-pm" in (await dev.task_escalate(task_id=first, reason="It is urgent."))["guidance"]
    assert second in (await dev.task_scan())["guidance"]
    await begin(dev, second)
    assert (await seats.pm.task_unblock(task_id=first, resolution="It is on port 6380."))["status"] == "paused"
    await dev.task_unclaim(task_id=second, reason="The first is free again.")
    resumed = await dev.task_resume(task_id=first)
    assert resumed["status"] == "in_progress" and "port 6380" in resumed["feedback"]["issues"][0]


async def test_a_rejected_task_returns_to_its_author_and_then_passes(team, seats):
    task = await team.task_in("awaiting_qa")
    issues = ["The limit never resets.", "Nothing tests two at once."]

    assert (await seats.qa.task_qa_fail(task_id=task, issues=issues, severity="medium"))[
        "status"
    ] == "needs_revision"

    await notices(seats.dev, "revision_request", task)
    started = await seats.dev.task_start(task_id=task)
    assert started["feedback"]["author"] == "be-qa" and started["feedback"]["issues"][:2] == issues
    await commit(started["workspace"], {"reset.py": "RESETS = True\n"})
    assert (await seats.dev.task_submit_qa(task_id=task, dev_notes="Both are fixed."))["status"] == "awaiting_qa"
    assert (await seats.qa.task_qa_pass(task_id=task, **PASSED))["status"] == "awaiting_documentation"


async def test_an_urgent_task_interrupts_and_the_first_is_resumed(team, seats):
    dev, first, routine = seats.dev, await team.file(), await team.file("Tidy up")
    await begin(dev, first)
    urgent = (
        await seats.pm.task_create(title="Stop the outage", acceptance_criteria=["It is up."], priority="P0")
    )["task"]["id"]
    await seats.pm.notify_send(recipients=["be-dev-1"], content=f"{urgent} needs you now.", urgency="urgent")

    assert urgent in await news(dev)
    await dev.refused("SLOT_TAKEN", "task_claim", task_id=urgent)
    await seats.pm.task_assign(task_id=urgent, agent="be-dev-1")
    assert f"roboco_task_pause on {first}" in (await dev.task_scan())["guidance"]
    await dev.task_pause(task_id=first, checkpoint={"current_subtask": 3, "next_steps": ["Finish the decorator"]})
    await dev.journal_write(type="interruption", content="Paused for the outage.", task_id=first)
    await dev.refused("PAUSED_TASK_FIRST", "task_claim", task_id=routine)
    await commit(await begin(dev, urgent), {"fix.py": "UP = True\n"})
    await dev.task_submit_qa(task_id=urgent, **PAPERWORK)

    scanned = await dev.task_scan()
    assert ([found["id"] for found in scanned["paused_tasks"]], scanned["next_step"]) == ([first], "RESUME")
    assert "Finish the decorator" in (await dev.task_resume(task_id=first))["checkpoint"]


async def test_a_new_session_goes_on_from_the_checkpoint_after_a_restart(team, seats):
    task = await team.file()
    workspace = await begin(seats.dev, task)
    (workspace / "half.py").write_text("HALF = True\n")
    await seats.dev.task_pause(task_id=task, checkpoint="half.py needs its test.")
    await seats.dev.journal_write(type="general", content="My context is full.", task_id=task)

    await team.restart()
    dev = await seat(team.company, "be-dev-1")

    resumed = await dev.task_resume(task_id=task)
    assert (resumed["checkpoint"], resumed["workspace"]) == ("half.py needs its test.", str(workspace))
    assert (workspace / "half.py").exists()
    assert "half.py needs its test." in (workspace / ".tasks/active" / task / "journal.md").read_text()
    assert [entry["content"] for entry in (await dev.journal_read(task_id=task))["entries"]] == [
        "My context is full."
    ]


async def test_an_unclear_criterion_is_asked_about_and_answered(team, seats):
    task = await team.file(acceptance_criteria=["Logins have a fitting limit."])
    await seats.dev.task_claim(task_id=task)

    asked = await seats.dev.message_send(
        channel="backend-cell", type="dialogue", content="@pm How many logins a minute?"
    )
    waiting = asyncio.create_task(news(seats.dev))
    assert "How many logins" in await news(seats.pm)
    await seats.pm.task_update(task_id=task, acceptance_criteria=["A sixth login in a minute gets 429."])
    await seats.pm.message_reply(message_id=asked["message"]["id"], content="Five.")

    assert "Five." in await waiting
    assert asked["message"]["mentions"] == ["be-pm"]
    await seats.dev.task_update(task_id=task, quick_context="The limit is five.")
    seen = (await seats.dev.task_get(task_id=task))["task"]
    assert (seen["status"], seen["acceptance_criteria"][0]["text"]) == (
        "claimed",
        "A sixth login in a minute gets 429.",
    )


async def test_a_fault_outside_the_task_becomes_a_task_of_its_own(team, seats):
    task = await team.file()
    await begin(seats.dev, task)
    fix = {
        "title": "Stop the injection",
        "acceptance_criteria": ["A quote in a name is harmless."],
        "priority": "P1",
    }

    await seats.dev.refused("WRONG_ROLE", "task_create", **fix)
    await seats.dev.message_send(
        channel="backend-cell", type="blocker", content="@be-pm auth.py builds SQL from text."
    )

    assert "auth.py" in await news(seats.pm)
    filed = await seats.pm.task_create(**fix, branch_reason="bug")
    assert await team.status(task) == "in_progress"
    assert [found["id"] for found in (await seats.dev2.task_scan())["available_tasks"]] == [filed["task"]["id"]]


async def test_a_need_of_another_cell_goes_through_both_pms(team, seats):
    task = await team.file()
    await begin(seats.dev, task)

    await seats.dev.task_block(
        task_id=task, reason="Another cell.", what_needed="The paths.", who_can_help="fe-pm"
    )
    await seats.dev.refused("CHANNEL_ACCESS_DENIED", "message_send", channel="frontend-cell", content="The paths?")
    await seats.pm.refused("RECIPIENT_NOT_ALLOWED", "notify_send", recipients=["fe-dev-1"], content="The paths?")
    await seats.pm.notify_send(recipients=["fe-pm"], content="Which paths does the page call?")
    assert "Which paths" in await news(seats.fe_pm)
    await seats.fe_pm.notify_send(recipients=["fe-dev-1"], content="Post the paths in dev-all.")
    assert "dev-all" in await news(seats.fe_dev)
    await seats.fe_dev.message_send(channel="dev-all", type="technical", content="It calls /login.")
    await seats.pm.notify_send(recipients=["be-dev-1"], content="The paths are in dev-all.")

    [notice] = await notices(seats.dev, "direct")
    await seats.dev.notify_ack(notification_id=notice["id"])
    assert (await seats.dev.channel_messages(channel="dev-all"))["messages"][0]["content"] == "It calls /login."
    assert (await seats.dev.task_unblock(task_id=task))["status"] == "in_progress"
    assert notice["id"] not in [open_one["id"] for open_one in (await seats.dev.notify_list())["notifications"]]


async def test_the_documenter_gets_the_example_that_the_handoff_lacks(team, seats):
    task = await team.task_in("awaiting_documentation")

    asked = await seats.doc.message_send(
        channel="backend-cell", content="@be-dev-1 Is there an example?", task_id=task
    )
    assert "an example" in await news(seats.dev)
    await seats.dev.task_create_handoff(task_id=task, handoff="For example: greet('Ada')")
    await seats.dev.message_reply(message_id=asked["message"]["id"], content="It is in the handoff.")

    assert "in the handoff" in await news(seats.doc)
    assert (await seats.doc.task_get(task_id=task))["task"]["handoff"] == "For example: greet('Ada')"
    assert (await seats.doc.task_submit_docs(task_id=task, documentation="Done."))[
        "status"
    ] == "awaiting_pm_review"


async def test_qa_asks_how_to_run_it_and_then_passes_it(team, seats):
    task = await team.task_in("awaiting_qa")

    asked = await seats.qa.message_send(channel="backend-cell", content="@be-dev-1 How do I run it?", task_id=task)
    assert "How do I run it?" in await news(seats.dev)
    await seats.dev.message_reply(message_id=asked["message"]["id"], content="Start the cache first.")

    assert "Start the cache first." in await news(seats.qa)
    thread = await seats.qa.channel_messages(message_id=asked["message"]["id"])
    assert [(reply["sender"], reply["task_id"]) for reply in thread["replies"]] == [("be-dev-1", task)]
    assert await team.status(task) == "awaiting_qa"
    assert (await seats.qa.task_qa_pass(task_id=task, **PASSED))["status"] == "awaiting_documentation"


async def test_an_agent_with_nothing_to_do_says_so_in_its_channel(seats):
    assert (await seats.dev.task_scan())["next_step"] == "IDLE"

    assert (await seats.dev.agent_idle())["next_step"] == "STOP"

    async def posted():
        messages = (await seats.pm.channel_messages(channel="backend-cell"))["messages"]
        return messages[0]["sender"] == "be-dev-1"

    await eventually(posted)


async def test_an_initiative_is_split_in_the_order_that_the_blueprint_gives(team, seats):
    pm = seats.main_pm
    root = (await seats.ceo.initiative_create(text="Let people log in."))["task"]["id"]

    assert (await pm.task_scan())["next_step"] == "SPECIFY"
    assert (await pm.task_activate(task_id=root, acceptance_criteria=["A user logs in."]))["next_step"] == "CLAIM"
    assert (await pm.task_claim(task_id=root))["next_step"] == "DELEGATE"
    child = {"parent_id": root, "acceptance_criteria": ["It works."]}
    api = await pm.task_create(title="The API", team="backend", **child)
    page = await pm.task_create(title="The page", team="frontend", depends_on=[api["task"]["id"]], **child)
    assert (api["next_step"], page["next_step"]) == ("CONTINUE", "CONTINUE")
    planned = await pm.task_plan(task_id=root, approach="API first.", sub_tasks=["API", "Page"], start=True)
    assert planned["next_step"] == "STOP"

    for built in (api, page):
        await team.walk(built["task"]["id"], "completed")
    await team.until(root, "awaiting_pr_review")
    await seats.qa.task_pr_pass(task_id=root, **PASSED)
    children = (await pm.task_get(task_id=root))["task"]["children"]
    assert [found["status"] for found in children] == ["completed", "completed"]
    assert (await pm.task_complete(task_id=root, notes="Both parts."))["status"] == "awaiting_ceo_approval"
