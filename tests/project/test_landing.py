import asyncio
from datetime import timedelta

import pytest

from roboco.events.v1.project_events_pb2 import LandingDelayed
from roboco.project.v1 import work_pb2 as work
from roboco.project.v1.project_pb2 import Project
from tests.support.company import eventually, refused
from tests.support.remotes import hook, merges, with_remote
from tests.support.team import commit, git

READY = "awaiting_ceo_approval"


async def skipping_pauses(team, condition):
    def later():
        team.company.clock.advance(timedelta(seconds=5))
        return condition()

    await eventually(later)


async def until_completed(team, task_id):
    await skipping_pauses(
        team, lambda: team.company.sql("SELECT 1 FROM project.landings WHERE task_id = $1", task_id)
    )
    await team.until(task_id, "completed")


async def test_an_approved_task_lands_as_one_merge_whose_tree_was_checked(team):
    title = "--force $(touch x) `id`"
    task = await team.get(await team.task_in("completed", title, {"greet.py": "print('hello')\n"}))

    assert task.landing.outcome == work.LANDING_OUTCOME_MERGED
    assert await git(team.repo, "rev-parse", "main", "main^2") == f"{task.landing.merge_sha}\n{task.work.head_sha}"
    assert await git(team.repo, "rev-parse", "main^{tree}") == task.landing.checks.tree
    assert await merges(team.repo) == [f"Merge TASK-1: {title}"]
    assert (team.repo / "greet.py").read_text() == "print('hello')\n"
    assert await git(team.repo, "status", "--porcelain") == ""


async def test_a_tree_is_checked_once_and_a_new_merge_result_is_checked_too(start_team):
    team = await start_team(project={"test_command": "date +%s%N"})
    first, second = [await team.task_in(READY, f"Task {number}") for number in (1, 2)]

    first, second = await team.walk(first, "completed"), await team.walk(second, "completed")

    assert first.landing.checks.checks[0].output == first.checks.checks[0].output
    assert second.landing.checks.checks[0].output != second.checks.checks[0].output
    assert second.landing.checks.tree == await git(team.repo, "rev-parse", "main^{tree}")


async def test_a_conflict_goes_back_to_the_author_with_the_files_and_lands_once_resolved(team):
    first = await team.task_in(READY, "One", {"app.py": "NAME = 'one'\n"})
    second = await team.task_in(READY, "Two", {"app.py": "NAME = 'two'\n"})
    await team.walk(first, "completed")

    await team.ceo.ApproveTask(task_id=second)
    task = await team.until(second, "needs_revision")

    assert task.turn.actor == "be-dev-1"
    assert "conflicts with main in: app.py" in task.feedback.issues[0]
    await git(await team.workspace(second, team.dev), "pull", "--no-rebase", "-Xours", "origin", "main")
    await team.walk(second, "completed")
    assert (team.repo / "app.py").read_text() == "NAME = 'two'\n"


async def test_work_that_passes_alone_and_fails_merged_does_not_land(start_team):
    team = await start_team(project={"test_command": "! test -e a -a -e b || { echo both; exit 1; }"})
    task_id = await team.task_in(READY, files={"a": ""})
    tip = await commit(team.repo, {"b": ""})

    await team.ceo.ApproveTask(task_id=task_id)
    task = await team.until(task_id, "needs_revision")

    assert task.feedback.issues[0].splitlines()[-1] == "both"
    assert await git(team.repo, "rev-parse", "main") == tip


async def test_a_target_that_went_red_waits_for_the_ceo_and_is_no_rework(team):
    task_id = await team.task_in(READY)
    await commit(team.repo, {"broken": ""})

    await team.ceo.ApproveTask(task_id=task_id)
    task = await team.until(task_id, "blocked")

    assert (task.landing.outcome, task.rework_rounds) == (work.LANDING_OUTCOME_RED_BASE, 0)
    await commit(team.repo, {"broken": None})
    await team.ceo.ApproveTask(task_id=task_id)
    await team.until(task_id, "completed")


@pytest.mark.parametrize(
    ("by_hand", "outcome"),
    [
        (("merge", "--no-ff", "FETCH_HEAD"), work.LANDING_OUTCOME_ALREADY_MERGED),
        (("cherry-pick", "-x", "FETCH_HEAD"), work.LANDING_OUTCOME_EMPTY),
    ],
)
async def test_work_that_a_person_has_merged_completes_and_is_not_merged_again(team, by_hand, outcome):
    task_id = await team.task_in(READY)
    await git(team.repo, "fetch", await team.workspace(task_id, team.dev), "HEAD")
    await git(team.repo, *by_hand)
    tip = await git(team.repo, "rev-parse", "main")

    task = await team.walk(task_id, "completed")

    assert (task.landing.outcome, task.landing.merge_sha) == (outcome, tip)
    assert await git(team.repo, "rev-parse", "main") == tip


