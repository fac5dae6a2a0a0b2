import asyncio
import json
import re
from urllib.parse import parse_qs, urlsplit

import httpx

from roboco_common.home import SERVICES
from tests.support.company import eventually
from tests.support.mock_github import MockGitHub
from tests.support.parking import park_two


async def test_status_succeeds_only_while_all_of_the_company_serves(start_company, roboco):
    assert "roboco up" in await roboco.refusal("status")

    company = await start_company(*SERVICES, "mcp", "gateway")
    status = await roboco.json("status", "--wait", "60")
    assert (status["dashboard_url"], status["mcp_url"]) == (
        company.endpoints.dashboard_url,
        company.endpoints.mcp_url,
    )
    assert re.fullmatch(r"127\.0\.0\.1:\d+", status["grpc"]["task"])
    assert {"slug": "be-dev-1", "state": "offline"}.items() <= next(
        a for a in status["agents"] if a["slug"] == "be-dev-1"
    ).items()
    assert len(re.findall(r" serving ", await roboco.run("health"))) == len(SERVICES)
    assert await roboco.json("health", "parked") == []

    link = (await roboco.run("open", "--print")).strip()
    async with httpx.AsyncClient(trust_env=False) as browser:
        assert link.startswith(status["dashboard_url"])
        [code] = parse_qs(urlsplit(link).fragment)["code"]
        assert (await browser.post(f"{status['dashboard_url']}/api/sessions", json={"code": code})).cookies

    await company.stop()
    assert "roboco up" in await roboco.refusal("status")
    assert "roboco up" in await roboco.refusal("open")


async def test_a_token_has_its_holders_rights_until_it_is_revoked(company, roboco):
    issued = await roboco.json("token", "BE-DEV-1")
    ceos = (await roboco.run("token", "ceo")).strip()
    assert (await company.holder_of(ceos).GetStatus()).agents
    assert re.search(rf"{issued['id']} +be-dev-1", await roboco.run("tokens"))

    roboco.env["ROBOCO_TOKEN"] = f" {issued['token']}\n"
    assert await roboco.json("task", "list") == []
    assert "ceo" in (await roboco.refusal("pause")).lower()

    roboco.env["ROBOCO_TOKEN"] = ceos
    await roboco.run("tokens", "revoke", issued["id"])
    assert issued["id"] not in {token.id for token in (await company.ceo.ListTokens()).tokens}


async def test_agents_are_paused_resumed_and_steered(company, roboco):
    await roboco.run("pause")
    assert (await company.ceo.GetStatus()).paused
    await roboco.run("resume")
    assert not (await company.ceo.GetStatus()).paused

    await roboco.run("agent", "stop", "be-qa")
    assert re.search(r"be-qa .* paused", await roboco.run("agent", "list"))
    assert "--no-agents" in await roboco.run("agent", "spawn", "be-qa")
    assert "--no-agents" in await roboco.run("agent", "restart", "be-qa")
    assert "It is kept" in await roboco.run("agent", "steer", "be-qa", "Mind the edge cases.")
    assert re.search(r"ceo +not yet +Mind the edge cases", await roboco.run("agent", "told", "be-qa"))
    assert "be-qa" in await roboco.refusal("agent", "logs", "be-qa")
    assert (await roboco.json("board", "meeting", "Prices"))["attendees"] == ["product-owner", "head-marketing"]
    assert (await roboco.json("budget", "raise", "--to", "$1,250.50"))["limit_usd"] == 1250.5
    assert "$0.00 of $1,250.50" in await roboco.run("budget")


async def test_the_ceo_talks_reads_and_answers(company, roboco):
    pm = await company.agent("main-pm")
    async with roboco.started("channel", "read", "#Backend-Cell", "--watch", "--json") as watch:
        assert json.loads(await watch.stdout.readline())["sender"] == "system"
        posted = await roboco.attempt("say", "backend-cell", "@be-pm and @fe-pm, is the cache done?")
        assert json.loads(await watch.stdout.readline())["mentions"] == ["be-pm"]
    assert "fe-pm" in posted.err
    assert "is the cache done?" in await roboco.run("channel", "search", "cache")
    assert "all-hands" in await roboco.run("channel")

    await pm.WriteEntry(content="Caches go stale.", type="ENTRY_TYPE_LEARNING")
    assert "Caches go stale." in await roboco.run("journal", "search", "cache", "--type", "Learning")

    assert await roboco.run("inbox") == "Nothing needs you.\n"
    await pm.SendNotification(
        recipients=["ceo"], content="May we drop the cache?", type="NOTIFICATION_TYPE_APPROVAL_REQUEST"
    )
    [command] = re.findall(r"roboco (inbox approve \d+)", await roboco.run("inbox"))
    assert "approved" in await roboco.run(*command.split(), "--answer", "Yes.")
    await roboco.run("notify", "main-pm", "Do it today.")
    assert len((await pm.ListNotifications()).notifications) == 2


