from roboco.project.v1.project_pb2 import Project
from roboco_project.git.scrutiny import concerns_of
from tests.support.company import refused
from tests.support.team import commit, git


async def test_a_receipt_holds_the_evidence_and_verifies_until_git_disagrees(start_team):
    team = await start_team(project={"test_command": "date +%s%N"})
    task = await team.get(await team.task_in("completed", "Greet @everyone ![x](y)", {"greet.py": "hello\n"}))

    receipt = (await team.ceo.GetReceipt(task_id=task.id)).receipt
    verified = await team.ceo.VerifyTask(task_id=task.id, wait_seconds=60)
    await git(team.repo, "reset", "--hard", "HEAD^")
    await team.ceo.UpdateProject(project=Project(slug="sample", test_command="false"))
    later = await team.ceo.VerifyTask(task_id=task.id, wait_seconds=60)

    assert [(it.text, it.evidence) for it in receipt.criteria] == [("It greets.", "I ran it.")]
    assert [(it.approver, it.sha) for it in receipt.approvals] == [
        (approver, task.work.head_sha) for approver in ("be-qa", "be-pm", "ceo")
    ]
    assert receipt.checks.tree == await git(team.repo, "rev-parse", f"{receipt.merge_sha}^{{tree}}")
    assert receipt.markdown.startswith("## TASK-1: Greet @\u2060everyone \\!\\[x\\](y)\n")
    assert receipt.markdown.endswith("Cost: $0.00 at list price.\n")
    assert (verified.verified, verified.problems) == (True, [])
    assert verified.checks.checks[0].output != receipt.checks.checks[0].output
    assert not later.verified
    assert [problem.split(" " + receipt.merge_sha[:12])[0] for problem in later.problems] == [
        "main no longer holds",
        "The checks now fail on",
    ]
    assert (await team.qa.GetDiff(task_id=task.id)).patch.endswith("+hello\n")


async def test_a_receipt_says_that_the_project_has_no_test_command(start_team):
    team = await start_team(project={"test_command": ""})
    task_id = await team.task_in("awaiting_qa")

    with refused("NOT_LANDED"):
        await team.ceo.VerifyTask(task_id=task_id)
    await team.walk(task_id, "completed")

    assert "no test command" in (await team.ceo.GetReceipt(task_id=task_id)).receipt.markdown


async def test_a_child_is_verified_and_reverted_where_its_parent_took_it(team):
    parent = await team.file("Both", assigned_to="be-pm")
    children = [await team.file(f"Part {number}", by=team.pm, parent_id=parent) for number in (1, 2)]
    for child in children:
        await team.walk(child, "completed")
    assert not list(team.repo.glob("task-*"))
    await team.walk(parent, "awaiting_ceo_approval")
    with refused("PARENT_IN_REVIEW"):
        await team.ceo.RevertTask(task_id=children[0], wait_seconds=60)
    await team.walk(parent, "completed")

    for task_id in (parent, children[0]):
        assert (await team.ceo.VerifyTask(task_id=task_id, wait_seconds=60)).problems == []
    await team.ceo.RevertTask(task_id=children[0], wait_seconds=60)

    assert [path.name for path in team.repo.glob("task-*")] == ["task-3.py"]


async def test_a_weakened_test_needs_the_ceo_even_under_auto_merge(start_team):
    team = await start_team(project={"auto_merge": True})
    await team.task_in("completed", "Honest", {"tests/test_app.py": "def test_name(): ...\n"})

    task = await team.get(await team.task_in("awaiting_ceo_approval", "Not so", {"tests/test_app.py": "\n"}))

    assert task.work.concerns == ["tests/test_app.py: a test was deleted or renamed: test_name"]


async def test_only_changes_that_make_the_checks_easier_are_concerns(mirrored):
    tests = "def test_a(): ...\ndef test_b(): ...\n"
    files = {
        "tests/test_app.py": tests,
        "web/app.test.js": "it('adds', f)\n",
        "src/lib.rs": "#[test]\nfn a() {}\n",
        "pyproject.toml": "[project]\ndependencies = []\n",
        "package.json": '{"scripts": {"test": "jest"}}',
        "ci/check.sh": "pytest\n",
        "app.py": "",
    }
    repository = await mirrored(
        files, checks=(("lint", "ruff check app.py"), ("test", "make && sh ./ci/check.sh"))
    )
    base, source = await repository.sync(), repository.remote.folder
    config = "the configuration of the checks was changed"

    for change, expected in (
        ({"tests/test_app.py": tests + "def test_c(): ...\n", "app.py": "skip = '@skip'\n"}, []),
        ({"tests/test_app.py": None, "tests/unit/test_app.py": tests}, []),
        ({"pyproject.toml": "[project]\ndependencies = ['rich']\n"}, []),
        ({"package.json": '{"scripts": {"test": "jest"}, "version": "2"}'}, []),
        ({"tests/test_app.py": "@pytest.mark.skip\n" + tests}, ["tests may be skipped by: @pytest.mark.skip"]),
        ({"web/app.test.js": "it.skip('adds', f)\n"}, ["tests may be skipped by: it.skip('adds', f)"]),
        ({"web/app.test.js": None}, ["a test was deleted or renamed: adds", "a test file was deleted"]),
        ({"src/lib.rs": "fn a() {}\n"}, ["a test was deleted or renamed: #[test"]),
        ({"conftest.py": "collect_ignore = ['tests']\n"}, ["tests may be skipped by: collect_ignore = ['tests']"]),
        ({"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-k none'\n"}, [config]),
        ({"package.json": '{"scripts": {"test": "true"}}'}, [config]),
        ({"ci/check.sh": "true\n"}, [config]),
        ({"Makefile": "all:\n"}, [config]),
        ({".github/workflows/ci.yml": ""}, [config]),
    ):
        await git(source, "checkout", "-B", "task", base)
        await commit(source, change)
        head = await repository.remote.fetch(repository.mirror, "task")
        found = await concerns_of(repository, base, head, await repository.mirror.changes(base, head))
        assert found == [f"{next(iter(change))}: {concern}" for concern in expected]
