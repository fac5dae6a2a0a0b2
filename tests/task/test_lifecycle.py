import asyncio
from pathlib import Path

import pytest

from roboco.events.v1.event_pb2 import CallRefused
from roboco.task.v1 import task_pb2 as pb
from roboco_common.errors import Invalid, Refused
from tests.support.company import eventually, refused
from tests.support.team import PAPERWORK, commit, git


async def test_a_task_is_completed_only_once_its_commit_is_in_main(team):
    task_id = await team.task_in("awaiting_ceo_approval", files={"greet.py": "print('hello')\n"})
    assert not (team.repo / "greet.py").exists()

    task = await team.walk(task_id, "completed")

    assert await git(team.repo, "show", "main:greet.py") == "print('hello')"
    assert await git(team.repo, "rev-parse", "main") == task.landing.merge_sha
    assert [(approval.approver, approval.sha) for approval in task.approvals] == [
        (slug, task.work.head_sha) for slug in ("be-qa", "be-pm", "ceo")
    ]
    assert await team.actions(task_id) == [
        *("create", "claim", "plan", "start", "submit_qa", "checks_pass"),
        *("qa_pass", "submit_docs", "complete", "approve", "land"),
    ]


async def test_auto_merge_lands_on_the_pms_word_unless_the_task_is_major(start_team):
    team = await start_team(project={"auto_merge": True})

    plain = await team.task_in("completed")
    major = await team.task_in("completed", major=True)

    assert "approve" not in await team.actions(plain)
    assert "approve" in await team.actions(major)


async def test_a_refused_move_names_the_next_step_and_changes_nothing(team):
    task_id = await team.task_in("claimed")
    before = await team.get(task_id)

    with refused("WRONG_STATUS") as skipped:
        await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)
    with refused("NO_PLAN"):
        await team.dev.StartTask(task_id=task_id)
    with refused("NOT_YOUR_TASK") as foreign:
        await team.dev2.PlanTask(task_id=task_id, approach="Mine.", sub_tasks=["All."])
    with refused("WRONG_ROLE"):
        await team.dev.PassQa(task_id=task_id, notes="Mine is fine.")
    with refused("WRONG_STATUS"):
        await team.ceo.ApproveTask(task_id=task_id)

    assert "roboco_task_plan" in skipped.value.guidance
    assert "belongs to be-dev-1" in foreign.value.guidance
    assert await team.get(task_id) == before
    assert len(await team.company.events(CallRefused)) == 5


async def test_a_task_needs_criteria(team):
    with refused("INVALID_ARGUMENT") as refusal:
        await team.ceo.CreateTask(title=" ", project="sample", acceptance_criteria=["  ", ""])

    assert refusal.value.missing == ["title is required.", "acceptance_criteria is required."]
    assert not (await team.ceo.ListTasks()).tasks


async def test_a_submission_is_refused_with_all_that_it_lacks(team):
    task_id = await team.task_in("in_progress")

    with refused("EMPTY_DIFF") as refusal:
        await team.dev.SubmitQa(task_id=task_id, journal=["Only one."])

    assert [item.partition(":")[0] for item in refusal.value.missing] == [
        "commits",
        "dev_notes",
        "handoff",
        "journal",
    ]
    assert not await team.company.sql("SELECT FROM journal.entries")


async def test_uncommitted_changes_are_not_submitted_silently(team):
    task_id = await team.task_in("in_progress")
    workspace = await team.workspace(task_id, team.dev)
    await commit(workspace, {"greet.py": "one\n"})
    (workspace / "greet.py").write_text("two\n")

    with refused("MISSING_ARTIFACTS") as refusal:
        await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)

    assert refusal.value.missing == ["a commit of your changes to greet.py"]


