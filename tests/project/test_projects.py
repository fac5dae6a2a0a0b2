import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roboco.project.v1 import work_pb2 as work
from roboco.project.v1.project_pb2 import Project
from roboco_common.errors import Invalid
from roboco_project.git.command import branch_name
from roboco_project.git.proposals import propose
from roboco_project.git.remote import Remote
from tests.support.company import refused
from tests.support.team import commit, git, repository


@pytest.fixture
async def ceo(start_company):
    return (await start_company("project")).ceo


async def add(ceo, path, **fields):
    return (await ceo.CreateProject(project=Project(git_url=str(path), **fields), wait_seconds=60)).project


async def test_a_path_is_enough_and_the_default_branch_is_not_the_one_that_happens_to_be_checked_out(
    ceo, tmp_path
):
    repo = await repository(tmp_path / "My Shop")
    await git(repo, "switch", "-c", "experiment")

    project = await add(ceo, f" {repo}/ ")

    assert (project.slug, project.name, project.git_url) == ("my-shop", "My Shop", str(repo))
    assert (project.default_branch, project.assigned_cell, project.is_active) == ("main", "backend", True)
    assert project.head_commit == await git(repo, "rev-parse", "main")
    assert project.trial.remarks == ["The project has no test command, and each receipt will say so."]
    assert (await ceo.GetProject(slug="My Shop")).project == project


async def test_a_mistake_in_a_command_shows_at_once(ceo, tmp_path):
    project = await add(ceo, await repository(tmp_path / "shop"), test_command="pytset -q")

    [check] = project.trial.report.checks
    assert (check.exit_code, "pytset: command not found" in check.output) == (127, True)
    assert "already fails on main" in project.trial.remarks[0]

    fixed = await ceo.UpdateProject(project=Project(slug="shop", test_command="true"), wait_seconds=60)
    assert fixed.project.trial.report.outcome == work.CHECK_OUTCOME_PASSED


async def test_a_project_without_commands_adopts_a_proposed_one_only_if_it_passes(ceo, tmp_path):
    good = await add(ceo, await repository(tmp_path / "good", {"Makefile": "test:\n\ttrue\n"}))
    bad = await add(ceo, await repository(tmp_path / "bad", {"Makefile": "test:\n\tfalse\n"}))
    own = await add(ceo, tmp_path / "good", slug="own", lint_command="true")

    assert [it.test_command for it in (good, bad, own)] == ["make test", "", ""]
    assert [dict(it.trial.proposed_commands) for it in (good, bad, own)] == [{"test": "make test"}] * 3


async def test_a_failing_command_is_answered_with_the_proposed_one_unless_it_is_that_one(ceo, tmp_path):
    repo = await repository(tmp_path / "shop", {"Makefile": "test:\n\tfalse\n"})

    guessed = await add(ceo, repo, test_command="false")
    proposed = await add(ceo, repo, slug="same", test_command="make test")

    assert guessed.trial.remarks[-1].endswith("roboco project edit shop --test-command 'make test'")
    assert "already fails" in proposed.trial.remarks[-1]


async def test_what_cannot_be_a_project_is_refused_with_its_cause_and_nothing_is_added(ceo, tmp_path):
    repo = await repository(tmp_path / "shop", {"src/app.py": ""})
    for path in (
        tmp_path,
        repo / "src",
        tmp_path / "missing",
        f"--upload-pack=touch {tmp_path}/ran",
        "ext::sh -c id",
    ):
        with refused("NOT_A_REPOSITORY"):
            await add(ceo, path)
    for reason, fields in (
        ("BAD_BRANCH", {"default_branch": "--all"}),
        ("BAD_BRANCH", {"default_branch": "mian"}),
        ("UNKNOWN_CELL", {"assigned_cell": "kitchen"}),
        ("BAD_PATH", {"copy_files": ["../secrets"]}),
        ("INVALID_ARGUMENT", {"slug": "..", "check_timeout_seconds": -1}),
    ):
        with refused(reason):
            await add(ceo, repo, **fields)

    assert not (tmp_path / "ran").exists()
    assert (await ceo.ListProjects(include_inactive=True)).projects == []


