"""`roboco.toml` and `company.toml`, as people save them."""

import pytest

from roboco_bootstrap.company import load_company
from roboco_common.errors import SetupError
from roboco_common.home import Home
from roboco_common.settings import load_settings

FOUR = """[agents]
dev = { role = "developer", cell = "core" }
qa = { role = "qa", cell = "core" }
doc = { role = "documenter", cell = "core" }
lead = { role = "cell_pm", cell = "core" }
"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def test_a_variable_wins_over_the_file_and_the_file_over_the_default(home, monkeypatch):
    home.settings_file.write_bytes(
        b"\xef\xbb\xbfMax-Running-Agents = 2\r\n\r\nbudget_day_usd = '5'\r\nsandbox = ' None '\r\n"
    )
    monkeypatch.setenv("ROBOCO_BUDGET_DAY_USD", " 7 ")

    settings = load_settings(home)

    assert (settings.max_running_agents, settings.budget_day_usd, settings.budget_run_usd) == (2, 7, 10)
    assert settings.sandbox == "none"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"budget_day = 5", "budget_day in .* is no setting. Did you mean budget_day_usd?"),
        (b"\nbudget_day_usd = $5", "line 2"),
        ("\r\nhttp_port =\u00a01".encode(), "line 2.*no-break space"),
        ("sandbox = \u201cnone\u201d".encode(), "left double quotation mark"),
        (b"```toml\nhttp_port = 1\n```", "line 1.*'`'"),
        (b"budget_day_usd = nan", "budget_day_usd: "),
        (b"max_running_agents = 0", "max_running_agents: .* greater than or equal to 1"),
        (b"http_port = 1\nHTTP_PORT = 2", "twice"),
        ("http_port = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_setting_names_its_cause(home, content, message):
    home.settings_file.write_bytes(content)

    with pytest.raises(SetupError, match=message):
        load_settings(home)


def test_an_unknown_variable_suggests_the_nearest(home, monkeypatch):
    monkeypatch.setenv("ROBOCO_MCP_PROT", "0")

    with pytest.raises(SetupError, match=r"ROBOCO_MCP_PROT is no setting. Did you mean mcp_port\?"):
        load_settings(home)


def test_the_built_in_company_has_18_agents_and_11_channels(home):
    company = load_company(home)

    assert (len(company.agents), len(company.channels), company.cells) == (
        18,
        11,
        ["backend", "frontend", "ux_ui"],
    )
    assert [company.model_of(slug) for slug in ("be-doc", "product-owner", "be-qa")] == ["haiku", "opus", "sonnet"]


def test_a_company_of_four_gets_the_channels_that_it_can_use(home):
    home.company_file.write_text(FOUR)

    company = load_company(home)

    assert company.cell_channel("core") == "core-cell"
    assert "backend-cell" not in company.channels and "board-private" not in company.channels
    assert company.superior_of("lead") == "ceo"


@pytest.mark.parametrize(
    ("typed", "model"), [(" Opus ", "opus"), ("sonnet[1m]", "sonnet[1m]"), ("Acme/Large-2.1", "Acme/Large-2.1")]
)
def test_an_alias_is_taken_in_any_case_and_a_full_name_as_it_is(home, typed, model):
    home.company_file.write_text(f'[models]\nqa = "{typed}"')

    assert load_company(home).model_of("be-qa") == model


def test_letter_case_and_spaces_make_no_difference(home):
    home.company_file.write_text(FOUR)
    clean = load_company(home)

    typed = FOUR.replace("[agents]", "[Agents]").replace(
        'dev = { role = "developer"', 'Dev = { Role = " Developer "'
    )
    home.company_file.write_text(typed.replace("cell_pm", "Cell PM").replace('"core"', '"Core"'), newline="\r\n")

    assert load_company(home) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FOUR.replace('"qa"', '"developer"'), "cell core has no qa, so it could never finish a task"),
        (FOUR.replace(', cell = "core" }', " }", 1), "dev is a developer, which needs a cell"),
        (FOUR + 'ceo = { role = "main_pm" }', "ceo has a name or role that is not for agents"),
        (FOUR + 'other = { role = "cell_pm", cell = "core" }', "lead and other cannot both be the cell_pm"),
        (FOUR.replace("role", "rolle", 1), r"rolle is no key of \[agents.dev\]. Did you mean role"),
        (FOUR.replace('"qa"', '"tester"'), "agents.qa.role: "),
        (FOUR + '[channels.talk]\nwrite = ["leed"]', "lists leed, which is nobody. Did you mean lead"),
        ('timezone = "Mars/Olympus"', "timezone: "),
        ("[[agents]]\nrole = 'qa'", "agents must be a table"),
        ('[models]\nqa = " "', "models.qa: '' is no model's name"),
        (FOUR.replace('"qa"', '"qa", model = "opus."'), "agents.qa.model: 'opus.' is no model's name"),
        ("[agents]", "no agent has a cell"),
    ],
)
def test_a_company_that_cannot_work_is_refused_with_the_reason(home, content, message):
    home.company_file.write_text(content)

    with pytest.raises(SetupError, match=message):
        load_company(home)
