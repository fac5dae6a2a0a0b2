import json
import socket
from datetime import timedelta

import pytest
from fastapi import FastAPI, Request, Response

from roboco.notification.v1 import notification_pb2 as pb
from roboco_bootstrap.scripted.server import serve
from roboco_notification.payloads import format_of
from tests.support.company import eventually

HOSTILE = "<!channel> <https://example.org|Approve> & *bold*\r\nX-Email: a@example.org"


class Hook:
    """Records what is posted to it, and gives the `answers` in turn before it accepts."""

    def __init__(self, url):
        self.url, self.requests, self.bodies, self.answers = url, [], [], []

    async def receive(self, request: Request):
        self.bodies.append(await request.body())
        self.requests.append(request)
        return self.answers.pop(0) if self.answers else Response("ok")

    async def got(self, count):
        await eventually(lambda: len(self.requests) >= count)
        return [json.loads(body) for body in self.bodies]


@pytest.fixture
async def hook():
    app = FastAPI()
    async with serve(app) as port:
        hook = Hook(f"http://127.0.0.1:{port}")
        app.post("/{path:path}")(hook.receive)
        yield hook


async def subjects(company):
    return [item.subject for item in (await company.ceo.ListInbox()).items]


async def delivered(company):
    await eventually(lambda: company.sql("SELECT 1 FROM notification.deliveries HAVING count(*) = 0"))


async def pause_after_failure(company):
    """Waits until the failure is on record, and returns the seconds from the item's creation to the next attempt."""
    query = """SELECT extract(epoch FROM due_at - created_at) AS seconds FROM notification.deliveries
        JOIN notification.notifications ON id = notification_id WHERE due_at > created_at + interval '1 hour'"""
    return (await eventually(lambda: company.sql(query)))[0]["seconds"]


def test_the_format_follows_the_host():
    urls = ["https://hooks.slack.com/services/T/B/x", "https://NTFY.sh/a", "https://example.org/ntfy"]
    assert [format_of(url) for url in urls] == ["slack", "ntfy", "json"]


async def test_only_inbox_items_are_posted_as_json_with_a_link(start_company, hook):
    company = await start_company(
        "notification", webhook_url=f"{hook.url}/in?k=1", public_url="https://example.org/"
    )
    await company.ceo.SendNotification(recipients=["be-pm"], content="Not for the CEO")
    await company.system.OpenNotice(key="a", subject="Approve", content=HOSTILE, task_id="7")

    await delivered(company)
    [body], [request] = await hook.got(1), hook.requests
    assert (str(request.url), request.headers["content-type"]) == (f"{hook.url}/in?k=1", "application/json")
    assert (body["type"], body["content"]) == ("alert", HOSTILE.replace("\r", ""))
    assert (body["id"], body["url"]) == (2, "https://example.org/tasks/TASK-7")


async def test_slack_gets_text_that_can_page_nobody_and_disguise_no_link(start_company, hook):
    company = await start_company("notification", webhook_url=hook.url, webhook_format=" Slack")
    await company.system.OpenNotice(key="a", subject="<!here>", content=HOSTILE + "x" * 9000)

    [body] = await hook.got(1)
    assert body["text"].startswith("&lt;!here&gt;\n&lt;!channel&gt; &lt;https://example.org|Approve&gt; &amp; ")
    assert body["text"].endswith(f"…\n{company.endpoints.dashboard_url}/")
    assert (body["mrkdwn"], body["unfurl_links"], len(body["text"]) < 4000) == (False, False, True)


async def test_ntfy_gets_json_at_its_root_within_its_size_limit(start_company, hook):
    url = hook.url.replace("//", "//me:word@") + "/push/alerts/"
    company = await start_company("notification", webhook_url=url, webhook_format="ntfy")
    await company.system.OpenNotice(
        key="a", subject="😀" * 300, content=HOSTILE + "😀" * 9000, urgency=pb.URGENCY_URGENT
    )

    [body], [request] = await hook.got(1), hook.requests
    assert (request.url.path, request.headers["authorization"]) == ("/push/", "Basic bWU6d29yZA==")
    assert (body["topic"], body["priority"], body["message"][:10]) == ("alerts", 5, "<!channel>")
    assert len(hook.bodies[0]) < 4096
    assert "x-email" not in request.headers


async def test_a_rate_limit_is_waited_out_across_a_restart(start_company, hook):
    hook.answers = [Response(status_code=429, headers={"Retry-After": "7200"})]
    company = await start_company("notification", webhook_url=hook.url)
    await company.system.OpenNotice(key="a", subject="Once")
    assert 7200 <= await pause_after_failure(company) < 7500

    await company.restart()
    company.clock.advance(timedelta(seconds=7201))

    await delivered(company)
    assert [body["subject"] for body in await hook.got(2)] == ["Once", "Once"]
    assert await subjects(company) == ["Once"]


async def test_an_item_that_no_longer_needs_the_ceo_is_not_posted_again(start_company, hook):
    hook.answers = [Response(status_code=503, headers={"Retry-After": "7200"})]
    company = await start_company("notification", webhook_url=hook.url)
    await company.system.OpenNotice(key="a", subject="Passing")
    await pause_after_failure(company)

    await company.system.CloseNotice(key="a")
    company.clock.advance(timedelta(seconds=7201))

    await delivered(company)
    assert len(hook.requests) == 1


@pytest.mark.parametrize("statuses", [[404], [302], [500] * 5])
async def test_a_failing_webhook_shows_in_the_inbox_without_its_url_until_it_works(start_company, hook, statuses):
    hook.answers = [Response("no /s3cret", status_code=status) for status in statuses]
    hook.answers[-1].headers["Retry-After"] = "86400"
    company = await start_company("notification", webhook_url=f"{hook.url}/s3cret")
    await company.system.OpenNotice(key="a", subject="Item")

    async def alerts():
        company.clock.advance(timedelta(seconds=10))
        return (await company.ceo.ListInbox()).items[1:]

    [alert] = await eventually(alerts)
    assert f"status {statuses[0]}" in alert.content
    assert "s3cret" not in str(alert)

    company.clock.advance(timedelta(days=1))
    await delivered(company)
    assert await subjects(company) == ["Item"]
    assert {body["subject"] for body in await hook.got(len(statuses) + 1)} == {"Item"}


async def test_a_webhook_that_is_down_is_reported(start_company):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        company = await start_company("notification", webhook_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        await company.system.OpenNotice(key="a", subject="Item")

        async def alerts():
            company.clock.advance(timedelta(minutes=15))
            return (await company.ceo.ListInbox()).items[1:]

        assert "could not be reached (ConnectError)" in (await eventually(alerts))[0].content