async def test_a_failed_check_returns_the_task_with_its_output_and_is_no_rejection(team):
    task_id = await team.task_in("verifying", files={"broken": ""})

    task = (await team.dev.WaitForTask(task_id=task_id, wait_seconds=60)).task

    assert (task.status, task.rework_rounds) == (pb.TASK_STATUS_IN_PROGRESS, 0)
    assert "it is broken" in task.checks.checks[-1].output
    task = await team.walk(task_id, "awaiting_qa", {"broken": None, "greet.py": "hello\n"})
    assert not task.HasField("feedback")


async def test_a_trial_of_the_checks_hands_nothing_over(team):
    task_id = await team.task_in("in_progress")
    await commit(await team.workspace(task_id, team.dev), {"greet.py": "hello\n"})

    await team.dev.SubmitVerification(task_id=task_id)

    await team.until(task_id, "in_progress")
    assert (await team.actions(task_id))[-2:] == ["submit_verification", "checks_pass"]


async def test_qa_gives_evidence_for_each_criterion(team):
    task_id = await team.task_in("awaiting_qa", acceptance_criteria=["It greets.", "It is polite."])

    with refused("MISSING_EVIDENCE") as refusal:
        await team.qa.PassQa(
            task_id=task_id, notes="Fine.", criteria=[{"id": 1, "evidence": "Ran it."}, {"id": 3, "evidence": "?"}]
        )
    with refused("NOT_YOUR_TASK"):
        await (await team.agent("fe-qa")).FailQa(task_id=task_id, issues=["Not mine."])

    assert refusal.value.missing == [
        "Evidence for criterion 2: It is polite.",
        "There is no criterion 3: they are 1, 2.",
    ]


async def test_nobody_reviews_their_own_work_even_after_a_change_of_role(team):
    task_id = await team.task_in("awaiting_qa")
    roles = {"be-dev-1": "qa", "be-dev-2": "developer", "be-qa": "qa", "be-doc": "documenter", "be-pm": "cell_pm"}
    team.company.home.company_file.write_text(
        "[agents]\n"
        + "".join(f'{slug} = {{ role = "{role}", cell = "backend" }}\n' for slug, role in roles.items())
    )
    await team.company.restart()

    with refused("OWN_WORK"):
        await (await team.company.agent("be-dev-1")).FailQa(task_id=task_id, issues=["Mine."])


async def test_endless_rework_goes_to_the_ceo_across_restarts(start_team):
    team = await start_team(max_rework_rounds=2)
    task_id = await team.task_in("needs_revision")
    await team.restart()

    await team.walk(task_id, "awaiting_qa")
    task = (await team.qa.FailQa(task_id=task_id, issues=["Still shouts."])).task

    assert (task.status, task.turn.actor) == (pb.TASK_STATUS_BLOCKED, "ceo")
    with refused("NEEDS_CEO"):
        await team.pm.UnblockTask(task_id=task_id)
    task = (await team.ceo.UnblockTask(task_id=task_id, resolution="Use lower case.")).task
    assert (task.status, task.rework_rounds) == (pb.TASK_STATUS_NEEDS_REVISION, 0)
    assert task.feedback.issues[0] == "Still shouts." and "Use lower case." in task.feedback.issues[1]


async def test_a_documenter_commits_docs_and_nothing_else(team):
    task_id = await team.task_in("awaiting_documentation")
    workspace = await team.workspace(task_id, team.doc)
    await commit(workspace, {"app.py": "NAME = 'mine'\n"})

    with refused("NOT_DOCS"):
        await team.doc.SubmitDocs(task_id=task_id, documentation="Done.")
    await git(workspace, "reset", "-q", "--hard", "HEAD~")
    (workspace / "GUIDE.md").write_text("How to greet.\n")
    with refused("UNCOMMITTED_CHANGES"):
        await team.doc.SubmitDocs(task_id=task_id, documentation="Done.")
    await commit(workspace, {"GUIDE.md": "How to greet.\n"})

    await team.walk(task_id, "completed")
    assert await git(team.repo, "show", "main:GUIDE.md") == "How to greet."