async def test_the_users_own_changes_are_never_disturbed(team):
    (team.repo / ".git/info/exclude").write_text("local.cfg\n")
    task_id = await team.task_in(READY, files={"app.py": "NAME = 'new'\n", "local.cfg": "theirs\n"})
    hook(team.repo / ".git", "post-merge", "touch hook-ran")
    mine = {"app.py": "half written\n", "local.cfg": "mine\n", "README.md": "unrelated\n"}
    for name, text in mine.items():
        (team.repo / name).write_text(text)

    await team.ceo.ApproveTask(task_id=task_id)
    task = await team.until(task_id, lambda task: task.landing.detail)

    assert "Commit or stash" in task.landing.detail
    assert {name: (team.repo / name).read_text() for name in mine} == mine
    await git(team.repo, "checkout", "app.py")
    retried = "SELECT 1 FROM project.jobs WHERE kind = 'landing' AND fence > 2"
    await skipping_pauses(team, lambda: team.company.sql(retried))
    assert (team.repo / "local.cfg").read_text() == "mine\n"
    (team.repo / "local.cfg").unlink()
    await until_completed(team, task_id)
    assert (team.repo / "README.md").read_text() == "unrelated\n"
    assert not (team.repo / "hook-ran").exists()
    assert len(await team.company.events(LandingDelayed)) == 1


async def test_a_user_on_another_branch_stays_there(team):
    await git(team.repo, "switch", "-qc", "experiment")

    task = await team.get(await team.task_in("completed"))

    assert await git(team.repo, "rev-parse", "main") == task.landing.merge_sha
    assert await git(team.repo, "status", "--short", "--branch") == "## experiment"


async def test_a_refused_push_waits_for_the_ceo_with_the_remotes_words(team):
    remote = await with_remote(team)
    hook(remote, "pre-receive", "echo 'main is frozen'; exit 1")
    task_id = await team.task_in(READY)

    await team.ceo.ApproveTask(task_id=task_id)
    task = await team.until(task_id, "blocked")

    assert task.turn.actor == "ceo"
    assert "main is frozen" in task.blocker.reason
    assert await merges(remote) == []


async def test_an_unreachable_remote_is_retried_and_a_waiting_landing_can_be_cancelled(team):
    remote = await with_remote(team)
    kept, dropped = await team.task_in(READY, "Kept"), await team.task_in(READY, "Dropped")
    remote.rename(team.folder / "away")

    for task_id in (kept, dropped):
        await team.ceo.ApproveTask(task_id=task_id)
        assert "Cannot reach" in (await team.until(task_id, lambda task: task.landing.detail)).landing.detail
    await team.ceo.CancelTask(task_id=dropped, reason="Not needed.")
    (team.folder / "away").rename(remote)

    await until_completed(team, kept)
    assert await merges(remote) == ["Merge TASK-1: Kept"]


async def test_a_target_that_moves_during_the_push_is_merged_again_and_never_forced(team):
    remote = await with_remote(team)
    task_id = await team.task_in(READY)
    theirs = await commit(team.repo, {"theirs.txt": "quick\n"})
    await git(team.repo, "push", "-q", "origin", "main:refs/heads/side")
    move = f"env -u GIT_QUARANTINE_PATH git update-ref refs/heads/main {theirs}"
    hook(remote, "pre-receive", f"rm hooks/pre-receive; {move}")

    task = await team.walk(task_id, "completed")

    assert await git(remote, "rev-parse", "main", "main^1") == f"{task.landing.merge_sha}\n{theirs}"
    assert task.landing.checks.tree == await git(remote, "rev-parse", "main^{tree}")


async def test_tasks_approved_together_all_land(team):
    tasks = [await team.task_in(READY, f"Task {number}") for number in range(3)]

    await asyncio.gather(*(team.walk(task_id, "completed") for task_id in tasks))

    assert len(await merges(team.repo)) == 3
    assert {path.name for path in team.repo.glob("task-*")} == {"task-1.py", "task-2.py", "task-3.py"}


async def test_an_empty_repository_with_its_own_branch_name_gets_its_first_commits(team):
    repo = team.folder / "fresh"
    await git(team.folder, "init", "-qb", "trunk/2", repo)
    await team.ceo.CreateProject(project=Project(git_url=str(repo), test_command="ls *.py"), wait_seconds=60)
    tasks = [await team.task_in(READY, f"Task {number}", project="fresh") for number in (1, 2)]

    for task_id in tasks:
        await team.walk(task_id, "completed")

    assert await git(repo, "ls-tree", "--name-only", "trunk/2") == "task-1.py\ntask-2.py"
    assert await git(repo, "status", "--porcelain") == ""


async def test_a_revert_undoes_one_task_once_and_keeps_later_work(team):
    first = await team.task_in("completed", "One", {"app.py": "NAME = 'one'\n", "one.py": ""})
    await team.task_in("completed", "Two", {"two.py": ""})

    reverted = await team.ceo.RevertTask(task_id=first, wait_seconds=60)

    assert await team.ceo.RevertTask(task_id=first, wait_seconds=60) == reverted
    assert await git(team.repo, "rev-parse", "main") == reverted.revert_sha
    assert await git(team.repo, "ls-files") == "README.md\napp.py\ntwo.py"
    assert (team.repo / "app.py").read_text() == "NAME = 'sample'\n"
    await team.until(first, lambda task: task.landing.revert_sha == reverted.revert_sha)


async def test_a_revert_that_conflicts_or_has_nothing_to_undo_changes_nothing(team):
    task_id = await team.task_in("completed", files={"app.py": "NAME = 'one'\n"})
    tip = await commit(team.repo, {"app.py": "NAME = 'later'\n"})

    with refused("REVERT_CONFLICT") as refusal:
        await team.ceo.RevertTask(task_id=task_id, wait_seconds=60)
    with refused("NOT_LANDED"):
        await team.ceo.RevertTask(task_id=await team.file("Another"))

    assert "app.py" in refusal.value.guidance
    assert await git(team.repo, "rev-parse", "main") == tip
