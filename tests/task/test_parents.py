from roboco.task.v1 import task_pb2 as pb
from tests.support.company import refused
from tests.support.team import git


async def test_an_initiative_is_split_built_in_order_and_comes_back_as_one_approval(team):
    root = (await team.ceo.CreateInitiative(text="Greet our guests", planner="product-owner")).task.id
    owner = await team.agent("product-owner")
    with refused("NO_CRITERIA"):
        await owner.ActivateTask(task_id=root)
    await owner.ActivateTask(task_id=root, acceptance_criteria=["Guests are greeted."])
    await team.main_pm.ClaimTask(task_id=root)
    api = await team.file("API", team.main_pm, parent_id=root, team="backend")
    page = await team.file("Page", team.main_pm, parent_id=root, team="frontend", depends_on=[api])
    assert await team.file(" api ", team.main_pm, parent_id=root, team="backend") == api
    await team.walk(root, "in_progress")
    with refused("DEPENDENCY_OPEN"):
        await (await team.agent("fe-dev-1")).ClaimTask(task_id=page)

    await team.walk(api, "completed", {"api.py": "api\n"})
    task = await team.walk(page, "claimed")
    assert task.original_request == "Greet our guests"
    assert (await team.workspace(page, await team.agent("fe-dev-1")) / "api.py").exists()
    await team.walk(page, "completed", {"page.html": "page\n"})
    assert (await team.until(root, "awaiting_pr_review")).turn.actor == "be-qa"
    assert not (team.repo / "api.py").exists()
    await team.walk(root, "completed")

    assert {"api.py", "page.html"} <= set((await git(team.repo, "ls-tree", "--name-only", "main")).split())
    assert ["approve" in await team.actions(task_id) for task_id in (api, page, root)] == [False, False, True]


async def test_a_small_initiative_stays_one_task(team):
    root = (await team.ceo.CreateInitiative(text="Fix the typo")).task.id

    task = (await team.main_pm.ActivateTask(task_id=root, acceptance_criteria=["No typo."], team="backend")).task

    assert (task.is_parent, task.owner, task.turn.actor) == (False, "be-pm", "developers:backend")


async def test_a_rejected_parent_is_submitted_again_only_after_another_child(team):
    root = await team.file(assigned_to="be-pm")
    await team.task_in("completed", "First", parent_id=root)
    await team.walk(root, "needs_revision")

    task = (await team.pm.StartTask(task_id=root)).task
    assert (task.turn.actor, task.turn.action) == ("be-pm", "submit_up")

    await team.task_in("completed", "Second", parent_id=root)
    assert len((await team.until(root, "awaiting_pr_review")).work.files) == 2


async def test_a_parent_with_no_completed_child_goes_to_its_pm(team):
    root = await team.file(assigned_to="be-pm")
    child = await team.file(parent_id=root)
    await team.walk(root, "in_progress")

    await team.pm.CancelTask(task_id=child, reason="No.")

    await team.until(root, lambda task: task.turn.actor == "be-pm")
    with refused("NOTHING_BUILT"):
        await team.pm.SubmitUp(task_id=root)


async def test_a_dependency_under_another_parent_is_merged_into_the_base_first(team):
    root = await team.file(assigned_to="main-pm")
    backend = await team.file("Backend", parent_id=root, assigned_to="be-pm")
    frontend = await team.file("Frontend", parent_id=root, assigned_to="fe-pm")
    api = await team.file("API", parent_id=backend)
    page = await team.file("Page", parent_id=frontend, team="frontend", depends_on=[api])
    outsider = await team.file("Outsider", depends_on=[api])

    frontend_dev = await team.agent("fe-dev-1")
    await team.walk(api, "awaiting_pm_review", {"api.py": "api\n"})
    await team.pm.CompleteTask(task_id=api)
    await team.ceo.WaitForTask(task_id=api, wait_seconds=60)
    # At once, and so before the merge into its base.
    await frontend_dev.ClaimTask(task_id=page)

    assert (await team.workspace(page, frontend_dev) / "api.py").exists()
    assert (await team.get(outsider)).turn.description == f"It waits for {root} to land."


