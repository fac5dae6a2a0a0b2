"""The README and docs/, against the files and the product that they describe."""

import re
import shlex
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from roboco_bootstrap.scripted.company import scripted_company
from roboco_bootstrap.scripted.server import ScriptedModel
from tests.support.company import eventually
from tests.support.running import running_roboco
from tests.support.team import git, repository

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = (child for token in tokens(page) for child in token.children or [])
    addresses = (
        urlsplit(it.attrs.get("href") or it.attrs["src"]) for it in inline if it.type in ("link_open", "image")
    )
    return [
        ((page.parent / unquote(it.path or page.name)).resolve(), it.fragment) for it in addresses if not it.scheme
    ]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    headings = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page, program):
    lines = (line for token in tokens(page) if token.type == "fence" for line in token.content.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith(f"{program} ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading_that_exist(page):
    assert [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ] == []


def test_the_readme_links_every_page():
    assert {page.resolve() for page in PAGES[1:]} - {file for file, _ in links(README)} == set()


def test_every_make_target_that_a_page_names_exists():
    named = {target for page in PAGES for target in re.findall(r"(?:^|`)make ([a-z-]+)", page.read_text(), re.M)}

    assert named >= {"demo", "up", "test"}
    subprocess.run(["make", "--dry-run", *named], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("page", [README, ROOT / "docs/getting-started.md"], ids=lambda page: page.name)
async def test_a_page_s_commands_take_a_task_into_the_repository(page, tmp_path, monkeypatch):
    """The model is scripted."""
    repo = await repository(tmp_path / "my-repo", {"Makefile": "test:\n\ttrue\n"})
    monkeypatch.chdir(tmp_path)

    async with (
        ScriptedModel(scripted_company).serving() as model,
        running_roboco(tmp_path, env=model.environment, run_schedules=False) as roboco,
    ):

        async def my_turn():
            return (await roboco.ceo.GetTask(task_id="TASK-1")).task.turn.actor == "ceo"

        for command in commands(page, "roboco"):
            if command[:2] in (["task", "diff"], ["task", "approve"]):
                await eventually(my_turn)
            if command != ["up"]:
                await roboco.run(*command)
        assert "make test" in await roboco.run("task", "receipt", "TASK-1")

    assert "Add a greeting" in await git(repo, "log", "-1", "--format=%s", "main")
