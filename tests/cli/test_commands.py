"""What needs no company."""

import re
import unicodedata
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roboco_cli.main import COMMANDS, load
from roboco_cli.options import dollars, when
from roboco_cli.projects import located
from roboco_cli.text import plain
from roboco_common.errors import Invalid
from roboco_common.spreadsheet import to_csv

ROOT = Path(__file__).parents[2]
SOURCES = (
    "README.md",
    "docs",
    "services",
    "gateway",
    "mcp_gateway",
    "orchestrator",
    "bootstrap",
    "proto",
    "deploy",
)


def every_command():
    for name, (target, _) in COMMANDS.items():
        targets = (
            {name: target} if isinstance(target, str) else {f"{name} {sub}": it for sub, it in target.items()}
        )
        yield from ((path, load(path, it)) for path, it in targets.items())


def test_every_command_and_option_that_a_message_or_a_doc_names_exists():
    options = {
        path: {name for it in command.params for name in (*it.opts, *it.secondary_opts)}
        for path, command in every_command()
    }
    files = [
        file
        for name in SOURCES
        for file in [ROOT / name, *(ROOT / name).rglob("*")]
        if file.suffix in (".py", ".md", ".proto", ".html")
    ]
    mentions = {
        (file.name, it)
        for file in files
        for it in re.findall(r"""(?:^|[`"]|<code>)roboco ([a-z][^`"\n<|&;]*)""", file.read_text(), re.M)
    }
    wrong = []
    for file, mention in mentions:
        first, second, *_ = [*mention.split(), ""]
        is_group = first in COMMANDS and first not in options
        path = (
            (f"{first} {second}" if re.fullmatch(r"[a-z][a-z-]*", second) else f"{first} list")
            if is_group
            else first
        )
        if path not in options or set(re.findall(r"(?<!\S)--[a-z-]+", mention.partition("#")[0])) - options[
            path
        ] - {"--help"}:
            wrong.append(f"{file}: roboco {mention}")

    assert len(mentions) > 50
    assert wrong == []


def test_the_manual_lists_every_command():
    manual = (ROOT / "docs" / "cli.md").read_text()

    assert [path for path, _ in every_command() if f"`{path}" not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], {"grpc", "rich", "google", "asyncio"}),
        (["task", "list"], set()),
        (["status"], set()),
        (["costs"], set()),
    ],
)
async def test_a_command_loads_only_what_it_needs(roboco, arguments, heavy):
    roboco.env["PYTHONPROFILEIMPORTTIME"] = "1"

    loaded = set(re.findall(r"\| +(\w+)", (await roboco.attempt(*arguments)).err))

    assert "typer" in loaded
    assert loaded & (heavy | {"sqlalchemy", "httpx", "roboco_bootstrap"}) == set()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("roboco ta", "task"),
        ("roboco task app", "approve"),
        ("roboco task list --status awaiting_q", "awaiting_qa"),
    ],
)
async def test_the_shell_completes_commands_and_values(roboco, typed, offered):
    roboco.env |= {"_ROBOCO_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}

    assert (await roboco.run()).split() == [offered]


@given(st.text(st.characters() | st.sampled_from("\x1b[0m\r\n")))
def test_no_control_character_survives(text):
    assert {letter for letter in plain(text) if unicodedata.category(letter) in ("Cc", "Cs")} <= {"\n", "\t"}


@pytest.mark.parametrize(("typed", "amount"), [("25", 25), (" $1,250.50 ", 1250.5), (".5 USD", 0.5)])
def test_dollars_are_taken_as_people_type_them(typed, amount):
    assert dollars(typed) == amount


@pytest.mark.parametrize("typed", ["12,50", "nan", "-3", "0", "", "9" * 400])
def test_an_ambiguous_amount_is_refused(typed):
    with pytest.raises(Invalid, match=r"like 25"):
        dollars(typed)


def test_a_bare_date_is_a_whole_day():
    assert when("2027-01-31", future=True) == datetime(2027, 1, 31, 23, 59, 59).astimezone()
    assert when(" 2027-01-31 ", future=False) == datetime(2027, 1, 31).astimezone()


@pytest.mark.parametrize("remote", ["git@example.org:acme/shop.git", "https://example.org/shop", "host:shop"])
def test_a_remote_is_not_taken_for_a_relative_path(remote):
    assert located(f" {remote} ") == remote


def test_a_spreadsheet_shows_text_as_text():
    assert (
        to_csv(["name", "cost"], [["=1+1", -2.5], [" @x,y", 0]]) == "name,cost\r\n'=1+1,-2.5\r\n\"' @x,y\",0\r\n"
    )
