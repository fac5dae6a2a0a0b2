import os
import shlex
import shutil
import tarfile
from datetime import timedelta

from roboco.events.v1.project_events_pb2 import CommitsRecorded
from roboco.project.v1 import project_pb2 as pb
from roboco.project.v1.project_pb2 import Project
from roboco_project.git.checks import run_checks
from roboco_project.git.desk import Desk
from tests.support.company import eventually, refused
from tests.support.team import PAPERWORK, commit, git, repository


async def opened(repository):
    desk = Desk(repository, "TASK-1", "dev")
    await desk.open_to_build("main", await repository.mirror.tip("main"), None, None)
    assert await desk.furnish(".tasks", {}) == []
    return desk


async def test_developer_qa_and_checks_all_get_the_ignored_file_and_the_install_and_none_is_committed(team):
    (team.repo / ".env").write_text("PORT=1\n")
    commands = {"setup_command": "mkdir -p deps; cp .env deps/lib", "test_command": "grep -q PORT deps/lib"}
    await team.ceo.UpdateProject(
        project=Project(slug="sample", copy_files=["./.env"], **commands), wait_seconds=60
    )
    task_id = await team.task_in("in_progress")
    mine = await team.workspace(task_id, team.dev)
    await git(mine, "add", "--force", ".env")
    await git(mine, "commit", "-m", "By mistake")
    await git(mine, "rm", "--cached", ".env")
    await git(mine, "commit", "-m", "Hide it")

    with refused("PRIVATE_FILE_COMMITTED") as refusal:
        await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)
    await git(mine, "reset", "origin/main")
    (mine / "greet.py").write_text("")
    await git(mine, "add", "--all")
    await git(mine, "commit", "-m", "Greet")
    await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)
    task = await team.until(task_id, "awaiting_qa")

    assert refusal.value.missing == [".env"]
    assert task.work.files == ["greet.py"]
    for checkout in (mine, await team.workspace(task_id, team.qa)):
        assert (checkout / "deps/lib").read_text() == "PORT=1\n"
        assert "Add a greeting" in (checkout / ".tasks/active/TASK-1/README.md").read_text()


async def test_a_cancelled_tasks_work_can_all_be_recovered_with_the_remote_down(team):
    task_id = await team.task_in("in_progress")
    mine = await team.workspace(task_id, team.dev)
    await git(mine, "switch", "--detach")
    left_behind = await commit(mine, {"abandoned.py": ""})
    await git(mine, "switch", "--detach", "origin/main")
    detached = await commit(mine, {"detached.py": ""})
    (mine / "app.py").write_text("stashed\n")
    await git(mine, "stash")
    stash = await git(mine, "rev-parse", "stash")
    (mine / "app.py").write_text("staged\n")
    await git(mine, "add", "app.py")
    (mine / "app.py").write_text("dirty\n")
    (mine / "new file.py").write_text("untracked\n")
    (mine / ".git/index.lock").touch()
    away = team.repo.rename(team.folder / "away")

    await team.ceo.CancelTask(task_id=task_id, reason="Not needed.")
    await eventually(lambda: team.company.sql("SELECT 1 FROM project.saves"))
    team.company.clock.advance(timedelta(minutes=11))
    await eventually(lambda: not mine.parent.exists())

    [saved] = (await team.ceo.ListSavedWork(task_id=task_id)).saved_work
    with refused("REMOTE_UNREACHABLE") as refusal:
        await team.ceo.RecoverWork(task_id=task_id)
    assert saved.fetch_command in refusal.value.missing[0]
    await git(away, *shlex.split(saved.fetch_command)[1:])
    assert await git(away, "show", f"{saved.sha}:app.py", f"{saved.sha}:new file.py") == "dirty\nuntracked"
    assert await git(away, "show", f"{saved.sha}^2:app.py") == "staged"
    assert {left_behind, detached, stash} <= set((await git(away, "rev-list", saved.sha)).split())
    [session] = (await team.ceo.ListWorkSessions(task_id=task_id)).work_sessions
    assert session.status == pb.WORK_SESSION_STATUS_ABANDONED


async def test_saved_work_is_recovered_onto_a_branch_of_its_own(team):
    task_id = await team.task_in("in_progress")
    head = await commit(await team.workspace(task_id, team.dev), {"a.py": 'api_key = "abcd1234efgh"\n'}, "Begin")

    saves = [await team.company.system.SaveCheckout(task_id=task_id, agent="be-dev-1") for _ in range(2)]
    recovered = await team.ceo.RecoverWork(task_id=task_id)

    assert [(save.head_sha, save.new_commits) for save in saves] == [(head, True), (head, False)]
    assert await team.ceo.RecoverWork(task_id=task_id) == recovered
    assert await git(team.repo, "rev-parse", recovered.branch) == head
    assert await git(team.repo, "status", "--short", "--branch") == "## main"
    [(_, recorded)] = await team.company.events(CommitsRecorded)
    assert ([it.subject for it in recorded.commits], recorded.secret_found) == (["Begin"], True)


