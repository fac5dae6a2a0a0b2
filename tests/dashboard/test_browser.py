"""The CEO's journeys, in a real Chromium."""

import asyncio
import re
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from playwright.async_api import expect

from roboco_bootstrap.scripted.messages import Hang, bash
from roboco_bootstrap.scripted.server import ScriptedModel
from tests.support.company import eventually
from tests.support.dashboard import NARROW, WIDE, chromium, login_link
from tests.support.running import running_roboco
from tests.support.team import git, repository

PATIENCE = 60_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
async def browser():
    async with chromium() as launched:
        yield launched


@pytest.fixture
async def page(browser):
    """Fails its test on a script error, a breach of the content security policy, or a request to another site."""
    faults = []
    async with await browser.new_context(viewport=WIDE) as context:
        context.set_default_timeout(PATIENCE)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        context.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield await context.new_page()
    assert not faults


async def enter(page, company, path="/"):
    await page.goto(await login_link(company, path))
    await page.wait_for_selector("[data-stream=live]")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def test_a_new_user_is_led_to_a_project_and_a_first_task(company, page, tmp_path):
    repo = await repository(tmp_path / "shop")
    await enter(page, company)

    await page.get_by_role("link", name="Add a project").click()
    await page.get_by_label("Repository").fill(str(tmp_path / "nowhere"))
    await page.get_by_label("Test command").fill("echo one\necho two")
    await button(page, "Add project").click()
    await expect(page.locator(".refusal")).to_contain_text("nowhere")
    await expect(page.get_by_label("Test command")).to_have_value("echo one\necho two")
    await page.get_by_label("Repository").fill(str(repo))
    await button(page, "Add project").click()
    await expect(page.locator("#trial")).to_contain_text("exit 0")
    await page.get_by_label("Auto-merge").check()
    await button(page, "Save").click()
    await expect(page.get_by_role("status")).to_contain_text("Saved")

    await page.get_by_role("link", name="Inbox").click()
    await page.get_by_role("link", name="File a task").click()
    await page.get_by_label("Title").fill("Add a greeting")
    await page.get_by_label("Acceptance criteria").fill("It greets.\n\n  It is polite.\n")
    await page.keyboard.press("Control+Enter")

    await expect(page).to_have_url(re.compile("/tasks/TASK-1$"))
    task = (await company.ceo.GetTask(task_id="TASK-1")).task
    assert [criterion.text for criterion in task.acceptance_criteria] == ["It greets.", "It is polite."]
    project = (await company.ceo.GetProject(slug="shop")).project
    assert (project.auto_merge, project.is_active, project.test_command) == (True, True, "echo one\necho two")


async def test_on_a_phone_an_approval_arrives_with_its_evidence_and_merges_on_a_tap(team, page):
    await page.set_viewport_size(NARROW)
    await enter(page, team.company)
    files = {"greet.py": "def greet():\n    return 'hello'\n", "long.txt": "line\n" * 700 + "the end\n"}

    task_id = await team.task_in("awaiting_ceo_approval", files=files)

    item = page.get_by_role("article").filter(has_text=task_id)
    for evidence in ("It greets.", "I ran it.", "exit 0", "$0.00"):
        await expect(item).to_contain_text(evidence)
    await item.locator(".diff").scroll_into_view_if_needed()
    await expect(item.locator(".added .k").first).to_have_text("def")
    await item.get_by_text("long.txt").click()
    await expect(item).to_contain_text("the end")
    await button(item, "Approve and merge").click()
    await expect(page.get_by_text("Nothing needs you")).to_be_visible()
    await team.until(task_id, "completed")
    assert "hello" in await git(team.repo, "show", "main:greet.py")

    sections = "board company agents/be-dev-1 channels/backend-cell journals audit/trail costs projects/sample"
    for path in (*sections.split(), f"tasks/{task_id}/receipt", f"tasks/{task_id}"):
        await page.goto(f"{team.company.endpoints.dashboard_url}/{path}")
        await page.wait_for_selector("main[data-live]")
        assert await page.evaluate("document.documentElement.scrollWidth") == NARROW["width"], path
    await button(page, "Verify").click()
    await expect(page.get_by_role("status")).to_contain_text("The receipt holds")


