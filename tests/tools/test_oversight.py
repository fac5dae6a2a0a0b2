"""The tools of the CEO, the Board and the auditor, and what differs inside a run."""

from datetime import timedelta

from roboco_common.company import Role
from roboco_common.identity import Caller
from roboco_orchestrator.identity import Identity
from tests.support.company import eventually
from tests.support.mcp import Seat, notices
from tests.support.team import git, repository


async def finished(call, **arguments):
    async def result():
        reply = await call(**arguments)
        return reply if reply["status"] != "running" else None

    return await eventually(result)


async def test_the_ceo_adds_edits_and_deactivates_a_project(team, seats):
    shop = await repository(team.folder / "shop")

    added = await seats.ceo.project_create(
        git_url=str(shop), test_command="true", auto_merge=True, assigned_cell="Frontend"
    )
    assert (added["project"]["slug"], added["project"]["auto_merge"]) == ("shop", True)
    await seats.ceo.project_update(slug="shop", auto_merge=False, description="Sells things.")

    seen = (await seats.fe_dev.project_get(slug="shop"))["project"]
    assert (seen["test_command"], seen["assigned_cell"], seen["description"]) == (
        "true",
        "frontend",
        "Sells things.",
    )
    assert seen["auto_merge"] is False
    await seats.ceo.project_update(slug="shop", is_active=False)
    assert [project["slug"] for project in (await seats.pm.project_list())["projects"]] == ["sample"]


async def test_the_ceo_finds_a_task_in_the_inbox_then_approves_verifies_and_reverts_it(team, seats):
    task = await team.task_in("awaiting_ceo_approval", files={"greet.py": "print('hello')\n"})

    async def inbox():
        return (await seats.ceo.notify_inbox())["items"]

    assert [(item["type"], item["task_id"]) for item in await eventually(inbox)] == [("task_approval", task)]
    await seats.ceo.task_approve(task_id=task)
    await team.until(task, "completed")
    assert (await finished(seats.ceo.task_verify, task_id=task))["status"] == "verified"
    assert "ceo approve" in (await seats.ceo.task_get(task_id=task, part="history"))["text"]
    assert (await finished(seats.ceo.task_revert, task_id=task))["revert_sha"] == await git(
        team.repo, "rev-parse", "main"
    )
    assert "greet.py" not in await git(team.repo, "ls-tree", "main")


async def test_the_ceo_pauses_steers_and_funds_the_company(seats):
    await seats.ceo.company_pause(agent="be-qa")
    await seats.ceo.agent_steer(agent="be-dev-1", text="Use tabs.")
    raised = await seats.ceo.company_raise_budget(limit_usd="250")

    status = await seats.ceo.company_status()
    assert [agent["slug"] for agent in status["agents"] if agent.get("paused")] == ["be-qa"]
    assert len(status["agents"]) == 18
    assert raised["budget"]["limit_usd"] == (await seats.ceo.company_costs())["today"]["limit_usd"] == 250
    assert "Use tabs." in (await seats.dev.agent_wait(waiting_for="the CEO"))["news"][0]
    await seats.ceo.company_resume()
    assert not any(agent.get("paused") for agent in (await seats.ceo.company_status())["agents"])


async def test_the_auditor_investigates_flags_and_reports_to_the_ceo(team, seats):
    task = await team.file()
    await seats.dev.refused("WRONG_ROLE", "task_approve", task_id=task)
    await seats.ceo.audit_request(instructions="Who tried to approve?")

    async def refusals():
        return (await seats.auditor.audit_trail(kinds="CallRefused"))["entries"]

    [entry] = await eventually(refusals)
    finding = {
        "severity": "warning",
        "category": "process",
        "subject": entry["actor"],
        "description": "It overreached.",
    }
    flag = (await seats.auditor.audit_flag(**finding, evidence=[entry["event_id"]]))["flag"]
    assert (await seats.auditor.audit_verify())["status"] == "intact"
    await seats.auditor.audit_report(summary="be-dev-1 did, and was refused.")

    assert (await seats.ceo.audit_list())["audits"][0]["summary"] == "be-dev-1 did, and was refused."
    assert [(found["id"], found["subject"]) for found in (await seats.ceo.audit_flags())["flags"]] == [
        (flag["id"], "be-dev-1")
    ]
    assert (await seats.ceo.audit_review(id=flag["id"], action="dismiss"))["status"] == "dismissed"