async def test_a_change_after_the_verdict_voids_it(team):
    task_id = await team.task_in("awaiting_ceo_approval")
    late = await commit((await team.get(task_id)).workspace, {"late.py": "unreviewed\n"})

    await team.ceo.ApproveTask(task_id=task_id)

    task = await team.until(task_id, "awaiting_qa")
    assert (task.work.head_sha, list(task.approvals), task.acceptance_criteria[0].evidence) == (late, [], "")
    assert not (team.repo / "late.py").exists()


async def test_editing_a_criterion_clears_its_verdict_alone(team):
    task_id = await team.task_in("awaiting_pm_review", acceptance_criteria=["It greets.", "It is polite."])

    task = (await team.pm.UpdateTask(task_id=task_id, acceptance_criteria=["It greets.", "It is brief."])).task

    assert task.status == pb.TASK_STATUS_AWAITING_QA
    assert [criterion.evidence for criterion in task.acceptance_criteria] == ["I ran it.", ""]


async def test_a_verdict_on_its_way_does_not_count_for_a_criterion_that_was_edited_meanwhile(team):
    task_id = await team.task_in("awaiting_qa", acceptance_criteria=["It is polite.", "It greets."])
    written = [{"id": 1, "evidence": "It says please."}, {"id": 2, "evidence": "It says hello."}]

    await team.pm.UpdateTask(task_id=task_id, acceptance_criteria=["It greets.", "It is brief."])

    with refused("MISSING_EVIDENCE"):
        await team.qa.PassQa(task_id=task_id, notes="Sound.", criteria=written)
    again = [written[1], {"id": 3, "evidence": "It is one word."}]
    task = (await team.qa.PassQa(task_id=task_id, notes="Sound.", criteria=again)).task
    assert {criterion.text: criterion.evidence for criterion in task.acceptance_criteria} == {
        "It greets.": "It says hello.",
        "It is brief.": "It is one word.",
    }


async def test_a_criterion_s_number_is_not_used_again_while_the_review_is_open_or_blocked(team):
    task_id = await team.task_in("awaiting_qa", acceptance_criteria=["It greets.", "It is polite."])
    await team.pm.UpdateTask(task_id=task_id, acceptance_criteria=["It greets."])
    await team.qa.BlockTask(task_id=task_id, reason="No host.", what_needed="A host.")

    task = (await team.pm.UpdateTask(task_id=task_id, acceptance_criteria=["It is brief.", "It greets."])).task

    assert [criterion.id for criterion in task.acceptance_criteria] == [3, 1]


async def test_a_mistyped_name_does_not_give_the_auditor_away(team):
    for typed in ("auditer", "zzz"):
        with pytest.raises(Invalid) as refusal:
            await team.pm.CreateTask(title="Greet", acceptance_criteria=["It greets."], assigned_to=typed)

        assert "Nobody is called" in str(refusal.value) and "auditor" not in str(refusal.value)


async def test_each_role_edits_its_own_fields(team):
    task_id = await team.task_in("in_progress", major=True)
    auditor, owner = await team.agent("auditor"), await team.agent("product-owner")

    assert (await owner.UpdateTask(task_id=task_id, priority="PRIORITY_P1")).task.priority == pb.PRIORITY_P1
    for person, field in [
        (owner, {"title": "x"}),
        (team.pm, {"dev_notes": "x"}),
        (team.pm, {"major": False}),
        (team.dev, {"title": "x"}),
        (auditor, {"title": "x"}),
    ]:
        with refused("NOT_YOUR_FIELD"):
            await person.UpdateTask(task_id=task_id, **field)
    before = (await team.dev.GetTask(task_id=task_id)).task
    await auditor.UpdateTask(task_id=task_id, auditor_notes="Slow.")

    assert (await team.dev.GetTask(task_id=task_id)).task == before
    assert (await team.get(task_id)).auditor_notes == "Slow."


async def outcomes(calls):
    results = await asyncio.gather(*calls, return_exceptions=True)
    return [result.reason if isinstance(result, Refused) else result and "won" for result in results]


