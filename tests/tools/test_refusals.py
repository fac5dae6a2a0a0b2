"""What each tool refuses: with its reason and the next step, and with nothing changed."""

from contextlib import asynccontextmanager

from roboco.events.v1.event_pb2 import CallRefused
from roboco_common.company import Role
from roboco_common.rpc.contract import roles_for
from roboco_mcp.tools import TOOLS
from tests.support.mcp import Seat, begin, seat
from tests.support.team import PAPERWORK, commit

PLAN = {"approach": "Write it.", "sub_tasks": ["Write it."]}
BLOCK = {"reason": "No cache.", "what_needed": "Its address."}
PASSED = {"notes": "Sound.", "criteria": [{"id": 1, "evidence": "I ran it."}]}


@asynccontextmanager
async def unchanged(team, task):
    before = await team.get(task)
    yield
    assert await team.get(task) == before


async def test_a_claim_is_refused_for_no_task_another_cells_and_a_taken_one(team, seats):
    task = await team.file()

    async with unchanged(team, task):
        await seats.dev.refused("UNKNOWN_TASK", "task_claim", task_id="TASK-99")
        await seats.fe_dev.refused("WRONG_TEAM", "task_claim", task_id=task)
    await seats.dev.task_claim(task_id=task)
    async with unchanged(team, task):
        await seats.dev.refused("ALREADY_CLAIMED", "task_claim", task_id=task)
        assert "be-dev-1" in (await seats.dev2.refused("TASK_TAKEN", "task_claim", task_id=task))["guidance"]


async def test_no_step_can_be_skipped_and_each_refusal_names_the_one_that_is_due(team, seats):
    dev, task = seats.dev, await team.file()

    async with unchanged(team, task):
        for tool, arguments in [("task_plan", PLAN), ("task_start", {}), ("task_submit_qa", PAPERWORK)]:
            refusal = await dev.refused("WRONG_STATUS", tool, task_id=task, **arguments)
            assert "roboco_task_claim" in refusal["guidance"]
    await dev.task_claim(task_id=task)
    async with unchanged(team, task):
        empty = await dev.refused("INVALID_ARGUMENT", "task_plan", task_id=task, approach=" ", sub_tasks=[])
        assert empty["missing"] == ["approach is required.", "sub_tasks is required."]
        assert "roboco_task_plan" in (await dev.refused("NO_PLAN", "task_start", task_id=task))["guidance"]
        await dev.refused("WRONG_STATUS", "task_progress", task_id=task, update="Half done.")
        await seats.qa.refused("WRONG_STATUS", "task_qa_pass", task_id=task, **PASSED)


async def test_only_its_author_works_on_a_task_and_blocks_it_once(team, seats):
    task = await team.file()
    await begin(seats.dev, task)

    async with unchanged(team, task):
        for tool, arguments in [
            ("task_progress", {"update": "Mine."}),
            ("task_block", BLOCK),
            ("task_submit_qa", PAPERWORK),
        ]:
            await seats.dev2.refused("NOT_YOUR_TASK", tool, task_id=task, **arguments)
        refusal = await seats.dev.refused("INVALID_ARGUMENT", "task_block", task_id=task)
        assert refusal["missing"] == ["reason is required.", "what_needed is required."]
    await seats.dev.task_block(task_id=task, **BLOCK)
    async with unchanged(team, task):
        await seats.dev.refused("WRONG_STATUS", "task_block", task_id=task, **BLOCK)


async def test_a_submission_lists_all_that_is_missing_at_once(team, seats):
    task = await team.file()
    workspace = await begin(seats.dev, task)

    async with unchanged(team, task):
        bare = await seats.dev.refused("EMPTY_DIFF", "task_submit_qa", task_id=task)
        assert [item.split(":")[0] for item in bare["missing"]] == ["commits", "dev_notes", "handoff", "journal"]
        await seats.dev.refused("EMPTY_DIFF", "task_submit_qa", task_id=task, **PAPERWORK)
        await commit(workspace, {"greet.py": "print('hello')\n"})
        await seats.dev.refused("MISSING_ARTIFACTS", "task_submit_qa", task_id=task, dev_notes="Built.")
    assert (await seats.dev.journal_read())["entries"] == []


async def test_a_failed_check_comes_back_in_the_same_call_with_its_output(team, seats):
    task = await team.file()
    workspace = await begin(seats.dev, task)
    await commit(workspace, {"broken": "", "greet.py": "print('hello')\n"})

    refusal = await seats.dev.refused("CHECKS_FAILED", "task_submit_qa", task_id=task, **PAPERWORK)

    assert (refusal["task"]["status"], refusal["next_step"]) == ("in_progress", "FIX")
    assert [(check["name"], check["output"].strip()) for check in refusal["failed"]] == [("test", "it is broken")]
    await commit(workspace, {"broken": None})
    assert (await seats.dev.task_submit_qa(task_id=task))["status"] == "awaiting_qa"


async def test_only_the_cells_qa_passes_a_task_and_only_with_evidence(team, seats):
    task = await team.task_in("awaiting_qa")

    async with unchanged(team, task):
        await seats.dev.refused("WRONG_ROLE", "task_qa_pass", task_id=task, **PASSED)
        await (await seat(team.company, "fe-qa")).refused("NOT_YOUR_TASK", "task_qa_pass", task_id=task, **PASSED)
        await seats.qa.refused("INVALID_ARGUMENT", "task_qa_pass", task_id=task, criteria=PASSED["criteria"])
        refusal = await seats.qa.refused("MISSING_EVIDENCE", "task_qa_pass", task_id=task, notes="Fine.")
        assert "It greets." in refusal["missing"][0]
        await seats.qa.refused("INVALID_ARGUMENT", "task_qa_fail", task_id=task, issues=[])