async def test_a_new_author_and_a_lost_checkout_both_go_on_from_the_saved_work(team):
    task_id = await team.task_in("in_progress")
    first = await team.workspace(task_id, team.dev)
    head = await commit(first, {"begun.py": ""})
    (first / "half.py").write_text("half\n")

    await team.pm.AssignTask(task_id=task_id, agent="be-dev-2", reason="Stuck.")
    second = await team.workspace(task_id, team.dev2)
    (second / "half.py").write_text((second / "half.py").read_text() + "more\n")
    assert (await team.ceo.SaveAllWork()).checkouts == 2
    shutil.rmtree(second.parent)
    rebuilt = await team.workspace(task_id, team.dev2)

    assert await git(rebuilt, "rev-parse", "HEAD") == head
    assert await git(rebuilt, "status", "--short", "--branch") == "## roboco/task-1\n?? half.py"
    assert (rebuilt / "half.py").read_text() == "half\nmore\n"
    sessions = (await team.ceo.ListWorkSessions(project="Sample")).work_sessions
    assert [(it.agent, it.status) for it in sessions] == [
        ("be-dev-2", pb.WORK_SESSION_STATUS_ACTIVE),
        ("be-dev-1", pb.WORK_SESSION_STATUS_ABANDONED),
    ]


async def test_docs_reach_the_author_after_a_rejection_and_survive_the_rework(team):
    task_id = await team.task_in("awaiting_documentation")
    await commit(await team.workspace(task_id, team.doc), {"guide.md": "How to greet.\n"})
    await team.walk(task_id, "awaiting_ceo_approval")

    await team.ceo.RejectTask(task_id=task_id, reason="Once more.")
    assert (await team.workspace(task_id, team.dev) / "guide.md").exists()
    await team.walk(task_id, "completed")

    assert (team.repo / "guide.md").read_text() == "How to greet.\n"


async def test_docs_that_were_never_submitted_are_carried_onto_the_next_head(mirrored):
    repository = await mirrored()
    desk = Desk(repository, "TASK-1", "doc")
    await desk.open_at("document", await repository.sync())
    await commit(desk.checkout.path, {"guide.md": ""}, "Write the guide")
    await commit(repository.remote.folder, {"more.py": ""}, "Rework")

    await desk.save()
    assert await desk.open_at("document", await repository.sync()) == []

    assert await git(desk.checkout.path, "log", "--format=%s") == "Write the guide\nRework\nStart"


async def test_work_on_a_rewritten_target_cannot_bring_back_what_was_taken_out(team):
    for name in ("first.txt", "leak.txt"):
        await commit(team.repo, {name: "oops"})
    task_id = await team.task_in("awaiting_documentation")
    for _ in range(2):
        await git(team.repo, "reset", "--hard", "HEAD^")
        await team.workspace(task_id, team.dev)

    assert (await team.walk(task_id, "awaiting_ceo_approval")).work.files == ["task-1.py"]
    await team.ceo.ApproveTask(task_id=task_id)
    task = await team.until(task_id, "needs_revision")
    mine = await team.workspace(task_id, team.dev)
    await git(mine, *task.feedback.issues[0].split("&& git ")[1].split("`")[0].split())
    await team.walk(task_id, "completed")

    assert await git(team.repo, "log", "--format=%H", "--", "*.txt") == ""


async def test_a_parent_is_moved_onto_a_rewritten_target(team):
    await commit(team.repo, {"leak.txt": "oops", "kept.py": ""})
    parent = await team.file("The whole", assigned_to="be-pm")
    await team.walk(await team.file("A part", by=team.pm, parent_id=parent), "completed")
    await team.walk(parent, "awaiting_ceo_approval")
    await git(team.repo, "rm", "leak.txt")
    await git(team.repo, "commit", "--amend", "--no-edit")

    await team.ceo.ApproveTask(task_id=parent)
    assert "roboco_task_submit_up" in (await team.until(parent, "needs_revision")).feedback.issues[0]
    await team.pm.StartTask(task_id=parent)
    await team.pm.SubmitUp(task_id=parent)
    await team.walk(parent, "completed")

    assert await git(team.repo, "ls-files") == "README.md\napp.py\nkept.py\ntask-2.py"
    assert await git(team.repo, "log", "--full-history", "--format=%H", "--", "leak.txt") == ""


