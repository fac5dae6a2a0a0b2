import csv
import io
import re
from datetime import timedelta
from urllib.parse import urljoin

from roboco.common.v1.options_pb2 import access
from roboco.orchestrator.v1.run_pb2 import OUTCOME_DONE
from roboco_common import lifecycle
from roboco_common.home import SERVICES
from roboco_common.rpc.catalog import ALL_METHODS
from roboco_gateway import app, stages
from tests.support.company import eventually
from tests.support.dashboard import EVERYTHING, Html, second_gateway

HOSTILE = """"'></textarea></title><hostile onclick="x()"> ![x](http://elsewhere.test/x.png) [x](javascript:x())"""
LEFT_OUT = re.compile(
    r"^/api/|\.csv|(agents/|agent=|assigned_to=)(?!be-dev-1)|channels/(?!backend)|stage=(?!todo)|task_id=(?!TASK-2)"
    r"|TASK-[3-6]/"
)
MOVE_OF = {method.name: method.GetOptions().Extensions[access].move for method in ALL_METHODS}


async def record_run(company, task_id, cost, text="It ran."):
    """A run that has ended, as the orchestrator would have recorded it."""
    [row] = await company.sql(
        """INSERT INTO orchestrator.runs (agent, role, team, task_id, task_version, task_advances, reason, model,
               conversation, resumed, trial, state, started_at, lease_until, ended_at, outcome, detail, settled,
               cost_usd, trace_id)
           VALUES ('be-dev-1', 'developer', 'backend', $1, 1, 1, 'claim', 'sonnet', '', false, false, 1, now(), now(),
               now(), $2, $3, true, $4, 'abc123') RETURNING number""",
        *(task_id, OUTCOME_DONE, text, cost),
    )
    await company.sql("INSERT INTO orchestrator.spending VALUES (current_date, $1, $2)", row["number"], cost)
    await company.sql(
        """INSERT INTO orchestrator.transcripts SELECT $1, number, now(), kind, $2, $2 FROM unnest(
           ARRAY['prompt', 'text', 'tool_call', 'tool_result', 'tool_error', 'note']) WITH ORDINALITY k(kind, number)""",
        *(row["number"], text),
    )


async def fill_with(team, text):
    """Puts the text wherever an agent or a user can write."""
    ceo, fields = team.ceo, {"description": text, "acceptance_criteria": [text]}
    files = {'<hostile a="b">.py': f"# {text}\n", "long.txt": f"{text}\n" * 700}
    await ceo.UpdateProject(project={"slug": "sample", "name": text, "description": text, "lint_command": ""})
    await team.task_in("completed", text, **fields)
    waiting = await team.task_in("awaiting_ceo_approval", text, files, source_url="javascript:x()", **fields)
    await team.file(text, depends_on=[waiting], **fields)
    await team.file(text, parent_id=await team.file(text, assigned_to="be-pm"))
    await ceo.CreateInitiative(text=text)
    blocked = await team.task_in("in_progress", text)
    await team.dev.ReportProgress(task_id=blocked, update=text)
    await team.dev.WriteEntry(title=text, content=f"An entry. {text}", task_id=blocked)
    await team.company.system.BlockTask(task_id=blocked, reason=text, what_needed=text, needs_ceo=True)
    sent = await team.dev.SendMessage(channel="backend-cell", content=f"@ceo {text}", task_id=blocked)
    await team.dev.EditMessage(id=sent.message.id, content=f"@ceo {text}!")
    await team.qa.SendMessage(reply_to=sent.message.id, content=text)
    for kind in ("direct", "approval_request"):
        await team.main_pm.SendNotification(
            recipients=["ceo"], subject=text, content=text, type=f"NOTIFICATION_TYPE_{kind.upper()}"
        )
    auditor = await team.agent("auditor")
    await auditor.RaiseFlag(
        severity="SEVERITY_CONCERN", category="CATEGORY_QUALITY", subject=text, description=text, evidence=[text]
    )
    await ceo.RequestAudit(instructions=text)
    await auditor.SubmitAuditReport(summary=text, findings=[text], recommendations=[text])
    await ceo.SteerAgent(agent="be-dev-1", text=text)
    await record_run(team.company, waiting, 1.25, text)

    async def all_arrived():
        return (await ceo.ListInbox()).total_size >= 7

    await eventually(all_arrived)


async def crawl(http):
    """Every page that links lead to, as {address: Html}. Of pages that are alike, one stands for all."""
    pages, queue = {}, ["/"]
    while queue:
        address = queue.pop()
        if address in pages or LEFT_OUT.search(address):
            continue
        response = await http.get(address)
        assert response.status_code == 200, address
        page = pages[address] = Html(response.text)
        links = [
            attributes["href"] for tag, attributes in page.elements if tag == "a" and "target" not in attributes
        ]
        queue += [urljoin(address, link) for link in links + page.values_of("data-src") if link[0] != "#"]
    return pages


async def test_every_page_is_linked_and_shows_what_agents_wrote_as_text(team, connect):
    await fill_with(team, HOSTILE)

    pages = await crawl(await connect(team.company))

    routes = [route for module in app.ROUTED if ".pages." in module.__name__ for route in module.router.routes]
    paths = {address.partition("?")[0] for address in pages}
    unlinked = {route.path for route in routes if not any(map(route.path_regex.match, paths))}
    assert unlinked == {"/login", "/costs.csv", "/runs/{run_id}/follow"}
    for address, page in pages.items():
        assert not page.values_of("data-outage"), address
        for tag, attributes in page.elements:
            assert tag != "hostile", address
            assert not [name for name in attributes if name == "style" or name.startswith("on")], address
            assert attributes.get("src", "/static/").startswith("/static/"), address
            assert not attributes.get("href", "").startswith("javascript:"), address
    for address in ("/", "/board", "/tasks/TASK-2", "/journals", "/audit", "/agents/be-dev-1", "/projects"):
        assert '<hostile onclick="x()">' in pages[address].text, address


