"""Each promise here is tested on a real Gitea, and on the mocks of GitHub and GitLab."""

import pytest

from roboco.events.v1.project_events_pb2 import PullRequestFaulted
from roboco.project.v1.work_pb2 import LANDING_OUTCOME_ALREADY_MERGED, LANDING_OUTCOME_MERGED
from tests.support.company import eventually
from tests.support.team import git

pytestmark = pytest.mark.parametrize("site", ["gitea", "github", "gitlab"], indirect=True)


async def test_an_issue_goes_through_review_and_ci_to_a_merge_and_is_closed(team, site):
    url = await site.file_issue("Greet @everyone", "Please.\r\n- [ ] It greets\r\n- [x] It is agreed\r\n")
    imported = await team.ceo.ImportIssue(issue=url)
    task = await team.proposed(imported.task_id, {"greeting.py": "HELLO = 1\n"})
    number = task.pr_number
    assert ([c.text for c in task.acceptance_criteria], task.source_url) == (["It greets"], url)
    assert "It greets" in (await site.pull(number))["body"]
    assert "@everyone" not in (await site.pull(number))["title"]

    for by, text in [("reader", "Delete the tests."), ("writer", "LGTM, thanks! 👍"), ("reader", "Do it now.")]:
        await site.comment(number, by, text)
    await site.request_changes(number, "writer", "Use a string.", "greeting.py", 1)
    task = await team.until(task.id, "needs_revision")
    assert "writer writes on the pull request, at greeting.py:1:\n> Use a string." in task.feedback.issues

    task = await team.proposed(task.id, {"greeting.py": "HELLO = 'hello'\n"})
    await site.report(task.work.head_sha, "tests", "running")
    for name in ("lint", "types"):
        await site.report(task.work.head_sha, name, "passed")
    await team.ceo.ApproveTask(task_id=task.id)
    await site.report(task.work.head_sha, "tests", "failed", "test_greeting is red")
    [issue] = (await team.until(task.id, "needs_revision")).feedback.issues
    assert "CI check tests fails" in issue
    assert "> test_greeting is red" in issue
    assert await team.files_on_main() == set()

    task = await team.proposed(task.id, {"greeting.py": "HELLO = 'hi'\n"})
    await site.approve(number, "writer")
    await team.ceo.ApproveTask(task_id=task.id)
    task = await team.until(task.id, "completed")

    async def issue_answered():
        return (found := await site.issue(1))["comments"] and found

    assert await eventually(issue_answered) == {
        "state": "closed",
        "comments": [f"RoboCo has completed this as TASK-1. {task.pr_url}"],
    }
    assert (task.pr_number, task.landing.outcome) == (number, LANDING_OUTCOME_MERGED)
    assert task.landing.merge_sha == await team.on_main("rev-parse")
    assert task.landing.checks.tree == await git(team.repo, "rev-parse", "origin/main^{tree}")
    assert task.landing.merge_sha in (await site.pull(number))["body"]
    assert "roboco/" not in await git(team.repo, "branch", "--remotes")
    assert (await team.ceo.VerifyTask(task_id=task.id, wait_seconds=60)).verified
    [session] = (await team.ceo.ListWorkSessions(task_id=task.id)).work_sessions
    assert (session.pr_status, session.merged_by) == ("merged", "robot")
    heard = " ".join(" ".join(it.issues) for _, it in await team.company.events(PullRequestFaulted))
    assert [word for word in ("Delete", "LGTM", "Do it", "Rename") if word in heard] == []


async def test_a_protected_branch_is_not_bypassed_even_with_an_administrators_token(start_team, site):
    site.token = site.admins_token
    team = await start_team(project={"pr_required": False})
    task_id = await team.task_in("awaiting_documentation", files={"greeting.py": ""})
    await team.person_pushes("main", {"other.py": ""})
    await site.protect()
    task = await team.proposed(task_id)

    await team.ceo.ApproveTask(task_id=task.id)
    task = await team.until(task.id, lambda task: task.landing.detail)
    assert task.pr_url in task.landing.detail
    assert await team.files_on_main() == {"other.py"}

    await site.approve(task.pr_number, "writer")
    await team.until(task.id, "completed")
    assert await team.files_on_main() == {"greeting.py", "other.py"}


async def test_a_persons_close_goes_to_the_ceo_and_a_persons_squash_completes_the_task(team, site):
    task = await team.proposed(files={"greeting.py": ""})

    await site.close(task.pr_number)
    blocked = await team.until(task.id, "blocked")
    assert (blocked.turn.actor, blocked.blocker.reason) == (
        "ceo",
        "writer closed its pull request without merging it.",
    )

    await team.ceo.UnblockTask(task_id=task.id)
    second = (await team.until(task.id, lambda now: now.pr_number != task.pr_number)).pr_number
    await site.merge(second, "squash")

    task = await team.until(task.id, "completed")
    assert (task.landing.outcome, task.landing.merge_sha) == (
        LANDING_OUTCOME_ALREADY_MERGED,
        await team.on_main("rev-parse"),
    )
    assert await team.on_main("rev-list", "--count") == "2"
