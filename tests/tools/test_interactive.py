"""A person's own Claude Code, through `roboco mcp`. The binary is real, and the model is scripted."""

import asyncio
import json
import re
import shlex
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from roboco_bootstrap.scripted.messages import Reply, roboco
from roboco_bootstrap.scripted.server import ScriptedModel
from roboco_orchestrator.claude.command import find_binary
from tests.support.company import eventually
from tests.support.running import Roboco

DOCS = (Path(__file__).parents[2] / "docs/interactive.md").read_text()
AS_CEO, AS_AGENT, OVER_HTTP = re.findall(r"^claude mcp add .*", DOCS, re.MULTILINE)


@pytest.fixture
def user(tmp_path):
    """Commands with a clean environment, in the home of the test's company."""
    return Roboco(tmp_path, {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})


async def claude(user, line, **env):
    command = line.replace("claude", shlex.quote(str(find_binary(None))), 1)
    process = await asyncio.create_subprocess_shell(
        f"exec {command}", cwd=user.env["HOME"], env=user.env | env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
    )
    out, err = await process.communicate()
    assert process.returncode == 0, (out, err)


async def converse(user, *calls):
    """Has the model make these calls, and returns the last request that it got."""
    model = ScriptedModel(lambda request: [*calls, Reply("Done.")][len(request.results)])
    async with model.serving():
        await claude(user, "claude -p Go --tools Read --allowedTools mcp__roboco", **model.environment)
    return model.requests[-1]


@pytest.mark.parametrize("line", [AS_CEO, OVER_HTTP], ids=["stdio", "http"])
async def test_the_documented_line_lets_a_person_work_as_the_ceo(team, user, line):
    await claude(user, line.replace("http://127.0.0.1:7421/mcp", team.company.endpoints.mcp_url))

    asked = await converse(user, roboco("task_create", title="Add a greeting", acceptance_criteria=["It greets."]))

    assert "mcp__roboco__roboco_task_approve" in asked.tools
    assert (await team.get(asked.results[0].json["task"]["id"])).created_by == "ceo"


async def test_the_documented_line_lets_a_person_work_as_an_agent(team, user):
    task = await team.file()
    before = await team.ceo.ListTokens()
    await claude(user, AS_AGENT)

    asked = await converse(user, roboco("task_start", task_id=task), roboco("task_claim", task_id=task))

    refused, claimed = asked.results
    assert "mcp__roboco__roboco_task_approve" not in asked.tools
    assert refused.is_error and refused.json["reason"] == "WRONG_STATUS"
    assert Path(claimed.json["workspace"], "app.py").exists()
    assert (await team.get(task)).assigned_to == "be-dev-1"

    async def revoked():
        return [token.id for token in (await team.ceo.ListTokens()).tokens] == [
            token.id for token in before.tokens
        ]

    await eventually(revoked)


@asynccontextmanager
async def bridge(user, agent):
    """Yields the process, and a function that sends it one request."""
    process = await asyncio.create_subprocess_exec(
        user.scripts / "roboco", "mcp", agent, env=user.env, stdin=PIPE, stdout=PIPE
    )

    async def ask(method, **params):
        process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        )
        return json.loads(await process.stdout.readline())["result"]

    try:
        await ask(
            "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "a", "version": "1"}
        )
        yield process, ask
    finally:
        process.stdin.close()
        await process.wait()


@pytest.mark.parametrize("ending", ["closed", "terminated"])
async def test_the_bridge_holds_its_agent_until_it_ends(company, user, ending):
    async def in_use():
        return [agent.slug for agent in (await company.ceo.GetStatus()).agents if agent.in_use_by_person]

    async with bridge(user, "@BE-QA") as (process, _):
        assert await in_use() == ["be-qa"]
        if ending == "terminated":
            process.terminate()
            await process.wait()

    assert (process.returncode, await in_use()) == (0, [])


async def test_the_bridge_outlasts_a_restart_and_says_what_is_wrong_meanwhile(company, user):
    assert "Did you mean be-qa?" in await user.refusal("mcp", "be-q")

    async with bridge(user, "be-qa") as (_, ask):
        await company.stop()
        down = await ask("tools/call", name="roboco_task_scan")
        assert "roboco up" in await user.refusal("mcp")
        await company.start()
        back = await ask("tools/call", name="roboco_task_scan")

    assert down["isError"] and json.loads(down["content"][0]["text"])["reason"] == "SERVICE_UNAVAILABLE"
    assert json.loads(back["content"][0]["text"])["next_step"] == "IDLE"


async def test_the_blueprint_command_prints_what_the_agent_gets(tmp_path):
    user = Roboco(tmp_path)
    (user.home.path / "blueprints/agents").mkdir(parents=True)
    (user.home.path / "blueprints/agents/be-qa.md").write_text("Answer in French.")

    assert "Answer in French.\n\n# You\nYou are be-qa" in await user.run("blueprint", "BE-QA")