async def test_the_ceo_refuses_a_request_answers_an_escalation_and_tells_everyone(company, roboco):
    pm = await company.agent("main-pm")
    plea = "Please. " * 100 + "May we skip the tests?"
    await pm.SendNotification(recipients=["ceo"], content=plea, type="NOTIFICATION_TYPE_APPROVAL_REQUEST")
    await pm.SendNotification(recipients=["ceo"], content="Which colour?", type="NOTIFICATION_TYPE_ESCALATION")
    [request, escalation] = sorted([item["id"] for item in await roboco.json("inbox")], key=int)

    assert "May we skip the tests?" in await roboco.run("inbox", "show", request)
    assert "rejected" in await roboco.run("inbox", "reject", request, "--reason", "Never.")
    assert "acknowledged" in await roboco.run("inbox", "ack", escalation, "--answer", "Teal.")
    everyone = await roboco.json("notify", "All", "We ship on Friday.")

    assert {"main-pm", "ux-doc"} <= set(everyone["recipients"])
    told = " ".join(item.content for item in (await pm.ListNotifications()).notifications)
    assert all(words in told for words in ("Never.", "Teal.", "We ship on Friday."))
    assert not (await company.ceo.ListInbox()).items


async def test_flags_are_reviewed_and_the_trail_is_verified(company, roboco):
    auditor = await company.agent("auditor")
    finding = {
        "severity": "SEVERITY_CONCERN",
        "category": "CATEGORY_QUALITY",
        "description": "Thin.",
        "evidence": ["abc123"],
    }
    await auditor.RaiseFlag(subject="The tests", **finding)

    [flag] = await roboco.json("flags")
    assert flag.items() >= {"rule": "auditor_finding", "severity": "concern", "subject": "The tests"}.items()
    await eventually(lambda: company.sql("SELECT FROM notification.notifications"))
    [command] = re.findall(r"roboco (flags show \S+)", await roboco.run("inbox"))
    assert "abc123" in await roboco.run(*command.split())
    assert "roboco audit show 1" in await roboco.run("flags", "investigate", flag["id"], "--note", "Look closer.")
    await auditor.SubmitAuditReport(summary="They are fine.", findings=["Enough cases."])
    assert "Enough cases." in await roboco.run("audit", "show", "1")
    assert "They are fine." in await roboco.run("audit")

    await auditor.RaiseFlag(subject="The docs", **finding)
    assert "dismissed" in await roboco.run("flags", "dismiss", "2")
    await auditor.RaiseFlag(subject="The names", **finding)
    assert "acknowledged" in await roboco.run("flags", "ack", "3")
    assert "FlagRaised" in await roboco.run("trail", "--since", "1h", "--agent", "auditor")
    assert (await roboco.json("trail", "verify"))["intact"] is True


async def test_an_audit_is_requested_and_a_completed_task_is_spot_checked(team, roboco):
    task = await team.task_in("completed")

    audit = await roboco.json("audit", "request", "Are the tests thin?", "--task", "1")
    [check] = await roboco.json("audit", "spot-check", "--task", "1")

    assert (audit["instructions"], audit["task_id"], check["task_id"]) == ("Are the tests thin?", task, task)
    assert re.search(rf"{task} .* failed +No test was added", await roboco.run("audit", "spot-checks"))


async def test_the_trail_is_watched_as_it_grows(company, roboco):
    async with roboco.started("trail", "watch", "--kind", "message_sent") as watch:
        line = asyncio.create_task(watch.stdout.readline())

        # The watch shows only what follows its start, and nothing tells when that is.
        async def shown():
            await company.ceo.SendMessage(channel="all-hands", content="Good morning.")
            return (await asyncio.wait([line], timeout=0.5))[0]

        await eventually(shown)

    assert re.search(r"ceo .*all-hands", line.result().decode())


async def test_a_parked_event_is_replayed_or_discarded(company, roboco):
    event, garbage = await park_two(company)

    assert "is handled" in await roboco.run("health", "replay", "Audit", event.id)
    assert "is discarded" in await roboco.run("health", "discard", "audit", garbage.id)

    assert [entry.event_id for entry in (await company.ceo.SearchTrail(agent="be-qa")).entries] == [event.event_id]
    assert not (await company.ceo.ListParkedEvents(service="audit")).parked_events
    assert "Did you mean audit" in await roboco.refusal("health", "replay", "audti", 1)


async def test_a_forge_is_connected_with_a_piped_token_and_its_issue_imported(company, roboco, tmp_path):
    async with MockGitHub(tmp_path / "forge").serving() as site:
        assert "No token" in await roboco.refusal("forge", "connect", site.url)
        assert "as robot" in (await roboco.fed(f"{site.token}\n", "forge", "connect", site.url)).out
        await roboco.run("project", "add", site.git_url, "--no-wait")

        task = await roboco.json("task", "import", await site.file_issue("It crashes", ""), "--priority", "1")

        assert (task["title"], task["project"], task["priority"]) == ("It crashes", "shop", "p1")
        assert re.search(r"github +robot .* shop", await roboco.run("forge"))
        assert "forgotten" in await roboco.run("forge", "disconnect", site.url)
        assert not (await company.ceo.ListForges()).forges
