"""The claims of docs/security.md that no other area tests, and that both pages name tests which exist."""

import re
import stat
from pathlib import Path

import psutil
import pytest
from google.protobuf.message_factory import GetMessageClass
from starlette.responses import PlainTextResponse

from roboco_bootstrap.programs import program
from roboco_bootstrap.scripted.server import serve
from roboco_common.company import Role
from roboco_common.home import Home
from roboco_common.rpc.catalog import ALL_METHODS, call_of
from roboco_common.rpc.contract import roles_for
from roboco_common.sandbox import Sandbox
from tests.common.test_sandbox import confined
from tests.support.company import refused
from tests.support.running import family, running_roboco

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["security", "reliability"])
def test_every_test_that_the_page_names_exists(page):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    sources = "".join(file.read_text() for file in (ROOT / "tests").glob("*/test_*.py"))
    claims = "".join(re.findall(r"\| Test \|\n\|---\|---\|\n((?:\|.*\n)+)", text)).splitlines()

    assert set(re.findall(r"`(test_\w+)`", text)) - set(re.findall(r"def (test_\w+)\(", sources)) == set()
    assert len(claims) > 20
    assert [claim for claim in claims if "`test_" not in claim] == []


async def test_a_confined_program_shares_the_network_and_its_loopback(tmp_path):
    sandbox = Sandbox(await program("bwrap"), Home(tmp_path / "home"))

    async with serve(PlainTextResponse("Heard you.")) as port:
        ask = f'exec 3<>/dev/tcp/127.0.0.1/{port}; printf "GET / HTTP/1.0\\r\\n\\r\\n" >&3; cat <&3'
        said = await confined(sandbox, tmp_path / "work", f"readlink /proc/self/ns/net; bash -c '{ask}'")

    assert said.startswith(str(Path("/proc/self/ns/net").readlink()))
    assert said.endswith("Heard you.")


async def test_every_rpc_refuses_each_role_that_it_does_not_name(start_company):
    company = await start_company(calls_per_minute=0)
    slugs = {agent.role: agent.slug for agent in company.process.company.everyone.values()}
    assert set(slugs) == set(Role) - {Role.SYSTEM}

    for role, slug in slugs.items():
        clients = (await company.agent(slug)).clients
        closed = [method for method in ALL_METHODS if role not in roles_for(method)]
        assert closed
        for method in closed:
            admin = "service" in method.input_type.fields_by_name
            call = call_of(clients, method)(
                GetMessageClass(method.input_type)(**{"service": "task"} if admin else {})
            )
            with refused("WRONG_ROLE"):
                await (anext(call) if method.server_streaming else call)


def test_no_agent_may_spend_more_change_a_project_or_issue_a_token():
    names = {
        "IssueToken",
        "CreateProject",
        "UpdateProject",
        "ConnectForge",
        "RaiseBudget",
        "ApproveTask",
        "RevertTask",
    }
    allowed = {method.name: roles_for(method) - {Role.SYSTEM} for method in ALL_METHODS if method.name in names}

    assert allowed == {name: {Role.CEO} for name in names}


async def test_a_company_listens_on_loopback_and_keeps_its_secrets_from_other_users(tmp_path):
    async with running_roboco(tmp_path, "--no-agents", env={"ANTHROPIC_API_KEY": "made-up-model-key"}) as roboco:
        sockets = [socket for process in family(roboco.process.pid) for socket in listening(process)]

    assert len(sockets) >= 5
    assert {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets} == {"127.0.0.1"}
    private = [roboco.home.path, roboco.home.secrets, *roboco.home.secrets.iterdir()]
    assert roboco.home.signing_key_file in private
    assert [path for path in private if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert not [
        file for file in tmp_path.rglob("*") if file.is_file() and b"made-up-model-key" in file.read_bytes()
    ]


def listening(process):
    try:
        return [socket for socket in process.net_connections("tcp") if socket.status == "LISTEN"]
    except psutil.NoSuchProcess:
        return []