async def test_a_file_to_copy_that_is_missing_is_named(ceo, tmp_path):
    project = await add(ceo, await repository(tmp_path / "shop"), copy_files=[".env"], test_command="true")

    assert project.trial.report.outcome == work.CHECK_OUTCOME_UNKNOWN
    assert f"{tmp_path}/shop/.env" in project.trial.report.summary


async def test_a_retried_add_is_one_project_and_a_taken_slug_is_refused(ceo, tmp_path):
    project = Project(git_url=str(await repository(tmp_path / "shop")))

    first, again = [await ceo.CreateProject(project=project, request_id="once") for _ in range(2)]

    assert first.project.id == again.project.id
    with refused("PROJECT_EXISTS"):
        await ceo.CreateProject(project=project)


async def test_only_the_ceo_edits_and_an_edit_touches_only_the_named_fields(start_company, tmp_path):
    company = await start_company("project")
    await add(company.ceo, await repository(tmp_path / "shop"), lint_command="true", allowed_agents=["@BE-DEV-1"])
    edit = {
        "project": Project(slug="shop", name="Ignored"),
        "update_mask": {"paths": ["is_active", "lint_command"]},
    }

    with refused("WRONG_ROLE"):
        await (await company.agent("main-pm")).UpdateProject(**edit)
    with refused("INVALID_ARGUMENT"):
        await company.ceo.UpdateProject(project=Project(slug="shop"), update_mask={"paths": ["head_commit"]})
    project = (await company.ceo.UpdateProject(**edit)).project

    assert (project.name, project.lint_command, project.allowed_agents) == ("shop", "", ["be-dev-1"])
    assert (await company.ceo.ListProjects()).projects == []
    assert len((await company.ceo.ListProjects(include_inactive=True)).projects) == 1


async def test_a_shallow_clone_works_as_a_project(ceo, tmp_path):
    deep = await repository(tmp_path / "deep")
    await commit(deep, {"new.py": ""})
    await git(tmp_path, "clone", "--depth=1", f"file://{deep}", "shallow")

    project = await add(ceo, tmp_path / "shallow", test_command="git log --oneline && cat new.py")

    assert project.trial.report.outcome == work.CHECK_OUTCOME_PASSED


async def test_commands_are_proposed_from_the_repositorys_files(mirrored):
    package = '\ufeff{"scripts": {"test": "jest", "lint": "eslint ."}}'
    files = {"pyproject.toml": "[project]\n[tool.pytest]\n", "package.json": package, "package-lock.json": ""}
    proposal = await propose((await mirrored(files)).mirror, "main")

    assert proposal.tech_stack == "mixed"
    assert proposal.commands == {
        "setup": "python3 -m venv .venv && .venv/bin/pip install -q -e . pytest && npm ci",
        "test": ".venv/bin/python -m pytest -q && npm run test",
        "lint": "npm run lint",
    }


@pytest.mark.parametrize(
    ("typed", "url", "name"),
    [
        (" https://example.com/team/shop.git/\n", "https://example.com/team/shop.git", "shop"),
        ("git@example.com:shop.git", "git@example.com:shop.git", "shop"),
        ("SSH://git@example.com:22/shop", "ssh://git@example.com:22/shop", "shop"),
        ("file:///srv/my%20shop/.git", "/srv/my shop", "my shop"),
    ],
)
def test_an_address_has_one_form(typed, url, name):
    assert (Remote.parse(typed).url, Remote.parse(typed).name) == (url, name)


@pytest.mark.parametrize(
    "typed",
    ["shop", "-o:x", "ssh://-oProxyCommand=x/y", "fd::7", "https://me:pw@example.com/x", "https://[/x", "/a\nb"],
)
def test_an_address_that_is_an_option_a_command_or_a_login_is_refused(typed):
    with pytest.raises(Invalid):
        Remote.parse(typed)


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*"ab/.-@{~é*$;", ".lock", "HEAD"]), min_size=1, max_size=5).map("".join))
def test_a_branch_name_is_accepted_exactly_when_git_accepts_it(name):
    valid = subprocess.run(["git", "check-ref-format", f"refs/heads/{name}"], check=False).returncode == 0
    try:
        accepted = branch_name(name) == name
    except Invalid:
        accepted = False
    assert accepted == (valid and not name.startswith("-") and name not in ("@", "HEAD"))
