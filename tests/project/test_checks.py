import os
import sysconfig
import venv
from pathlib import Path

import psutil
import pytest

from roboco.project.v1 import work_pb2 as work
from roboco.project.v1.project_pb2 import Project
from roboco_project.git.checks import Outcome, explained_by, run_checks
from tests.support.company import eventually, refused
from tests.support.team import PAPERWORK, commit, git

RUN_TESTS = "for test in tests/*.sh; do sh $test || { echo FAILED $test; failed=1; }; done; exit ${failed:-0}"


async def submitted(team, task_id, files):
    """Commits the files, submits, and returns the task once its checks have ended."""
    await commit(await team.workspace(task_id, team.dev), files)
    await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)
    return await team.until(task_id, lambda task: task.checks.outcome)


def sleepers(seconds):
    return [it for it in psutil.process_iter(["cmdline"]) if it.info["cmdline"] == ["sleep", seconds]]


async def test_an_empty_diff_a_failing_check_and_a_hanging_check_are_each_refused_with_the_reason(start_team):
    command = "if test -e hangs; then (setsid sleep 86313 &); sleep 86313; fi; ! cat broken 2>/dev/null"
    team = await start_team(project={"test_command": command})
    task_id = await team.task_in("in_progress")
    await git(await team.workspace(task_id, team.dev), "commit", "--allow-empty", "-m", "All done")

    with refused("EMPTY_DIFF"):
        await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)
    failing = await submitted(team, task_id, {"broken": "expected 1, got 2 with api_key=abcd1234efgh\0"})
    await team.ceo.UpdateProject(project=Project(slug="sample", check_timeout_seconds=1))
    hanging = await submitted(team, task_id, {"broken": None, "hangs": ""})

    assert failing.checks.summary == "The test command failed with exit code 1."
    assert failing.checks.checks[0].output == "expected 1, got 2 with api_key=[REDACTED]\ufffd"
    assert hanging.checks.summary == "The test command ran out of time and was stopped."
    assert hanging.checks.checks[0].timed_out
    assert await team.status(task_id) == "in_progress"
    await eventually(lambda: not sleepers("86313"))


async def test_checks_see_only_what_was_committed(start_team):
    team = await start_team(project={"test_command": "test ! -e uses-helper || cat helper"})
    task_id = await team.task_in("in_progress")
    (await team.workspace(task_id, team.dev) / "helper").write_text("never added")

    task = await submitted(team, task_id, {"uses-helper": ""})

    assert task.checks.outcome == work.CHECK_OUTCOME_FAILED


async def test_a_red_base_is_told_apart_from_the_tasks_own_failure(team):
    await commit(team.repo, {"tests/old.sh": "exit 1"})
    await team.ceo.UpdateProject(project=Project(slug="sample", test_command=RUN_TESTS), wait_seconds=60)
    task_id = await team.task_in("in_progress")

    innocent = await submitted(team, task_id, {"tests/new.sh": "exit 0"})
    guilty = await submitted(team, task_id, {"tests/new.sh": "exit 1"})
    await commit(team.repo, {"tests/old.sh": "exit 0"})
    behind = await submitted(team, task_id, {"tests/new.sh": "true"})

    assert innocent.checks.outcome == work.CHECK_OUTCOME_RED_BASE
    assert guilty.checks.outcome == work.CHECK_OUTCOME_FAILED
    assert "main has been fixed since" in behind.checks.summary
    assert behind.rework_rounds == 0


async def test_a_bug_fix_reports_whether_its_tests_fail_without_it(team):
    await commit(team.repo, {"tests/old.sh": "true"})
    await team.ceo.UpdateProject(project=Project(slug="sample", test_command=RUN_TESTS), wait_seconds=60)
    remarks = []
    for test in ({"tests/bug.sh": "grep -q fixed app.py"}, {"tests/bug.sh": "true"}, {}):
        files = {"app.py": "fixed\n", **test}
        task_id = await team.task_in(
            "awaiting_qa", f"Fix {len(remarks)}", files, branch_reason="BRANCH_REASON_BUG"
        )
        remarks += (await team.get(task_id)).checks.remarks

    assert remarks == [
        "The new tests fail without the fix, and pass with it.",
        "The new tests also pass without the fix, so they do not show the bug.",
        "This bug fix adds or changes no test file, so nothing shows that the bug is gone.",
    ]


async def test_checks_that_a_restart_interrupts_run_again(start_team):
    team = await start_team(project={"test_command": "test ! -e slow || sleep 86314"})
    task_id = await team.task_in("in_progress")
    await commit(await team.workspace(task_id, team.dev), {"slow": ""})
    await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)
    await eventually(lambda: sleepers("86314"))
    await team.ceo.UpdateProject(project=Project(slug="sample", test_command="true"))

    await team.restart()

    await team.until(task_id, "awaiting_qa")
    await eventually(lambda: not sleepers("86314"))