async def test_a_task_offers_the_moves_that_the_lifecycle_gives_the_ceo(team, connect):
    http = await connect(team.company)
    blocked, quarantined = await team.file(), await team.file()
    await team.company.system.BlockTask(task_id=blocked, reason="Why?", what_needed="A word.", needs_ceo=True)
    await team.company.system.QuarantineTask(task_id=quarantined, reason="It fails.")
    others = [await team.file(backlog=True), await team.task_in("awaiting_ceo_approval"), await team.file()]
    seen = set()

    for task_id in (blocked, quarantined, *others):
        page, task = Html((await http.get(f"/tasks/{task_id}")).text), await team.get(task_id)
        offered = {MOVE_OF[rpc] for rpc in page.values_of("data-rpc")} - {""}
        assert offered == {name for name, move in stages.CEO_MOVES.items() if task.status in move.allowed_from}
        seen |= offered

    assert seen == {name for name, move in lifecycle.MOVES.items() if lifecycle.Party.CEO in move.by}


def test_every_status_is_in_exactly_one_stage():
    staged = [status for stage in stages.STAGES.values() for status in stage.statuses]
    assert sorted(staged) == sorted(lifecycle.OPEN + lifecycle.ENDED)


async def test_the_board_filters_searches_and_pages(team, connect):
    http = await connect(team.company)
    for number in range(52):
        await team.file(f"Chore {number}")
    cart = await team.file("Save the cart", assigned_to="fe-dev-1")

    async def shown(address):
        page = Html((await http.get(address)).text)
        return [name.partition("-")[2] for name in page.values_of("id") if "-TASK-" in name], page

    for query in ("query=carts", "assigned_to=fe-dev-1", "team=frontend", "stage=todo&query=cart"):
        assert (await shown(f"/board?{query}"))[0] == [cart]
    first, page = await shown("/board?stage=todo")
    [older] = [link for link in page.values_of("href") if "page_token" in link]
    assert first + (await shown(f"/board{older}"))[0] == [f"TASK-{number}" for number in range(53, 0, -1)]
    assert (await http.get("/board?query=task-007")).headers["location"] == "/tasks/TASK-7"


async def test_a_wrong_address_or_filter_names_the_cause(team, connect):
    http = await connect(team.company)

    for address, status, cause in (
        ("/tasks/TASK-9", 404, "There is no TASK-9"),
        ("/tasks/nine", 400, "names no task"),
        ("/agents/be-dev1", 404, "Did you mean be-dev-1?"),
        ("/board?stage=dune", 400, "Did you mean done?"),
        ("/journals?type=lerning", 400, "Did you mean learning?"),
        ("/nowhere", 404, "There is nothing at this address"),
    ):
        response = await http.get(address)
        assert (response.status_code, cause in Html(response.text).text) == (status, True), address


async def test_a_service_that_is_down_gives_a_banner_and_the_rest_still_shows(team):
    await team.file("Save the cart")

    async with second_gateway(team.company, team.ceo.token, down="notification") as http:
        board, inbox, company = [Html((await http.get(address)).text) for address in ("/board", "/", "/company")]

    assert "Save the cart" in board.text
    assert "The notification service does not answer" in board.text
    assert "Nothing needs you" not in inbox.text
    assert re.search(r"Notification\s+Down", company.text)


async def test_the_company_page_shows_each_service_and_a_pause(company, connect):
    http = await connect(company)
    await company.ceo.Pause()

    page = Html((await http.get("/company")).text)

    assert {f"health-{name}" for name in SERVICES} <= set(page.values_of("id"))
    assert sum(name.startswith("seat-") for name in page.values_of("id")) == 18
    assert "Resume" in page.values_of("data-rpc")
    assert "Pause" not in page.values_of("data-rpc")


async def test_a_parents_cost_includes_its_descendants(team, connect):
    root = await team.file(assigned_to="main-pm")
    middle = await team.file("The middle", parent_id=root, assigned_to="be-pm")
    leaf = await team.file("The leaf", parent_id=middle)
    for task_id, cost in ((root, 0.25), (middle, 0.5), (leaf, 2), (await team.file(), 8)):
        await record_run(team.company, task_id, cost)

    page = Html((await (await connect(team.company)).get(f"/tasks/{root}")).text)

    assert "$2.75 with its children" in page.text
    assert "$0.25 of $40.00 for its own runs" in page.text


async def test_costs_are_charted_and_exported_as_text_cells(start_team, connect):
    team = await start_team(*EVERYTHING, trace_url="http://traces.test/{trace_id}")
    task_id = await team.file()
    await record_run(team.company, task_id, 1.25)
    await record_run(team.company, "=1+1", 0.5)
    team.company.clock.advance(timedelta(days=2))
    http = await connect(team.company)

    rows = list(csv.reader(io.StringIO((await http.get("/costs.csv")).text)))

    assert ["agent", "be-dev-1", "1.75", "2"] in rows
    assert ["task", "'=1+1", "0.5", "1"] in rows
    assert "$1.75, 2 runs" in (await http.get("/costs")).text
    task = Html((await http.get(f"/tasks/{task_id}")).text)
    assert "$1.25" in task.text
    assert "http://traces.test/abc123" in task.values_of("href")
