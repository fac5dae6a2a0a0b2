import json

import pytest

from roboco_common.company import Role
from tests.support.mcp import Seat, sdk_client, seat


@pytest.fixture
async def company(start_company):
    return await start_company("mcp")


@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_the_official_client_works_on_both_revisions(company, mode, revision):
    dev = await company.agent("be-dev-1")

    async with sdk_client(company.endpoints.mcp_url, dev.token, mode=mode) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool("roboco_task_clam", {"task_id": "7"})

        assert (client.protocol_version, client.server_info.name) == (revision, "roboco")
    assert "roboco_task_claim" in names and "roboco_task_qa_pass" not in names
    assert result.is_error and result.structured_content is None
    assert json.loads(result.content[0].text)["guidance"].endswith("Did you mean roboco_task_claim?")


async def test_a_request_without_a_live_token_gets_401_and_the_fix(company):
    issued = await company.ceo.IssueToken(agent="be-dev-1", days=1)
    await company.ceo.RevokeToken(id=issued.token.id)
    forged = issued.secret[:-8] + "A" * 8

    for token, reason in [("", "MISSING_TOKEN"), (forged, "INVALID_TOKEN"), (issued.secret, "EXPIRED_TOKEN")]:
        response = await Seat(company.endpoints.mcp_url, token, Role.DEVELOPER).post("tools/list")

        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        assert response.json()["reason"] == reason
        assert "roboco token" in response.json()["guidance"]


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
async def test_no_web_page_reaches_the_gateway(company, revision):
    ceo = await seat(company, "ceo")
    stranger = Seat(ceo.url, "", Role.CEO)
    version = {"MCP-Protocol-Version": revision}

    for caller in (ceo, stranger):
        for origin in ("https://example.com", "http://localhost:3000", "null"):
            assert (await caller.post("tools/list", headers=version | {"Origin": origin})).status_code == 403
        assert (await caller.post("tools/list", headers=version | {"Host": "example.com"})).status_code == 421
    assert (await ceo.post("tools/list", headers={"Host": "localhost:9"})).status_code == 200


async def test_a_tool_list_may_not_be_cached_for_another_caller(company):
    response = await (await seat(company, "be-qa")).post("tools/list")

    assert response.json()["result"]["cacheScope"] == "private"