async def test_the_board_moves_by_itself_and_is_worked_by_keyboard(team, page):
    task_id = await team.file("Save the cart")
    await enter(page, team.company)
    await page.keyboard.type("gb")
    await expect(page.locator("#stage-todo")).to_contain_text("Save the cart")
    await page.keyboard.press("/")
    await page.keyboard.type("car")

    await team.walk(task_id, "awaiting_qa")

    await expect(page.locator("#stage-review")).to_contain_text("be-qa")
    await page.keyboard.type("t\n")
    await expect(page).to_have_url(re.compile(r"query=cart$"))
    for key in ("Escape", "j", "Enter"):
        await page.keyboard.press(key)
    await expect(page).to_have_url(re.compile(f"/tasks/{task_id}$"))
    await page.go_back()
    await expect(page.get_by_label("Search tasks")).to_have_value("cart")


async def test_an_edit_keeps_what_was_typed_through_updates_and_undoes_no_other_edit(team, page):
    task_id = await team.file()
    await enter(page, team.company, f"/tasks/{task_id}")
    await button(page, "Edit").click()
    await page.get_by_label("Description").fill("In my words.")
    await page.get_by_label("Add dependencies").fill("TASK-99")

    await team.pm.UpdateTask(task_id=task_id, title="The PM's title")
    await expect(page.locator(".title")).to_have_text("The PM's title")
    await button(page, "Save").click()
    await expect(page.get_by_role("dialog").locator(".refusal")).to_contain_text("TASK-99")
    await page.get_by_label("Add dependencies").clear()
    await button(page, "Save").click()

    task = await team.until(task_id, lambda task: task.description)
    assert (task.title, task.description) == ("The PM's title", "In my words.")


async def test_the_ceo_answers_a_blocker_a_request_and_a_flag_in_the_inbox(team, page):
    task_id = await team.task_in("in_progress")
    await team.company.system.BlockTask(task_id=task_id, reason="No host.", what_needed="A host.", needs_ceo=True)
    asked = await team.main_pm.SendNotification(content="May I?", type="NOTIFICATION_TYPE_APPROVAL_REQUEST")
    flag = {"subject": "Tests", "description": "Thin tests.", "evidence": ["None"], "category": "CATEGORY_QUALITY"}
    await (await team.agent("auditor")).RaiseFlag(severity="SEVERITY_CONCERN", **flag)
    await enter(page, team.company)

    for about, action, words in (("No host.", "Unblock", "Use staging."), ("May I?", "Reject", "Not now.")):
        await button(page.get_by_role("article").filter(has_text=about), action).click()
        await page.keyboard.type(words)
        await button(page.get_by_role("dialog"), action).click()
        await expect(page.get_by_role("article").filter(has_text=about)).to_have_count(0)
    await button(page, "Acknowledge").click()

    await expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert await team.status(task_id) == "in_progress"
    assert (await team.ceo.GetNotification(id=asked.notifications[0].id)).notification.response == "Not now."
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Costs").click()
        await page.get_by_role("link", name="CSV").click()
    assert Path(await (await download.value).path()).read_text().startswith("by,name,cost_usd,runs")


async def through_dialog(page, action, says, **typed):
    await button(page, action).click()
    dialog = page.get_by_role("dialog")
    for field, text in typed.items():
        await dialog.locator(f"[name={field}]").fill(text)
    await button(dialog, action).click()
    await expect(page.get_by_role("status")).to_contain_text(says)


async def test_an_initiative_is_filed_activated_assigned_given_money_and_cancelled(team, page):
    await enter(page, team.company, "/new/initiative")
    await page.get_by_label("What do you want?").fill("Greet the guests")
    await button(page, "Start initiative").click()

    await through_dialog(page, "Activate", "Activated TASK-1", acceptance_criteria="It greets.")
    await through_dialog(page, "Reassign", "Assigned to be-pm", reason="It is small.")
    await through_dialog(page, "Raise budget", "The budget is now $75", limit_usd="75")
    await through_dialog(page, "Cancel task", "Cancelled TASK-1", reason="Not now.")

    task = await team.get("TASK-1")
    assert (task.acceptance_criteria[0].text, task.owner, task.cancel_reason) == (
        "It greets.",
        "be-pm",
        "Not now.",
    )


async def test_a_task_is_sent_back_then_spot_checked_and_reverted(team, page):
    task_id = await team.task_in("awaiting_ceo_approval", files={"greet.py": "hello\n"})
    await enter(page, team.company, f"/tasks/{task_id}")
    await through_dialog(page, "Request changes", f"Sent back {task_id}", reason="Say it louder.")
    await team.walk(task_id, "completed")

    await enter(page, team.company, "/audit/reports")
    await button(page, "Run spot checks").click()
    await expect(page.get_by_role("status")).to_contain_text("Checked 1 completed")
    await through_dialog(page, "Request an audit", "The auditor is on it", instructions="The greeting.")
    await enter(page, team.company, "/audit/trail")
    await button(page, "Verify the trail").click()
    await expect(page.get_by_role("status")).to_contain_text("Intact")
    await enter(page, team.company, f"/tasks/{task_id}")
    await through_dialog(page, "Revert", "Reverted on main")

    assert not (team.repo / "greet.py").exists()


