import json
import re
import signal

from tests.support.team import TEST_COMMAND, commit, git, repository

HOSTILE = "[red]x[/bold] \x1b]0;owned\x07\x1b[2J\x9b1A\rgone \u202etxt"


async def test_a_task_goes_from_a_relative_path_to_a_verified_merge_and_back(team, roboco, tmp_path):
    shop = await repository(tmp_path / "My Shop")
    added = await roboco.fed(
        "", "project", "add", "./My Shop/", "--test-command", TEST_COMMAND, "--json", cwd=tmp_path
    )
    assert (json.loads(added.out)["git_url"], json.loads(added.out)["trial"]["report"]["outcome"]) == (
        str(shop),
        "passed",
    )

    task = await roboco.json(
        *("task", "create", "Add a greeting", "--project", "my-shop", "--criterion", "It greets", "It is polite"),
        *("--priority", " P1", "--type", "Code", "--assign", "@BE-DEV-1", "--deadline", "3 days"),
    )
    wanted = {
        "id": "TASK-1",
        "title": "Add a greeting",
        "status": "pending",
        "assigned_to": "be-dev-1",
        "priority": "p1",
    }
    assert task.items() >= wanted.items()
    assert [criterion["text"] for criterion in task["acceptance_criteria"]] == ["It greets", "It is polite"]
    assert "--no-agents" in await roboco.run("task", "why", "1")

    await team.walk("TASK-1", "awaiting_ceo_approval", {"greeting.py": "HELLO = 1\n"})
    assert "roboco task approve TASK-1 --sha " in await roboco.run("task", "why", task["uuid"])
    assert "you approved 0000000" in await roboco.refusal("task", "approve", "1", "--sha", "0000000")
    assert "roboco task approve TASK-1" in await roboco.run("inbox")
    assert "+HELLO = 1\n" in await roboco.run("task", "diff", "task-001")

    approved = await roboco.run("task", "approve", "TASK-1")
    assert approved == f"TASK-1 is completed. It is in main as {(await git(shop, 'rev-parse', 'main'))[:12]}.\n"
    assert "Evidence: I ran it." in await roboco.run("task", "show", "1")
    assert "I ran it." in await roboco.run("task", "receipt", "1")
    assert (await roboco.json("task", "verify", "1"))["verified"] is True

    await roboco.run("task", "revert", "1")
    assert not (shop / "greeting.py").exists()
    assert "reverted" in await roboco.refusal("task", "verify", "1")


async def test_an_approval_that_does_not_land_fails_and_says_why(team, roboco):
    task_id = await team.task_in("awaiting_ceo_approval", files={"app.py": "NAME = 'theirs'\n"})
    (team.repo / "app.py").write_text("NAME = 'mine'\n")
    assert "Commit or stash" in await roboco.refusal("task", "approve", task_id)

    await commit(team.repo, {"app.py": "NAME = 'mine'\n"})
    await team.until(task_id, "needs_revision")
    await git(await team.workspace(task_id, team.dev), "pull", "-q", "--no-rebase", "-Xours", "origin", "main")
    await team.walk(task_id, "awaiting_ceo_approval")
    await commit(team.repo, {"app.py": "NAME = 'mine again'\n"})

    assert "did not land. The work conflicts with main in: app.py" in await roboco.refusal(
        "task", "approve", task_id
    )


async def test_the_ceo_can_make_each_decision_and_recover_cancelled_work(team, roboco):
    task = await roboco.json("task", "create", "--force is broken", "-p", "sample", "-c", "It works", "--backlog")
    assert (task["title"], task["status"]) == ("--force is broken", "backlog")
    assert (await roboco.json("task", "edit", "1", "--priority", "0", "--major"))["major"] is True
    assert (await roboco.json("task", "activate", "1"))["status"] == "pending"
    assert (await roboco.json("task", "assign", "1", "be-dev-2"))["assigned_to"] == "be-dev-2"

    await team.walk("TASK-1", "awaiting_ceo_approval")
    rejected = await roboco.fed("\ufeffToo loud.\r\n", "task", "reject", "1", "--reason", "-", "--json")
    assert json.loads(rejected.out)["feedback"]["issues"] == ["Too loud."]
    await team.dev2.BlockTask(task_id="TASK-1", reason="Which tone?", what_needed="A word.")
    assert "Which tone?" in await roboco.run("task", "why", "1")
    assert (await roboco.json("task", "unblock", "1", "--answer", "Calm."))["status"] == "needs_revision"
    await team.company.system.QuarantineTask(task_id="TASK-1", reason="It keeps failing.")
    assert (await roboco.json("task", "release", "1"))["status"] == "needs_revision"

    (await team.workspace("TASK-1", team.dev2) / "draft.txt").write_text("Half done")
    await team.ceo.SaveAllWork()
    assert await roboco.run("task", "cancel", "1", "--reason", "Not needed") == "TASK-1 is cancelled: Not needed\n"
    assert re.search(r"TASK-1 +be-dev-2 .* yes", await roboco.run("task", "saved"))
    branch = (await roboco.json("task", "recover", "1"))["branch"]
    assert await git(team.repo, "show", f"{branch}:draft.txt") == "Half done"
    assert "Not needed" in await roboco.run("task", "history", "1")
    assert (await roboco.json("initiative", "Sell abroad", "--project", "sample"))["status"] == "backlog"