async def test_a_checkouts_hooks_filters_and_links_stay_inside_the_sandbox(mirrored, tmp_path):
    desk = await opened(await mirrored())
    mine, outside = desk.checkout.path, tmp_path / "outside"
    outside.mkdir()
    script = f"touch ran; touch {outside}/escaped {shlex.quote(str(desk.repository.mirror.path))}/escaped; cat"
    for setting in ("filter.own.clean", "core.fsmonitor", "uploadpack.packObjectsHook"):
        await git(mine, "config", setting, script)
    (mine / ".gitattributes").write_text("* filter=own\n")
    (mine / ".tasks").symlink_to(outside)

    await desk.read()
    save = await desk.save()
    remarks = await desk.furnish(".tasks", {"README.md": "The task."})

    assert save.dirty and (mine / "ran").exists()
    assert "could not be written" in remarks[0]
    assert list(outside.iterdir()) == []
    assert not (desk.repository.mirror.path / "escaped").exists()


async def test_an_agent_can_neither_push_nor_move_a_branch_of_the_mirror(mirrored):
    repository = await mirrored()
    desk, tip = await opened(repository), await repository.mirror.tip("main")
    await commit(desk.checkout.path, {"mine.py": ""})

    for place in ("origin", repository.mirror.path, repository.remote.folder):
        command = shlex.join(["git", "push", str(place), "HEAD:main"])
        assert not (await desk.checkout.execute(command, seconds=60, max_output=9999, keep=999)).ok

    assert await repository.sync() == await repository.mirror.tip("main") == tip


async def test_files_are_saved_even_if_the_agent_destroyed_its_git_folder(mirrored):
    desk = await opened(await mirrored())
    (desk.checkout.path / "app.py").write_text("still here\n")
    shutil.rmtree(desk.checkout.path / ".git")

    save = await desk.save()

    assert await desk.repository.mirror.file(save.commit, "app.py") == "still here\n"


async def test_work_inside_nested_repositories_is_saved_and_can_be_fetched(mirrored, tmp_path):
    desk = await opened(await mirrored())
    mine, mirror, upstream = (
        desk.checkout.path,
        desk.repository.mirror.path,
        await repository(tmp_path / "upstream"),
    )
    await commit(upstream, {"second.py": ""})
    for name in ("a lib", "only read"):
        await git(mine, "clone", "--depth=1", upstream.as_uri(), name)
    await git(mine, "init", "new")
    unpublished = await commit(mine / "a lib", {"committed.py": ""})
    for name in ("a lib", "new"):
        (mine / name / "loose.py").write_text(name)

    save = await desk.save()

    assert save.whole and (await desk.save()).ref == save.ref
    holders = await git(mirror, "log", "--format=%H %s", "--grep=^Nested repository", save.commit)
    holders = {line.partition(" at ")[2]: line.split()[0] for line in holders.splitlines()}
    assert set(holders) == {"a lib", "new"}
    for name in ("new", "a lib"):
        await git(mirror, "archive", "-o", tmp_path / "saved.tar", holders[name])
        with tarfile.open(tmp_path / "saved.tar") as archive:
            (tmp_path / "saved.bundle").write_bytes(archive.extractfile("saved.bundle").read())
        await git(upstream, "fetch", tmp_path / "saved.bundle", "refs/roboco/saved")
        assert await git(upstream, "show", "FETCH_HEAD:loose.py") == name
    assert await git(upstream, "rev-parse", "FETCH_HEAD^") == unpublished


async def test_a_checkout_that_cannot_be_saved_whole_says_so(mirrored):
    desk = await opened(await mirrored())
    assert (await desk.save()).whole

    broken = await repository(desk.checkout.path / "vendored")
    shutil.rmtree(broken / ".git/objects")
    (broken / ".git/objects").mkdir()
    save = await desk.save()

    assert await desk.repository.mirror.file(save.commit, "app.py")
    assert not save.whole