async def test_fifty_claims_of_one_task_have_one_winner(team):
    task_id = await team.file()

    results = await outcomes([developer.ClaimTask(task_id=task_id) for developer in (team.dev, team.dev2) * 25])

    assert sorted(results) == ["ALREADY_CLAIMED"] * 24 + ["TASK_TAKEN"] * 25 + ["won"]
    assert await team.actions(task_id) == ["create", "claim"]


async def test_an_agent_that_claims_fifty_tasks_at_once_gets_one(team):
    task_ids = [await team.file() for _ in range(50)]

    results = await outcomes([team.dev.ClaimTask(task_id=task_id) for task_id in task_ids])

    assert sorted(results) == ["SLOT_TAKEN"] * 49 + ["won"]


async def test_changes_to_one_task_at_once_all_count(team):
    task_id = await team.task_in("in_progress")

    await asyncio.gather(
        *[team.dev.ReportProgress(task_id=task_id, update=f"Step {step}.") for step in range(8)],
        team.pm.UpdateTask(task_id=task_id, title="Renamed"),
        team.dev.SaveHandoff(task_id=task_id, handoff="Say so."),
    )

    task = await team.get(task_id)
    assert (task.title, task.handoff.text) == ("Renamed", "Say so.")
    assert (await team.actions(task_id)).count("progress") == 8


async def test_a_retried_write_happens_once(team):
    filed = await asyncio.gather(*[team.file(request_id="file") for _ in range(3)])
    task_id = filed[0]
    await team.walk(task_id, "in_progress")
    await commit(await team.workspace(task_id, team.dev), {"greet.py": "hello\n"})

    for _ in range(2):
        await team.dev.SubmitQa(task_id=task_id, **PAPERWORK, request_id="submit")

    assert filed == [task_id] * 3 and len((await team.ceo.ListTasks()).tasks) == 1
    assert (await team.actions(task_id)).count("submit_qa") == 1
    assert len(await team.company.sql("SELECT FROM journal.entries")) == 2


async def test_a_task_answers_to_each_of_its_names(team):
    task = await team.get(await team.file())

    for name in ("TASK-1", " task-001 ", "1", "#1", task.uuid, task.uuid.upper()):
        assert (await team.get(name)).id == "TASK-1"
    with refused("UNKNOWN_TASK"):
        await team.get("2")
    with refused("INVALID_ARGUMENT"):
        await team.get("TASK-99999999999")


async def test_a_claim_brings_related_finished_work(team):
    await team.task_in("completed", "Add a greeting for guests")
    await team.task_in("completed", "Rotate logs")

    task = await team.get(await team.task_in("claimed", "Translate the greetings"))

    assert task.proactive_context == ["TASK-1 (completed): Add a greeting for guests"]


async def test_lists_are_filtered_and_paged(team):
    for title in ("Rotate logs", "Greet guests", "Greet staff", "Greet robots"):
        await team.file(title)
    await team.ceo.CancelTask(task_id="4", reason="No.")

    first = await team.ceo.ListTasks(query="greeting", open_only=True, page_size=1)
    second = await team.ceo.ListTasks(
        query="greeting", open_only=True, page_size=1, page_token=first.next_page_token
    )

    assert [task.title for task in (*first.tasks, *second.tasks)] == ["Greet staff", "Greet guests"]
    assert not second.next_page_token
    counts = (await team.ceo.CountTasks(team="Backend")).counts
    assert (counts["pending"], counts["cancelled"], counts["blocked"]) == (3, 1, 0)


async def test_the_documenters_checkout_is_made_while_qa_reviews(start_team):
    team = await start_team(spawn_agents=True)

    task = await team.get(await team.task_in("awaiting_qa", files={"greet.py": "hello\n"}))

    await eventually((Path(task.workspace).with_name("be-doc") / "greet.py").exists)
    await team.walk(task.id, "completed")
