"""Nothing lands but what QA reviewed and, where that is needed, the CEO approved."""

from pathlib import Path

import pytest

from roboco.task.v1 import task_pb2 as pb
from tests.support.company import refused
from tests.support.team import commit, git

BUILT = {"greeting.md": "Hello.\n"}


async def test_an_approval_holds_only_for_the_head_that_the_ceo_saw(team):
    task_id = await team.task_in("awaiting_ceo_approval")
    seen = (await team.get(task_id)).work.head_sha
    await team.ceo.RejectTask(task_id=task_id, reason="Louder.")
    with refused("WRONG_STATUS"):
        await team.ceo.ApproveTask(task_id=task_id, sha=seen)
    head = (await team.walk(task_id, "awaiting_ceo_approval")).work.head_sha

    for sha, reason in ((seen, "HEAD_MOVED"), (head[:1], "INVALID_ARGUMENT")):
        with refused(reason):
            await team.ceo.ApproveTask(task_id=task_id, sha=sha)
    await team.ceo.ApproveTask(task_id=task_id, sha=head[:7].upper())

    await team.until(task_id, "completed")


async def test_a_parent_whose_branch_changes_after_its_review_is_reviewed_again(team):
    root = await team.file(assigned_to="be-pm")
    kept = await team.task_in("completed", "Kept", {"kept.py": "kept\n"}, parent_id=root)
    await team.task_in("completed", "Unwanted", {"unwanted.py": "unwanted\n"}, parent_id=root)
    branch = (await team.walk(root, "awaiting_ceo_approval")).branch_name
    # A revert that was still in the merge queue when the parent was submitted has this effect.
    mirror = Path((await team.ceo.GetProject(slug="sample")).project.workspace_path, "mirror.git")
    await git(mirror, "update-ref", f"refs/heads/{branch}", (await team.get(kept)).landing.merge_sha)

    task = (await team.ceo.ApproveTask(task_id=root)).task

    assert (task.status, list(task.work.files)) == (pb.TASK_STATUS_AWAITING_PR_REVIEW, ["kept.py"])
    await team.walk(root, "completed")
    assert (team.repo / "kept.py").exists() and not (team.repo / "unwanted.py").exists()


async def test_the_parts_of_a_major_epic_need_the_ceo_even_under_auto_merge(start_team):
    team = await start_team(project={"auto_merge": True})
    await team.add_project("other")
    epic = await team.file(project="", assigned_to="main-pm", major=True)
    part = await team.task_in("awaiting_pm_review", parent_id=epic, project="sample")

    assert (await team.pm.CompleteTask(task_id=part)).task.status == pb.TASK_STATUS_AWAITING_CEO_APPROVAL


async def test_work_that_is_undone_after_its_review_is_not_completed(team):
    written = await team.task_in("awaiting_documentation", files=BUILT)
    await commit(await team.workspace(written, team.doc), dict.fromkeys(BUILT))
    with refused("EMPTY_DIFF"):
        await team.doc.SubmitDocs(task_id=written, documentation="Tidied.")

    built = await team.task_in("awaiting_pm_review")
    await git((await team.get(built)).workspace, "reset", "--hard", "HEAD~")
    task = (await team.pm.CompleteTask(task_id=built)).task

    assert (task.status, task.rework_rounds) == (pb.TASK_STATUS_NEEDS_REVISION, 0)


@pytest.mark.parametrize("status", ["awaiting_documentation", "awaiting_ceo_approval"])
async def test_a_fault_that_only_the_author_can_mend_goes_to_the_author(team, status):
    task = await team.get(await team.task_in(status))
    await git(task.workspace, "add", "--force", ".tasks")
    await git(task.workspace, "commit", "-qm", "Add what was only lent")

    await team.take_turn(task)

    task = await team.get(task.id)
    assert (task.status, task.turn.actor) == (pb.TASK_STATUS_NEEDS_REVISION, "be-dev-1")
    assert "git reset" in task.feedback.issues[0]