async def test_a_dependency_that_conflicts_with_the_base_goes_to_the_pm(team):
    root = await team.file(assigned_to="be-pm")
    await team.task_in("completed", "Ours", {"app.py": "ours\n"}, parent_id=root)
    theirs = await team.file("Theirs")
    waiting = await team.file("Waiting", parent_id=root, depends_on=[theirs])

    await team.walk(theirs, "completed", {"app.py": "theirs\n"})

    task = await team.until(waiting, "blocked")
    assert task.turn.actor == "be-pm" and "app.py" in task.blocker.reason


async def test_cycles_are_refused_counting_parents_and_children(team):
    root = await team.file(assigned_to="be-pm")
    child = await team.file("Child", parent_id=root)
    after = await team.file(depends_on=[root])

    with refused("DEPENDENCY_CYCLE"):
        await team.file("Another", parent_id=root, depends_on=[after])
    for task_id, dependency in ((root, root), (root, child), (child, root), (child, after), (root, after)):
        with refused("DEPENDENCY_CYCLE"):
            await team.ceo.UpdateTask(task_id=task_id, add_dependencies=[dependency])


async def test_a_cancelled_dependency_sends_the_dependent_to_its_pm(team):
    first = await team.file()
    second = await team.file(depends_on=[first])
    parked = await team.file(depends_on=[first])
    await team.company.system.BlockTask(task_id=parked, reason="x", what_needed="y", blocking_task_id=second)
    with refused("NOT_A_DEPENDENCY"):
        await team.pm.UpdateTask(task_id=second, remove_dependencies=[parked])

    await team.ceo.CancelTask(task_id=first, reason="No.")

    await team.until(parked, lambda task: task.turn.actor == "be-pm")
    assert (await team.until(second, "blocked")).turn.actor == "be-pm"
    assert (await team.pm.UnblockTask(task_id=second)).task.turn.action == "claim"


async def test_cancelling_a_parent_cancels_its_open_children(team):
    root = await team.file(assigned_to="main-pm")
    middle = await team.file("Middle", parent_id=root, assigned_to="be-pm")
    leaf = await team.task_in("in_progress", parent_id=middle)

    with refused("NOT_YOUR_TASK"):
        await (await team.agent("fe-pm")).CancelTask(task_id=root, reason="No.")
    await team.main_pm.CancelTask(task_id=root, reason="No.")

    assert [await team.status(task_id) for task_id in (root, middle, leaf)] == ["cancelled"] * 3


async def test_an_epic_across_projects_has_no_branch(team):
    other = await team.add_project("other", assigned_cell="frontend")
    epic = (await team.ceo.CreateInitiative(text="Rename it everywhere")).task.id
    await team.main_pm.ActivateTask(task_id=epic, acceptance_criteria=["Renamed."])
    with refused("PROJECT_REQUIRED"):
        await team.file("Where?", parent_id=epic)
    library = await team.file("Library", parent_id=epic, project="sample")
    user = await team.file("User", parent_id=epic, project="other", depends_on=[library])

    for task_id in (library, user, epic):
        task = await team.walk(task_id, "completed")

    assert (task.branch_name, task.landing.outcome) == ("", 0)
    assert (other / f"{user.lower()}.py").exists()


async def test_depth_and_breadth_are_limited(start_team):
    team = await start_team(max_task_depth=1, max_children=1)
    root = await team.file(assigned_to="be-pm")
    with refused("TOO_DEEP"):
        await team.file(parent_id=root, assigned_to="be-pm")
    child = await team.file(parent_id=root)

    with refused("TOO_DEEP"):
        await team.ceo.AssignTask(task_id=child, agent="be-pm")
    with refused("TOO_MANY_CHILDREN"):
        await team.file("Second", parent_id=root)
    with refused("TOO_DEEP"):
        await team.file(parent_id=child)


async def test_a_developers_task_takes_no_children(team):
    task_id = await team.task_in("claimed")

    with refused("WRONG_KIND"):
        await team.file(parent_id=task_id)

    assert (await team.get(task_id)).status == pb.TASK_STATUS_CLAIMED
