import asyncio
import re
import subprocess
import sys
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

from roboco_gateway import app
from roboco_gateway.login import KEY_HEADER, SESSIONS
from tests.support.company import eventually
from tests.support.dashboard import EVERYTHING, login_link, second_gateway

GUARDED = [
    (method, re.sub(r"\{\w+\}", "1", route.path))
    for module in app.ROUTED
    for route in module.router.routes
    for method in route.methods
    if (method, route.path) != ("POST", SESSIONS)
]


def code_of(link):
    return parse_qs(urlsplit(link).fragment)["code"][0]


async def log_in(http, company):
    """Leaves the cookie in the client, and returns the header with its key."""
    response = await http.post(SESSIONS, json={"code": code_of(await login_link(company))})
    return {KEY_HEADER: response.json()["key"]}


async def test_no_route_answers_a_stranger_an_agent_or_the_auditor(company, connect):
    tokens = {"": 401, "forged.to.ken": 401, company.system.token: 403}
    tokens |= {(await company.agent(slug)).token: 403 for slug in ("be-dev-1", "main-pm", "auditor")}

    for token, status in tokens.items():
        http = await connect(company, token)
        for method, path in GUARDED:
            response = await http.request(method, path)
            assert response.status_code == status, (method, path)
            assert "be-dev-1" not in response.text


async def test_a_login_link_works_once_even_for_several_at_a_time(company, connect):
    code = code_of(await login_link(company))
    browsers = [await connect(company, "") for _ in range(5)]

    answers = await asyncio.gather(*(http.post(SESSIONS, json={"code": code}) for http in browsers))

    assert sorted(answer.status_code for answer in answers) == [200, 401, 401, 401, 401]
    assert (await browsers[0].post(SESSIONS, json={"code": code})).json()["reason"] == "LINK_USED"
    assert len((await company.ceo.ListTokens()).tokens) == 2, "the command's token and one session"


async def test_a_login_link_expires_and_an_agents_token_is_none(company, connect):
    http, late = await connect(company, ""), code_of(await login_link(company))
    company.clock.advance(timedelta(minutes=11))

    for code in (late, (await company.agent("main-pm")).token, company.system.token, "", "é"):
        response = await http.post(SESSIONS, json={"code": code})
        assert (response.status_code, "set-cookie" in response.headers) == (401, False)


async def test_neither_the_cookie_nor_its_key_opens_anything_alone(company, connect):
    browser, other = await connect(company, ""), await connect(company, "")
    key, other_key = await log_in(browser, company), await log_in(other, company)
    [cookie] = browser.cookies.jar
    stranger = await connect(company, "")

    assert (await browser.get("/board", headers=key)).status_code == 200
    assert cookie.has_nonstandard_attr("HttpOnly")
    assert cookie.get_nonstandard_attr("SameSite") == "strict"
    for method, path in GUARDED:
        assert (await browser.request(method, path)).status_code == 401
    assert (await browser.get("/board", headers=other_key)).status_code == 401
    assert (await stranger.get("/board", headers=key)).status_code == 401
    assert (await stranger.get("/board", headers={"Authorization": f"Bearer {cookie.value}"})).status_code == 401


async def test_logging_out_ends_the_session_for_a_copy_of_it_too(company, connect):
    browser, copy = await connect(company, ""), await connect(company, "")
    key = await log_in(browser, company)
    copy.cookies.update(browser.cookies)
    assert (await copy.get("/board", headers=key)).status_code == 200

    await browser.delete(SESSIONS, headers=key)

    async def is_shut_out():
        return (await copy.get("/board", headers=key)).status_code == 401

    await eventually(is_shut_out)
    assert not browser.cookies


async def test_a_foreign_host_or_origin_is_refused_even_with_the_token(company, connect):
    http = await connect(company)
    port = urlsplit(company.endpoints.dashboard_url).port

    for name, value in (
        ("Host", f"rebound.test:{port}"),
        ("Host", "localhost.rebound.test"),
        ("Origin", "http://elsewhere.test"),
        ("Origin", f"http://127.0.0.1:{port + 1}"),
        ("Origin", "null"),
    ):
        response = await http.post("/api/v1/Pause", headers={name: value})
        assert (response.status_code, response.json()["reason"]) == (403, f"FOREIGN_{name.upper()}")
    assert (await http.get("/api/v1/Pause")).json()["reason"] == "NEEDS_POST"
    assert not (await company.ceo.GetStatus()).paused
    own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert (await http.post("/api/v1/Pause", headers=own)).status_code == 200


async def test_behind_a_proxy_links_use_the_public_address_and_the_cookie_needs_tls(start_company, connect):
    company = await start_company(*EVERYTHING, public_url="https://RoboCo.example.org/")
    link, http = await login_link(company), await connect(company, "")

    proxied = {"Host": "roboco.example.org", "Origin": "https://roboco.example.org"}
    response = await http.post(SESSIONS, json={"code": code_of(link)}, headers=proxied)

    assert link.startswith("https://RoboCo.example.org/login#")
    assert "; Secure" in response.headers["set-cookie"]


async def test_every_answer_carries_the_content_security_policy(company, connect):
    ceo, stranger = await connect(company), await connect(company, "")

    for http, path in (
        (ceo, "/"),
        (ceo, "/nowhere"),
        (ceo, "/api/v1/GetStatus"),
        (stranger, "/static/app.js"),
        (stranger, "/"),
    ):
        policy = (await http.get(path)).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert set(re.findall(r" (\S+?)(?:;|$)", policy)) == {"'none'", "'self'"}
    assert (await stranger.get("/static/%2e%2e/login.py")).status_code == 404


async def test_a_session_from_one_replica_works_on_another(company, connect):
    browser = await connect(company, "")
    key = await log_in(browser, company)

    async with second_gateway(company) as replica:
        replica.cookies.update(browser.cookies)
        balanced = {"Host": urlsplit(company.endpoints.dashboard_url).netloc}
        assert (await replica.get("/board", headers=key | balanced)).status_code == 200


async def test_while_tokens_cannot_be_checked_nobody_gets_in_and_the_page_says_why(company):
    async with second_gateway(company, company.ceo.token, down="orchestrator") as http:
        response = await http.get("/board")

    assert response.status_code == 503
    assert "The orchestrator, which checks tokens, does not answer" in response.text


def test_the_gateway_starts_without_its_web_libraries_and_never_loads_sqlalchemy():
    script = """
import sys, roboco_gateway.main
print(sorted({"fastapi", "jinja2", "markdown_it", "pygments", "sqlalchemy"} & set(sys.modules)))
import roboco_gateway.app
print("sqlalchemy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["[]", "False"]
