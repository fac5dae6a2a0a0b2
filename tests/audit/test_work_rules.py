import pytest

from roboco.task.v1.task_pb2 import TASK_TYPE_CODE, TASK_TYPE_RESEARCH, Task
from roboco_audit.spot_checks import sample_size
from roboco_audit.work_rules import of_submission, spot_check, words_in
from tests.support.company import refused
from tests.support.team import PAPERWORK, commit


async def rules_of(audit):
    return {flag.rule for flag in await audit.flags(with_closed=True)}


async def test_hasty_work_fires_no_tests_mentioned_thin_documentation_and_no_journey_notes(audited_team):
    team, audit = audited_team
    task = await team.task_in("awaiting_ceo_approval")
    await team.company.sql("DELETE FROM journal.entries")
    await team.walk(task, "completed")

    flags = {flag.rule: flag for flag in await audit.flags(task_id=task)}
    assert set(flags) == {"no_tests_mentioned", "thin_documentation", "no_journey_notes"}
    assert flags["no_tests_mentioned"].evidence[0].endswith("Add a greeting")
    assert (
        flags["thin_documentation"].description == "The documentation of TASK-1 has 4 words, and 200 are expected."
    )
    assert flags["thin_documentation"].agent == "be-doc"


async def test_careful_work_fires_no_rule_from_its_claim_to_its_merge(audited_team):
    team, audit = audited_team
    task = await team.task_in("awaiting_documentation", "Add a greeting and its tests")
    await commit(await team.workspace(task, team.doc), {"docs/greeting.md": "It greets you well.\n" * 50})
    await team.walk(task, "awaiting_ceo_approval")
    for agent in ("be-dev-1", "be-doc"):
        await team.company.system.SaveCheckout(task_id=task, agent=agent)
    await team.walk(task, "completed")
    assert await rules_of(audit) == set()


async def test_no_commits_fires_only_after_two_hours_without_one(audited_team):
    team, audit = audited_team
    task = await team.task_in("in_progress")
    checkout = await team.workspace(task, team.dev)
    await audit.after(minutes=100)
    await commit(checkout, {"one.py": "ONE = 1\n"})
    await audit.after(minutes=30)
    await audit.after(minutes=100)
    assert "no_commits" not in await rules_of(audit)

    await audit.after(minutes=31)
    assert await audit.subjects("no_commits") == [task]


async def test_commit_without_task_fires_for_a_reviewer_and_for_an_author_who_has_handed_over(audited_team):
    team, audit = audited_team
    task = await team.task_in("in_progress")
    checkout = await team.workspace(task, team.dev)
    await commit(checkout, {"one.py": "ONE = 1\n"})
    await team.company.system.SaveCheckout(task_id=task, agent="be-dev-1")
    assert await audit.flags("commit_without_task") == []

    await team.dev.SubmitQa(task_id=task, **PAPERWORK)
    await team.until(task, "awaiting_qa")
    late = await commit(checkout, {"two.py": "TWO = 2\n"})
    await commit(await team.workspace(task, team.qa), {"three.py": "THREE = 3\n"})
    for agent in ("be-dev-1", "be-qa"):
        await team.company.system.SaveCheckout(task_id=task, agent=agent)
    flags = {flag.subject: flag for flag in await audit.flags("commit_without_task")}
    assert set(flags) == {"be-dev-1", "be-qa"}
    assert flags["be-dev-1"].evidence == [f"commit {late[:12]}"]


async def test_potential_secret_exposure_fires_for_a_commit(audited_team):
    team, audit = audited_team
    task = await team.task_in("awaiting_qa", files={"config.py": 'PASSWORD = "made-up-77abc"\n'})
    await team.company.system.SaveCheckout(task_id=task, agent="be-dev-1")
    assert await audit.subjects("potential_secret_exposure") == [task]


async def test_spot_checks_round_up_flag_what_they_find_and_never_repeat_a_task(audited_team):
    team, audit = audited_team
    tasks = {await team.task_in("completed") for _ in range(2)}
    await audit.caught_up()

    [drawn] = (await team.ceo.RunSpotChecks()).spot_checks
    assert "No test was added or changed." in drawn.issues
    assert list((await team.ceo.RunSpotChecks()).spot_checks) == []
    assert list((await team.ceo.RunSpotChecks(task_id=drawn.task_id)).spot_checks) == [drawn]
    [flag] = await audit.flags("spot_check")
    assert (flag.subject, flag.occurrences, flag.evidence) == (drawn.task_id, 1, drawn.issues)

    [other] = tasks - {drawn.task_id}
    await team.ceo.RunSpotChecks(task_id=other)
    assert [check.task_id for check in (await team.ceo.ListSpotChecks()).spot_checks] == [other, drawn.task_id]
    with refused("NOT_COMPLETED"):
        await team.ceo.RunSpotChecks(task_id=await team.file())


@pytest.mark.parametrize(("completed", "rate", "size"), [(0, 0.2, 0), (1, 0.2, 1), (6, 0.2, 2), (100, 0.07, 7)])
def test_the_sample_is_rounded_up(completed, rate, size):
    assert sample_size(completed, rate) == size


SOUND = {
    "task_type": TASK_TYPE_CODE,
    "work": {"files": ["greet.py", "tests/test_greet.py"]},
    "documentation": "word " * 20,
    "dev_notes": "word " * 25,
    "qa_notes": "word " * 15,
    "acceptance_criteria": [{"id": 1, "evidence": "greet() gave hello"}, {"id": 2, "evidence": "I ran greet('')"}],
}


@pytest.mark.parametrize(
    ("change", "issue"),
    [
        ({}, None),
        ({"work": {"files": ["src/GreeterTest.java"]}}, None),
        ({"work": {"files": ["notes.md"]}, "task_type": TASK_TYPE_RESEARCH}, None),
        ({"work": {"files": ["latest.py", "inspect.py"]}}, "No test"),
        ({"documentation": "Done."}, "documentation"),
        ({"qa_notes": "LGTM"}, "superficial"),
        ({"acceptance_criteria": [{"id": n, "evidence": "It works as asked."} for n in (1, 2)]}, "superficial"),
        ({"dev_notes": "Built it."}, "notes lack detail"),
        ({"acceptance_criteria": [{"id": 1, "evidence": "ok"}]}, "criterion 1"),
    ],
)
def test_a_spot_check_names_each_corner_that_was_cut(change, issue):
    issues = spot_check(Task(**SOUND | change), "", [])
    assert [issue in text for text in issues] == ([True] if issue else [])


@pytest.mark.parametrize(
    ("subject", "fires"), [("Use the latest API", True), ("Tests: greet", False), ("Run pytest", False)]
)
def test_only_the_word_test_counts_as_a_mention(subject, fires):
    task = Task(task_type=TASK_TYPE_CODE, work={"commits": [{"subject": subject}]})
    assert bool(list(of_submission(task))) == fires


def test_words_are_counted_without_markup_and_in_scripts_without_spaces():
    assert words_in("# Title\n| - | one |", "问候用户") == 4