async def test_every_check_runs_and_endless_output_is_stopped(mirrored):
    checks = (("lint", "false | cat"), ("typecheck", "echo first; yes"), ("test", "true"))
    repository = await mirrored(checks=checks, max_output=1 << 20)

    lint, typecheck, test = await run_checks(repository, await repository.sync())

    assert (lint.passed, typecheck.stopped_at, test.passed) == (False, "output", True)
    assert typecheck.output.startswith("first\ny\n")
    assert typecheck.output.endswith("[Stopped: it printed more than 1 MiB.]")
    assert len(typecheck.output) < 17_000


async def test_only_landed_code_leaves_a_cache_for_later_checks(mirrored):
    repository = await mirrored({"name": "landed"}, checks=(("test", "ls ~; touch ~/$(cat name)"),))
    landed = await repository.sync()
    await git(repository.remote.folder, "switch", "-qc", "task")
    unlanded = await commit(repository.remote.folder, {"name": "poison"})
    await repository.remote.fetch(repository.mirror, "task")

    seen = [(await run_checks(repository, sha))[0].output for sha in (landed, unlanded, landed)]

    assert seen == ["", "landed\n", "landed\n"]


@pytest.mark.parametrize("confined", [True, False])
async def test_an_editable_install_of_the_users_clone_imports_the_commit_that_is_checked(
    mirrored, tmp_path, confined
):
    env = tmp_path / "source/.venv"
    check = "python -c 'import nested, flat; print(nested.WHO, flat.WHO)'"
    files = dict.fromkeys(("src/nested.py", "lib/flat/__init__.py"), "WHO = 'committed'")
    repository = await mirrored(files, {"PATH": f"{env}/bin:{os.defpath}"}, confined, checks=(("test", check),))
    venv.create(env, symlinks=True)
    [site] = env.glob("lib/python*/site-packages")
    (site / "__editable__.nested-1.0.pth").write_text(f"{env.parent}/src\n")
    (site / "__editable___flat_1_0_finder.py").write_text(f"MAPPING = {{'flat': '{env.parent}/lib/flat'}}\n")
    for name in files:
        (env.parent / name).write_text("WHO = 'user'")

    [outcome] = await run_checks(repository, await repository.sync())

    assert outcome.output == "committed committed\n"


async def test_checks_find_what_pip_installed_for_the_user_and_reach_loopback_without_the_proxy(
    mirrored, tmp_path
):
    user, python = (
        tmp_path / "user",
        Path(sysconfig.get_config_var("BINDIR"), f"python{sysconfig.get_python_version()}"),
    )
    site = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": user / ".local"}))
    site.mkdir(parents=True)
    (site / "runner.py").write_text("import urllib.request as it; print(it.proxy_bypass('localhost'))")
    environ = {"HOME": str(user), "PATH": f"{python.parent}:{os.defpath}", "http_proxy": "http://127.0.0.1:9"}
    repository = await mirrored(environ=environ, checks=(("test", f"{python.name} -m runner"),))

    [outcome] = await run_checks(repository, await repository.sync())

    assert outcome.output == "True\n"


@pytest.mark.parametrize(
    ("base", "head", "explained"),
    [
        ((1, "FAILED t.py::old - x\n1 failed in 0.1s"), (1, "FAILED t.py::old - y\n1 failed in 0.3s"), True),
        ((1, "FAILED t.py::old"), (1, "FAILED t.py::old\nFAILED t.py::new"), False),
        ((5, "no tests ran"), (1, "1 failed"), False),
        ((1, "FAIL: old (t.T)\nFAILED (failures=2)"), (1, "FAIL: old (t.T)\nFAILED (failures=1)"), True),
        ((1, "--- FAIL: TestOld (0.01s)"), (1, "--- FAIL: TestOld (0.02s)\n--- FAIL: TestNew (0.00s)"), False),
        ((101, "test old ... FAILED"), (101, "test new ... FAILED"), False),
        ((1, "No tests found"), (1, "  ● sums › adds"), False),  # noqa: RUF001
        ((1, "old.py:3:1: F401"), (1, "old.py:9:1: F401"), True),
        ((1, "old.py:3:1: F401"), (1, "old.py:3:1: F401\nnew.py:1:1: F401"), False),
        ((0, ""), (1, ""), False),
    ],
)
def test_a_base_explains_only_the_failures_that_it_has_too(base, head, explained):
    assert explained_by([Outcome("test", "", *head, 0)], [Outcome("test", "", *base, 0)]) is explained