async def test_a_task_is_not_completed_without_its_documentation(team, seats):
    task = await team.task_in("awaiting_documentation")

    async with unchanged(team, task):
        refusal = await seats.pm.refused("WRONG_STATUS", "task_complete", task_id=task, notes="Good.")
        assert "be-doc" in refusal["guidance"]
        await seats.doc.refused("INVALID_ARGUMENT", "task_submit_docs", task_id=task, documentation="")


async def test_a_task_needs_criteria_and_a_project_needs_a_repository(team, seats, tmp_path):
    (tmp_path / "plain").mkdir()

    refusal = await seats.ceo.refused("INVALID_ARGUMENT", "task_create", title="Vague", acceptance_criteria=[" "])
    assert refusal["missing"] == ["acceptance_criteria is required."]
    refusal = await seats.ceo.refused(None, "project_create", git_url=str(tmp_path / "plain"))
    assert "repository" in refusal["guidance"]

    assert (await seats.ceo.task_list())["tasks"] == []
    assert [project["slug"] for project in (await seats.ceo.project_list())["projects"]] == ["sample"]


async def test_pms_the_board_and_the_auditor_notify_and_nobody_else(seats):
    for sender in (seats.dev2, seats.qa, seats.doc):
        await sender.refused("WRONG_ROLE", "notify_send", recipients=["be-dev-1"], content="Listen.")
    for sender in (seats.pm, seats.main_pm, seats.auditor, seats.ceo):
        await sender.notify_send(recipients=["be-dev-1"], content="Listen.")
    await seats.owner.notify_send(recipients=["main-pm"], content="Listen.")
    await seats.pm.refused("WRONG_ROLE", "notify_broadcast", content="Hear ye.")
    assert "fe-qa" in (await seats.main_pm.notify_broadcast(content="Hear ye."))["recipients"]

    senders = [notice["sender"] for notice in (await seats.dev.notify_list())["notifications"]]
    assert senders == ["main-pm", "ceo", "auditor", "main-pm", "be-pm"]


async def test_a_channel_is_closed_to_those_outside_it(seats):
    for channel in ("frontend-cell", "pm-all", "announcements"):
        await seats.dev.refused(
            "CHANNEL_ACCESS_DENIED", "message_send", channel=channel, type="dialogue", content="Hi."
        )
    await seats.dev.refused("CHANNEL_ACCESS_DENIED", "channel_messages", channel="board-private")
    assert "backend-cell" in (await seats.dev.refused(None, "channel_messages", channel="bakend-cell"))["guidance"]

    assert (await seats.ceo.channel_messages(query="Hi"))["messages"] == []


async def test_the_auditor_reads_every_channel_unseen(seats):
    await seats.owner.message_send(channel="board-private", type="decision", content="We ship on Monday.")

    channels = [channel["slug"] for channel in (await seats.auditor.channel_list())["channels"]]
    newest = {slug: (await seats.auditor.channel_messages(channel=slug))["messages"][0] for slug in channels}

    assert len(channels) == 11 and newest["board-private"]["content"] == "We ship on Monday."
    await seats.auditor.refused("WRONG_ROLE", "message_send", channel="all-hands", content="I see you.")
    listed = (await seats.ceo.channel_list(members=True))["channels"]
    assert all(channel["members"] and "auditor" not in channel["members"] for channel in listed)


async def test_every_tool_of_another_role_is_refused_and_recorded_whatever_its_arguments(team):
    company, expected = team.company, []
    for role in (Role.DEVELOPER, Role.AUDITOR, Role.CEO):
        slug = company.process.company.first(role) or "ceo"
        member = await seat(company, slug)
        for tool in TOOLS.values():
            if role not in roles_for(tool.method):
                assert (await member.call(tool.name, {"nonsense": [{}]}))["reason"] == "WRONG_ROLE", tool.name
                expected.append((slug, tool.method.name))

    recorded = [
        (event.actor, refusal.method.split("/")[1]) for event, refusal in await company.events(CallRefused)
    ]
    assert sorted(recorded) == sorted(expected)


async def test_what_the_gateway_refuses_by_itself_is_in_the_trail_too(team, seats):
    await Seat(seats.dev.url, "forged", Role.DEVELOPER).post("tools/list")
    await seats.dev.refused("UNKNOWN_TOOL", "task_merge")
    await seats.dev.refused("INVALID_ARGUMENT", "task_claim", task="TASK-1")

    recorded = [(event.actor, call.method, call.reason) for event, call in await team.company.events(CallRefused)]
    assert recorded == [
        ("unknown", "mcp/request", "INVALID_TOKEN"),
        ("be-dev-1", "mcp/call", "UNKNOWN_TOOL"),
        ("be-dev-1", "mcp/roboco_task_claim", "INVALID_ARGUMENT"),
    ]


async def test_nothing_is_linked_to_a_task_that_does_not_exist(seats):
    await seats.dev.refused("UNKNOWN_TASK", "journal_write", type="general", content="Hm.", task_id=99)
    await seats.dev.refused("UNKNOWN_TASK", "message_send", channel="backend-cell", content="Hm.", task_id=99)


async def test_a_pm_is_told_that_a_second_child_of_one_title_was_not_filed(team, seats):
    child = {"title": "Tests", "parent_id": await team.file(assigned_to="be-pm")}

    first, second = [await seats.pm.task_create(**child, acceptance_criteria=[text]) for text in ("A.", "B.")]

    assert (first["status"], second["status"], second["task"]) == ("created", "already_filed", first["task"])