async def test_the_board_and_the_pms_can_do_what_their_blueprints_tell_them(seats):
    initiative = (await seats.ceo.initiative_create(text="Let people log in.", planner="product-owner"))["task"][
        "id"
    ]
    await seats.owner.task_block(task_id=initiative, reason="Two readings.", what_needed="Passwords or links?")
    await seats.ceo.task_unblock(task_id=initiative, resolution="Links.")
    await seats.owner.task_update(task_id=initiative, priority="P1")
    await seats.owner.task_activate(task_id=initiative, acceptance_criteria=["A link logs in."], team="backend")
    assert [task["id"] for task in (await seats.dev.task_scan())["available_tasks"]] == [initiative]
    await seats.owner.notify_send(recipients=["main-pm"], type="priority_change", content="This is a P1.")

    for member in (seats.owner, seats.marketing):
        await member.message_send(channel="board-private", type="decision", content="Links.")
        await member.notify_send(recipients=["main-pm"], content="Links come first.")
        await member.notify_send(recipients=["ceo"], type="approval_request", content="May we announce it?")
    await seats.main_pm.notify_send(recipients=["product-owner"], type="approval_request", content="Links first?")
    [asked] = await notices(seats.owner, "approval_request")
    await seats.owner.notify_ack(notification_id=asked["id"], decision="approved", response="Yes.")

    assert "Yes." in (await notices(seats.main_pm, "answer"))[0]["content"]
    assert len(await notices(seats.ceo, "approval_request")) == 2


async def test_a_pm_mends_a_rejected_parent_in_the_order_that_its_blueprint_gives(team, seats):
    parent = await team.file(assigned_to="be-pm")
    await seats.pm.task_claim(task_id=parent)
    child = {"parent_id": parent, "acceptance_criteria": ["It works."]}
    first = await seats.pm.task_create(title="The first part", **child)
    await seats.pm.task_plan(task_id=parent, approach="One part.", sub_tasks=["The first part"], start=True)
    await team.walk(first["task"]["id"], "completed")
    await team.until(parent, "awaiting_pr_review")
    await seats.qa.task_pr_fail(task_id=parent, issues=["It never says hello."])

    second = await seats.pm.task_create(title="Say hello", **child)
    assert (await seats.pm.task_start(task_id=parent))["next_step"] == "STOP"

    await team.walk(second["task"]["id"], "completed")
    await team.until(parent, "awaiting_pr_review")


async def test_a_session_rolls_over_at_its_boundary_and_no_send_fails(team, seats):
    await seats.dev.message_send(channel="dev-all", content="Before.")
    team.company.clock.advance(timedelta(seconds=301))
    await seats.dev.message_send(channel="dev-all", content="After.")
    await seats.dev.session_create(channel="dev-all")

    sessions = (await seats.dev.session_list(channel="dev-all"))["sessions"]

    assert [session.get("end_reason") for session in sessions[:3]] == [None, "requested", "timeout"]


async def test_messages_are_edited_searched_and_caught_up_on(seats):
    sent = (await seats.dev.message_send(channel="backend-cell", content="@be-qa The port is 6379."))["message"]
    await seats.dev.message_edit(message_id=sent["id"], content="@be-qa The port is 6380.")
    elsewhere = await seats.dev.message_send(channel="backend-cell", content="@fe-dev-1 Look.")

    assert "fe-dev-1 cannot read" in elsewhere["guidance"]
    assert [found["id"] for found in (await seats.qa.channel_messages(query="port"))["messages"]] == [sent["id"]]
    assert "6379" in (await seats.qa.channel_messages(message_id=sent["id"]))["edits"][0]["content"]
    assert "6380" in (await seats.qa.channel_messages(unread=True))["unread"]


async def test_a_learning_is_open_to_all_and_the_rest_of_a_journal_is_not(seats):
    await seats.dev.journal_write(type="learning", content="The cache needs a password.")
    await seats.dev.journal_write(type="struggle", content="The cache confuses me.")

    assert [entry["type"] for entry in (await seats.fe_dev.journal_search(query="cache"))["entries"]] == [
        "learning"
    ]
    assert (await seats.dev.journal_read(stats=True))["stats"]["entries_by_type"] == {"learning": 1, "struggle": 1}


async def test_a_run_defaults_to_its_own_task_and_is_told_to_stop_only_by_that(team):
    other, own = await team.task_in("awaiting_qa"), await team.task_in("claimed")
    service = team.company.service("orchestrator")
    async with service.db.transaction() as tx:
        caller = Caller("be-dev-1", Role.DEVELOPER, "backend", "RUN-1", own)
        token = (await Identity(service).issue(tx, caller, timedelta(hours=1))).secret
    dev = Seat(team.company.endpoints.mcp_url, token, Role.DEVELOPER)

    assert (await dev.task_get(task_id=other))["next_step"] == "CONTINUE"
    await dev.task_plan(approach="Write it.", sub_tasks=["Write it."])
    assert (await dev.task_start())["workspace"] == (await team.get(own)).workspace
    assert (await dev.task_block(reason="No cache.", what_needed="Its address."))["next_step"] == "STOP"
