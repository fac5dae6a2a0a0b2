from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roboco_common.errors import Invalid
from roboco_project.forges.addresses import Address, repository_under
from roboco_project.forges.feedback import issue_of_remark, pause_for, requests_among
from roboco_project.forges.forge import Issue, Person, Remark
from roboco_project.forges.github import GitHub
from roboco_project.forges.issues import task_for

HUB = "https://github.com"


@pytest.mark.parametrize(
    "typed",
    [
        "github.com/acme",
        " HTTPS://GitHub.com:443/acme/ ",
        "https://www.github.com/acme?tab=x",
        "git@github.com:acme",
    ],
)
def test_an_address_is_taken_as_people_type_it(typed):
    assert Address.parse(typed).url() == f"{HUB}/acme"


@pytest.mark.parametrize(
    ("url", "root", "git_url", "repository"),
    [
        (HUB, HUB, "https://github.com/Acme/shop.git", "Acme/shop"),
        (f"{HUB}/acme", HUB, "git@github.com:Acme/shop.git", "Acme/shop"),
        (f"{HUB}/acme", HUB, "https://github.com/acme-two/shop", None),
        (HUB, HUB, "http://github.com/acme/shop", None),
        (HUB, HUB, "https://github.com.example.org/acme/shop", None),
        (HUB, HUB, "https://github.com@example.org/acme/shop", None),
        (HUB, HUB, "https://github.com/acme/../user", None),
        (HUB, HUB, "/srv/github.com/acme/shop", None),
        ("http://lab:3000/git", "http://lab:3000/git", "http://lab:3000/git/a/b/c.git", "a/b/c"),
        ("http://lab:3000/git", "http://lab:3000/git", "ssh://git@lab:2222/a/b.git", "a/b"),
        ("http://lab:3000", "http://lab:3000", "http://lab:3001/a/b", None),
    ],
)
def test_a_token_serves_only_the_repositories_under_its_address(url, root, git_url, repository):
    assert repository_under(url, root, git_url) == repository


@given(st.text() | st.text("abc:/@.[]%?#1 "))
def test_any_text_is_an_address_that_reads_back_the_same_or_is_refused(typed):
    with suppress(Invalid):
        origin = Address.parse(typed).origin
        assert Address.parse(origin).origin == origin


def test_github_has_its_api_on_another_host_than_an_enterprise_server():
    assert [GitHub.api_url(root) for root in (HUB, "https://git.example.org")] == [
        "https://api.github.com",
        "https://git.example.org/api/v3",
    ]


def remark(text, second=0, **fields):
    return Remark(f"{text} {second}", Person("writer"), f"2027-01-01T10:00:{second:02}Z", text, **fields)


@pytest.mark.parametrize(
    ("text", "asks"),
    [
        ("LGTM", False),
        ("Thanks! 👍🏽", False),
        ("/retest", False),
        (" ", False),
        ("LGTM, but rename it", True),
        ("/etc/hosts is wrong", True),
        ("No.", True),
    ],
)
def test_praise_and_commands_for_bots_send_nothing_back(text, asks):
    assert bool(requests_among([remark(text)], ())) == asks


def test_an_approval_settles_what_its_author_said_before_and_not_after():
    said = [
        remark("Too late", 9),
        remark("Fine", 5, approves=True),
        remark("A nit", 5),
        remark("", 1, objects=True),
    ]

    assert [it.text for it in requests_among(said, ())] == ["Too late"]


def test_a_review_that_asks_for_changes_goes_back_at_once_and_a_lone_comment_waits():
    now, line = datetime(2027, 1, 1, 10, 0, 30, tzinfo=UTC), remark("Rename it", 10)

    assert pause_for(requests_among([remark("", 10, objects=True), line], ()), now, 120) == 0
    assert pause_for([line], now, 120) == 100


@given(st.text())
def test_a_comment_cannot_leave_its_quotation(text):
    _, *lines = issue_of_remark(remark(text, place=text)).splitlines()

    assert all(line.startswith("> ") for line in lines)


def test_a_huge_issue_with_a_secret_still_makes_a_task():
    text = "- [ ] One thing\n" * 31 + "token = ghp_" + "a1" * 18 + "\0" + "x\n" * 30_000

    task = task_for(Issue(1, HUB, "Long " * 100, text, "reader", is_open=True, labels=("type: Bug",)))

    assert (len(task.title), len(task.acceptance_criteria), bool(task.branch_reason)) == (200, 1, True)
    assert len(task.description) < 20_000
    assert "ghp_" not in task.description
