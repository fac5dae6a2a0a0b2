import json
import subprocess
import sys
from pathlib import Path

import pytest

from roboco_bootstrap.company import load_company
from roboco_common.company import Role
from roboco_common.guidance import STEPS
from roboco_common.home import Home
from roboco_common.lifecycle import MOVES, tool_for
from roboco_mcp.reference import EVERYONE, tool_reference
from roboco_mcp.tools import TOOLS, tools_of
from roboco_orchestrator.blueprints import compose
from tests.support.mcp import TOOL_NAME, seat
from tests.tools.snapshot import path_of

ROOT = Path(__file__).parents[2]
# Scripts rely on these names, and on these arguments being enough.
FIXED = {
    "task_scan": "",
    "task_get": "task_id",
    "task_start": "task_id",
    "task_resume": "task_id",
    "task_claim": "task_id",
    "task_plan": "task_id approach sub_tasks",
    "task_progress": "task_id update",
    "task_block": "task_id reason what_needed",
    "task_submit_qa": "task_id dev_notes handoff journal",
    "task_qa_pass": "task_id notes criteria",
    "task_qa_fail": "task_id issues",
    "task_submit_docs": "task_id documentation",
    "task_complete": "task_id notes",
    "message_send": "channel type content",
    "channel_messages": "channel",
    "notify_send": "recipients content",
    "journal_write": "type content",
    "journal_search": "query",
}


def names_of(role):
    return {tool.name for tool in tools_of(role)}


async def test_each_role_is_served_its_committed_list_and_a_developers_is_small(start_company):
    company = await start_company("mcp")

    for role in EVERYONE:
        served = await (await seat(company, company.process.company.first(role) or "ceo")).tools()

        assert served == list(map(json.loads, path_of(role).read_text().splitlines())), "Run `make docs`."
        if role == Role.DEVELOPER:
            assert len(json.dumps(served, separators=(",", ":"))) <= 12_800


@pytest.mark.parametrize("name", FIXED)
def test_the_fixed_arguments_are_listed_and_enough(name):
    tool = TOOLS[f"roboco_{name}"]

    for role in tool.roles:
        schema = tool.listing(role)["inputSchema"]
        assert set(schema.get("required", ())) <= set(FIXED[name].split()) <= set(schema["properties"])


def test_the_gateway_loads_no_database_library():
    loaded = "import sys, roboco_mcp.main; print({'sqlalchemy', 'asyncpg', 'mcp.client'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", loaded], text=True).strip() == "set()"


def test_whoever_may_make_a_move_has_its_tool():
    for action, move in MOVES.items():
        for role in move.roles - {Role.SYSTEM}:
            assert tool_for(action) in names_of(role)


def test_the_guidance_for_a_turn_names_only_tools_of_whoever_has_that_turn():
    actors = {
        "activate": [Role.CELL_PM, Role.MAIN_PM, Role.PRODUCT_OWNER],
        "create": [Role.CELL_PM, Role.MAIN_PM],
        "unblock": [Role.CELL_PM, Role.MAIN_PM, Role.CEO],
    }
    for action, step in STEPS.items():
        for role in actors.get(action) or MOVES[action].roles - {Role.SYSTEM}:
            assert set() < set(TOOL_NAME.findall(step.guidance)) <= names_of(role), (action, role)


def test_a_blueprint_and_a_tool_list_name_only_that_roles_tools(tmp_path):
    home = Home(tmp_path)
    company = load_company(home)

    for agent in company.agents.values():
        listed = json.dumps([tool.listing(agent.role) for tool in tools_of(agent.role)])
        named = set(TOOL_NAME.findall(compose(home, company, agent.slug) + listed))
        assert named - names_of(agent.role) == set(), agent.slug


def test_every_tool_that_the_source_or_the_docs_name_exists():
    folders = ("bootstrap", "docs", "gateway", "mcp_gateway", "orchestrator", "proto", "services")
    files = [
        path
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".md", ".proto", ".html")
    ]

    named = {
        (name, path.name) for path in [*files, ROOT / "README.md"] for name in TOOL_NAME.findall(path.read_text())
    }

    assert len(named) > len(TOOLS)
    assert {(name, file) for name, file in named if name not in TOOLS} == set()


def test_the_reference_in_the_docs_is_current():
    assert "\n".join(tool_reference()) in (ROOT / "docs/tools.md").read_text(), "Run `make docs`."
