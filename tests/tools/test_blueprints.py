import pytest

from roboco_bootstrap.company import load_company
from roboco_common.errors import SetupError
from roboco_common.home import Home
from roboco_orchestrator.blueprints import compose

FOUR_AGENTS = """
[agents]
ada = { role = "developer", cell = "data" }
bo = { role = "qa", cell = "data" }
cy = { role = "documenter", cell = "data" }
di = { role = "cell_pm", cell = "data" }
"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def blueprint(home, slug):
    return compose(home, load_company(home), slug)


def override(home, name, content):
    path = home.path / "blueprints" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def test_every_agent_has_a_short_blueprint_of_its_role_that_hides_the_auditor(home):
    agents = load_company(home).agents.values()
    texts = {agent: blueprint(home, agent.slug) for agent in agents}

    assert len({text.split("\n# ")[1] for text in texts.values()}) == len({agent.role for agent in agents}) == 8
    for agent, text in texts.items():
        assert f"You are {agent.slug} " in text and len(text.encode()) < 5000
        assert ("auditor" in text.lower()) == (agent.slug == "auditor")


def test_two_developers_differ_only_at_the_end(home):
    first, second, other_cell = (blueprint(home, slug) for slug in ("be-dev-1", "be-dev-2", "fe-dev-1"))

    assert first.split("# You\n")[0] == second.split("# You\n")[0]
    assert first.split("# Backend cell")[0] == other_cell.split("# Frontend cell")[0]


def test_a_users_file_replaces_or_extends_one_part(home):
    built_in, untouched = blueprint(home, "be-qa"), blueprint(home, "fe-dev-1")
    override(home, "roles/qa.md", "{{default}}\n\nFail a change that has no migration.")
    override(home, "teams/backend.md", "We write Go.")
    override(home, "agents/be-qa.md", "Answer in French.")

    text = blueprint(home, "be-qa")

    assert text.startswith(built_in[: built_in.index("# Backend cell")] + "Fail a change that has no migration.")
    assert "\n\nWe write Go.\n\nAnswer in French.\n\n# You" in text and "# Backend cell" not in text
    assert blueprint(home, "fe-dev-1") == untouched


def test_a_file_as_an_editor_saves_it_gives_the_same_blueprint(home):
    override(home, "Roles/Cell-PM.MD", b"\xef\xbb\xbfBe brief.\r\nBe kind.\r\n\r\n")
    override(home, "roles/.#qa.md", "An editor's lock file.")
    override(home, "README.md", "Why we changed these.")

    assert "\n\nBe brief.\nBe kind.\n\n# Backend cell" in blueprint(home, "be-pm")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("developer.md", "Be brief.", "Did you mean roles/developer.md?"),
        ("roles/qa.md.txt", "Be brief.", "Did you mean roles/qa.md?"),
        ("agents/be-dev-9.md", "Be brief.", "no part of a blueprint"),
        ("company.md", "Be brief.".encode("utf-16"), "UTF-8"),
        pytest.param("company.md", "x" * 100_001, "over 100,000 bytes", id="too long"),
    ],
)
def test_a_file_that_would_be_ignored_is_an_error_that_names_it(home, name, content, cause):
    override(home, name, content)

    with pytest.raises(SetupError) as error:
        blueprint(home, "be-qa")

    assert name in str(error.value) and cause in str(error.value)


def test_a_folder_may_be_a_link(home):
    override(home, "../dotfiles/qa.md", "Be strict.")
    (home.path / "blueprints/roles").symlink_to(home.path / "dotfiles")

    assert "Be strict." in blueprint(home, "be-qa")


def test_a_blueprint_follows_the_users_own_roster(home):
    home.company_file.write_text(FOUR_AGENTS)

    identity = blueprint(home, "ada").split("# You\n")[1]

    assert "report to di" in identity and "bo (qa), cy (documenter), di (cell_pm)." in identity