async def test_work_whose_contents_would_not_land_is_refused(team):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    await commit(team.repo, {"art/.gitattributes": "*.png filter=lfs -text\n", "art/old.png": pointer})
    task_id = await team.task_in("in_progress")
    mine = await team.workspace(task_id, team.dev)
    await commit(mine, {"art/old.png": None, "art/moved.png": pointer, "art/new.png": "pixels", "plain.png": ""})
    await repository(mine / "web")
    await git(mine, "add", "web")
    await git(mine, "commit", "-m", "Scaffold")

    with refused("NESTED_REPOSITORY") as nested:
        await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)
    await git(mine, "rm", "--cached", "web")
    shutil.rmtree(mine / "web/.git")
    await commit(mine, {"web/app.py": ""})
    with refused("LFS_FILE_CHANGED") as lfs:
        await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)
    await commit(mine, {"art/new.png": None})
    await team.dev.SubmitQa(task_id=task_id, **PAPERWORK)

    assert (nested.value.missing, lfs.value.missing) == (["web"], ["art/new.png"])


async def test_a_machines_git_lfs_does_not_swallow_what_an_agent_commits(mirrored):
    desk = await opened(await mirrored({".gitattributes": "*.png filter=lfs\n"}))
    lfs = '[filter "lfs"]\nprocess = false\nclean = false\nrequired = true\n'
    (desk.checkout.home / ".gitconfig").write_text(lfs)

    added = await desk.checkout.execute(
        "echo pixels >a.png; git add a.png; git show :a.png", seconds=60, max_output=9999, keep=999
    )

    assert added.stdout == "pixels\n"


async def test_a_file_that_was_committed_with_the_wrong_line_ends_is_no_uncommitted_change(mirrored):
    repository = await mirrored(dict.fromkeys(("a b.bat", "edited.bat", "run.bat"), "echo\r\n"))
    await commit(repository.remote.folder, {".gitattributes": "*.bat text eol=crlf\n"})
    await repository.sync()
    desk = await opened(repository)
    os.utime(desk.checkout.path / "a b.bat", (0, 0))
    (desk.checkout.path / "edited.bat").write_text("more\r\n")
    (desk.checkout.path / "run.bat").chmod(0o755)
    (desk.checkout.path / "new file").touch()

    _, changed, untracked = await desk.read()

    assert "a b.bat" in await git(desk.checkout.path, "status", "--short")
    assert (changed, untracked) == (["edited.bat", "run.bat"], ["new file"])


async def test_submodules_come_from_mirrors_and_a_task_cannot_name_a_private_one(mirrored, tmp_path):
    project = await mirrored(checks=(("test", "cat lib/inner/deep.txt"),))
    source, add = project.remote.folder, ("-c", "protocol.file.allow=always", "submodule", "add")
    lib = await repository(tmp_path / "lib")
    for name in ("inner", "private"):
        await repository(tmp_path / name, {"deep.txt": name})
    for holder, name in ((lib, "inner"), (source, "lib")):
        await git(holder, *add, f"../{name}", name)
        await git(holder, "commit", "-m", f"Add {name}")
    await project.sync()
    await git(source, "switch", "-c", "task")
    await git(source, *add, tmp_path / "private", "private")
    await git(source, "commit", "-m", "Reach further")

    [landed] = await run_checks(project, await project.sync())
    published_since = await commit(lib, {"newer.py": ""})
    desk = await opened(project)
    [reaching] = await run_checks(project, await project.remote.fetch(project.mirror, "task"))

    assert (desk.checkout.path / "lib/inner/deep.txt").read_text() == landed.output == "inner"
    assert await git(desk.checkout.path / "lib", "rev-parse", "origin/main") == published_since
    assert (await desk.save()).whole
    assert (reaching.name, reaching.passed) == ("setup", False)


async def test_a_spare_clone_becomes_a_checkout_of_a_later_commit(mirrored):
    repository = await mirrored({"old.py": ""})
    await repository.restock()
    tip = await commit(repository.remote.folder, {"old.py": None, "new.py": ""})
    await git(repository.remote.folder, "tag", "v1")
    await repository.sync()

    desk = await opened(repository)

    assert not (repository.folder / "spare").exists()
    assert sorted(path.name for path in desk.checkout.path.iterdir()) == [".git", "new.py"]
    assert (await git(desk.checkout.path, "rev-parse", "HEAD", "origin/main", "v1")).split() == [tip] * 3


async def test_a_lock_that_a_crash_left_in_the_mirror_stops_nothing(mirrored):
    repository = await mirrored()
    lock = repository.mirror.path / "refs/heads/main.lock"
    lock.touch()
    os.utime(lock, (0, 0))
    tip = await commit(repository.remote.folder, {"new.py": ""})

    assert await repository.sync() == tip


async def test_without_a_sandbox_a_task_still_lands(start_team):
    team = await start_team(sandbox="none")

    await team.task_in("completed", files={"greet.py": ""})

    assert (team.repo / "greet.py").exists()