async def test_a_channel_is_live_and_a_draft_outlasts_an_outage(team, page):
    await enter(page, team.company, "/channels/backend-cell")
    composer = page.get_by_role("textbox", name="Message #backend-cell")
    await composer.press_sequentially("Ask @be-q")
    await composer.press("Tab")
    await composer.press_sequentially("please")

    await team.dev.SendMessage(channel="backend-cell", content="**Ready** ![x](http://elsewhere.test/x.png)")
    await expect(page.locator(".post .prose strong")).to_have_text("Ready")
    await team.company.stop()
    await expect(page.get_by_text("RoboCo does not answer, so this page")).to_be_visible()
    await composer.press("Enter")
    await expect(page.locator(".refusal")).to_contain_text("What you typed is still here")
    await team.company.start()
    await expect(page.get_by_text("RoboCo does not answer, so this page")).to_be_hidden()
    await composer.press("Enter")

    await expect(page.locator(".post").last).to_contain_text("Ask @be-qa please")
    await expect(composer).to_be_empty()
    newest, before, *_ = (await team.company.ceo.ListMessages(channel="backend-cell")).messages
    assert (list(newest.mentions), before.sender) == (["be-qa"], "be-dev-1")


async def test_a_server_on_another_port_gets_the_cookie_and_can_do_nothing_with_it(company, page, connect):
    url, cookies = company.endpoints.dashboard_url, []
    forgery = (
        f"fetch('{url}/api/v1/Pause', {{method: 'POST', mode: 'no-cors', credentials: 'include'}}).then(() => 1)"
    )

    async def neighbour(request):
        cookies.append(request.headers["Cookie"])
        return web.Response(text="A dev server", content_type="text/html")

    await enter(page, company)
    assert await page.evaluate("document.cookie") == ""
    async with RawTestServer(neighbour) as server:
        await page.goto(str(server.make_url("/")))
        assert await page.evaluate("localStorage.length") == 0
        await page.evaluate(f"{forgery}.catch(() => 0)")

    assert (await (await connect(company, "")).get("/", headers={"Cookie": cookies[0]})).status_code == 401
    assert not (await company.ceo.GetStatus()).paused
    await page.goto(f"{url}/company")
    await button(page, "Log out").click()
    await expect(page.get_by_text("To log in, run")).to_be_visible()


async def test_a_link_lets_one_browser_in_and_leads_to_no_other_site(company, page, browser):
    link = await login_link(company, "//elsewhere.test/")
    await page.goto(link)
    await expect(page.get_by_text("There is nothing at this address")).to_be_visible()

    async with await browser.new_context() as other:
        second = await other.new_page()
        await second.goto(link)
        await expect(second.get_by_text("This link has been used")).to_be_visible()


async def test_the_ceo_watches_steers_and_stops_a_running_agent_whose_model_is_scripted(page, tmp_path):
    go_on = asyncio.Event()

    async def script(request):
        told = " ".join(map(str, request.history()))
        if "Use tabs." in told:
            return Hang()
        if "first step" not in told:
            return bash("echo first step", "I am starting.")
        await go_on.wait()
        return bash("echo second step", "I am going on.")

    async with (
        ScriptedModel(script).serving() as model,
        running_roboco(tmp_path, env=model.environment, run_schedules=False) as roboco,
    ):
        await page.goto((await roboco.run("open", "--print")).strip())
        await page.get_by_role("link", name="Company").click()
        await page.get_by_role("link", name="Backend QA").click()
        await button(page, "Start").click()
        await expect(page.locator(".transcript")).to_contain_text("I am starting.")

        await page.get_by_role("textbox", name="Steer be-qa").fill("Use tabs.")
        await page.keyboard.press("Enter")
        await expect(page.locator("#told")).to_contain_text("Use tabs.")
        go_on.set()
        await expect(page.locator(".transcript")).to_contain_text("I am going on.")
        await expect(page.locator("#told .line").first).to_contain_text("Delivered")
        await expect(page.get_by_text("I am starting.")).to_have_count(1)
        await eventually(lambda: any("Use tabs." in str(request.body) for request in model.requests))

        await button(page, "Stop").click()
        await expect(page.locator("#about")).to_contain_text("Paused")
        await page.goto("about:blank")
