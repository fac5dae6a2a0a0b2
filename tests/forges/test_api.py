"""Paging, rate limits and errors, against the mocks."""

from datetime import timedelta

import pytest
from starlette.responses import HTMLResponse, RedirectResponse

from roboco_common.clock import Clock
from roboco_project.forges.api import Api, RateLimited, Rejected
from roboco_project.forges.connections import KINDS
from roboco_project.forges.feedback import new_requests
from roboco_project.forges.forge import NotMerged, Outcome, Unsettled
from roboco_project.git.remote import Unreachable
from tests.support.mock_forge import refusal
from tests.support.mock_github import MockGitHub
from tests.support.team import git

both = pytest.mark.parametrize("site", ["github", "gitlab"], indirect=True)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def forge(site, clock):
    """A client for the site, which has pull request 1."""
    await git(site.bare, "branch", "work", "main")
    site.add("Work", "", "work")
    kind = KINDS[site.kind]
    api = Api(site.url, kind.api_url(site.url), site.token, kind.HEADERS, clock)
    yield kind(api, "acme/shop")
    await api.close()


@both
async def test_every_page_of_comments_is_read_and_only_writers_are_heard(forge, site):
    for number in range(3):
        for by in ("writer", "reader", "stranger", "project_1_bot_a" if site.kind == "gitlab" else "ci[bot]"):
            await site.comment(1, by, f"Change {number}")

    heard = await new_requests(forge, 1, seen=())

    assert [(it.author.name, it.text) for it in heard] == [("writer", f"Change {number}") for number in range(3)]
    assert await new_requests(forge, 1, seen=[it.id for it in heard]) == []


async def test_an_unchanged_answer_is_not_fetched_again(forge, site):
    first, second = await forge.pull(1), await forge.pull(1)
    await site.close(1)

    assert (first, (await forge.pull(1)).state) == (second, "closed")
    assert [status for *_, status in site.calls] == [200, 304, 200]


@pytest.mark.parametrize(
    ("site", "limit", "seconds"),
    [
        (
            "github",
            lambda now: refusal(
                403, "API rate limit exceeded", x_ratelimit_remaining=0, x_ratelimit_reset=int(now) + 900
            ),
            900,
        ),
        ("github", lambda now: refusal(403, "You have exceeded a secondary rate limit", retry_after=120), 120),
        ("github", lambda now: refusal(403, "You have exceeded a secondary rate limit"), 60),
        ("gitlab", lambda now: HTMLResponse("Retry later", 429, {"Retry-After": "300"}), 300),
    ],
    indirect=["site"],
)
async def test_no_call_is_made_until_a_rate_limit_has_passed(forge, site, clock, limit, seconds):
    site.intercept = lambda request: limit(clock.now().timestamp())
    with pytest.raises(RateLimited) as first:
        await forge.pull(1)
    site.intercept = lambda request: None
    with pytest.raises(RateLimited):
        await forge.pull(1)
    assert (first.value.seconds, len(site.calls)) == (pytest.approx(seconds, abs=30), 1)

    clock.advance(timedelta(seconds=seconds + 1))

    assert (await forge.pull(1)).number == 1


@both
async def test_an_outage_is_told_apart_from_a_refusal_and_neither_shows_the_token(forge, site):
    for answer, kind, words in [
        (HTMLResponse("<h1>Down</h1>", 503), Unreachable, "503"),
        (refusal(401, f"{site.token} has expired"), Rejected, "roboco forge connect"),
        (HTMLResponse("<h1>Log in to the proxy</h1>"), Rejected, "no answer of a forge"),
    ]:
        site.intercept = lambda request, answer=answer: answer
        with pytest.raises(kind, match=words) as error:
            await forge.pull(1)
        assert site.token not in str(error.value)


async def test_the_token_does_not_follow_a_redirect_to_another_server(forge, site, tmp_path):
    async with MockGitHub(tmp_path / "other").serving() as other:
        seen = []
        other.intercept = lambda request: seen.append(request.headers.get("authorization")) or HTMLResponse("log")
        site.intercept = lambda request: RedirectResponse(f"{other.url}/logs/1", 302)

        assert (await forge.log(1), seen) == ("log", [None])


@both
async def test_only_the_commit_that_was_looked_at_is_merged(forge, site):
    pull = await forge.pull(1)
    await git(site.work, "commit", "-q", "--allow-empty", "-m", "Later")
    await git(site.work, "push", "-q", site.bare, "HEAD:work")

    with pytest.raises(Unsettled):
        await forge.merge(pull, "Merge it")

    assert site.items[1].state == "open"


@pytest.mark.parametrize("site", ["gitlab"], indirect=True)
async def test_gitlab_keeps_a_draft_a_draft_and_a_missing_role_is_no_bad_token(forge, site):
    site.items[1].title = "Draft: Work"
    await forge.edit_pull(1, "New work", "")
    assert site.items[1].title == "Draft: New work"

    site.intercept = lambda request: refusal(401, "401 Unauthorized") if request.method == "PUT" else None
    with pytest.raises(NotMerged, match="may not merge"):
        await forge.merge(await forge.pull(1), "Merge it")


async def test_a_github_token_that_may_not_read_checks_still_sees_actions_fail(forge, site):
    head = (await forge.pull(1)).head
    await site.report(head, "tests", "failed")
    site.intercept = lambda request: (
        refusal(403, "Resource not accessible") if "check-runs" in request.url.path else None
    )

    assert [(check.name, check.outcome) for check in await forge.checks(head, 1)] == [("tests", Outcome.FAILED)]