async def test_a_project_is_edited_field_by_field(team, roboco):
    edited = await roboco.json("project", "edit", "sample", "--auto-merge", "--allow", "be-dev-1, be-dev-2")
    assert (edited["auto_merge"], edited["test_command"], edited["allowed_agents"]) == (
        True,
        TEST_COMMAND,
        ["be-dev-1", "be-dev-2"],
    )

    assert "Output of lint\n    oops" in await roboco.run(
        "project", "edit", "sample", "--lint-command", "echo oops; false"
    )
    edited = await roboco.json("project", "edit", "sample", "--no-auto-merge", "--lint-command", "", "--inactive")
    assert (edited["auto_merge"], edited["lint_command"]) == (False, "")
    assert await roboco.json("project", "list") == []
    assert "sample (inactive)" in await roboco.run("project", "--all")


async def test_json_holds_every_page_and_a_table_says_that_it_does_not(team, roboco):
    for number in range(205):
        await team.file(f"Task {number}")

    assert [task["id"] for task in await roboco.json("task", "list")] == [f"TASK-{n}" for n in range(205, 0, -1)]
    assert len(await roboco.json("task", "list", "--status", "Pending,awaiting-qa", "--limit", "3")) == 3
    lines = (await roboco.run("task")).splitlines()
    assert (len(lines), lines[-1]) == (52, "There are more. --limit 0 shows all.")


async def test_an_agents_text_cannot_steer_the_terminal(team, roboco):
    await team.file(f"A long title, which has to give way {HOSTILE}", description=HOSTILE, by=team.pm)
    await team.pm.SendMessage(channel="backend-cell", content=HOSTILE)

    for arguments in (
        ["task", "list"],
        ["task", "show", "1"],
        ["task", "show", "1", "--json"],
        ["channel", "read"],
        ["task", "show", HOSTILE],
    ):
        shown = re.sub(r"\x1b\[[0-9;]*m|\r\n", "", await roboco.on_screen(*arguments))
        assert "[red]" in shown, arguments
        assert not set(shown) & set("\x1b\x07\x9b\r\u202e"), arguments


async def test_a_narrow_terminal_loses_no_word(team, roboco):
    await team.file("Add a greeting to the front page")

    shown = re.sub(r"\x1b\[[0-9;]*m", "", await roboco.on_screen("task", "list", columns=60)).splitlines()

    assert shown[2].split() == ["TASK-1", "p2", "pending", "sample", "developers:backend"]
    assert shown[3] == "    Add a greeting to the front page"


async def test_a_watch_prints_each_change_until_it_is_interrupted(team, roboco):
    await team.file()

    async with roboco.started("task", "list", "--watch", "--json") as watch:
        assert json.loads(await watch.stdout.readline())[0]["status"] == "pending"
        await team.ceo.CancelTask(task_id="TASK-1", reason="Not needed.")
        assert json.loads(await watch.stdout.readline())[0]["status"] == "cancelled"
        watch.send_signal(signal.SIGINT)

        assert (await watch.stderr.read(), await watch.wait()) == (b"", 130)


async def test_bad_input_names_its_fix_and_changes_nothing(team, roboco, tmp_path):
    create = ("task", "create", "Greet", "--project", "sample")
    for arguments, fix in [
        (create, "--criterion"),
        ((*create, "--criterion", "It", "greets"), "in quotes"),
        ((*create, "-c", "It greets", "--type", "docs"), "documentation"),
        ((*create, "-c", "It greets", "--deadline", "soon"), "like 3d"),
        (("task", "create", "Caf\udce9", "-p", "sample", "-c", "It greets"), "UTF-8"),
        (("task", "create", "Greet", "--project", "sampel", "-c", "It greets"), "Did you mean sample?"),
        (("project", "add", tmp_path / "user"), "git init"),
        (("task", "approve", "7"), "TASK-7"),
    ]:
        assert fix in await roboco.refusal(*arguments)

    assert not (await team.ceo.ListTasks()).tasks


async def test_a_new_task_says_what_keeps_it_from_starting(team, roboco):
    await team.ceo.Pause()

    filed = await roboco.run("task", "create", "Greet", "--project", "sample", "--criterion", "It greets")

    assert re.search(r"TASK-1 is pending.*Not started, because.*roboco resume", filed, re.S)
