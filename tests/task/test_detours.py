from datetime import timedelta

from roboco.task.v1 import task_pb2 as pb
from tests.support.company import refused
from tests.support.team import commit

STUCK = {"reason": "No config.", "what_needed": "The port."}


async def offered(team):
    return {
        turns.agent: [task.id for task in turns.tasks] for turns in (await team.company.system.ListTurns()).agents
    }


async def test_a_blocker_climbs_to_the_ceo_and_ownership_stays(team):
    task_id = await team.task_in("in_progress")

    assert (await team.dev.BlockTask(task_id=task_id, **STUCK)).task.turn.actor == "be-pm"
    assert (await team.dev.EscalateTask(task_id=task_id, reason="Urgent.")).task.turn.actor == "main-pm"
    team.company.clock.advance(timedelta(hours=1))

    task = await team.until(task_id, lambda task: task.turn.actor == "ceo")
    assert task.assigned_to == "be-dev-1"
    with refused("ALREADY_ESCALATED"):
        await team.dev.EscalateTask(task_id=task_id, reason="More urgent.")


async def test_a_task_returns_to_where_it_was_blocked_or_to_paused_if_the_slot_is_taken(team):
    reviewed = await team.task_in("awaiting_qa")
    built = await team.task_in("in_progress")
    with refused("NOT_YOUR_TURN"):
        await team.dev.BlockTask(task_id=reviewed, **STUCK)
    await team.qa.BlockTask(task_id=reviewed, **STUCK)
    await team.dev.BlockTask(task_id=built, **STUCK)
    await team.task_in("claimed")

    for task_id in (reviewed, built):
        await team.pm.UnblockTask(task_id=task_id, resolution="Use 6379.")

    assert [await team.status(reviewed), await team.status(built)] == ["awaiting_qa", "paused"]


async def test_a_blocking_tasks_end_releases_the_task_or_hands_it_to_the_pm(team):
    freed, stranded = await team.file(), await team.file()
    completes, is_cancelled = await team.file(), await team.file()
    for task_id, blocking in ((freed, completes), (stranded, is_cancelled)):
        await team.walk(task_id, "in_progress")
        await team.dev.BlockTask(task_id=task_id, blocking_task_id=blocking, **STUCK)
    await team.walk(completes, "in_progress")
    with refused("DEPENDENCY_CYCLE"):
        await team.dev.BlockTask(task_id=completes, blocking_task_id=freed, **STUCK)

    await team.walk(completes, "completed")
    await team.ceo.CancelTask(task_id=is_cancelled, reason="No.")

    await team.until(freed, "in_progress")
    await team.until(stranded, lambda task: task.turn.actor == "be-pm")


async def test_with_a_paused_task_an_agent_claims_only_a_higher_priority(team):
    paused = await team.task_in("in_progress")
    await team.dev.PauseTask(task_id=paused, checkpoint="Half done.")
    same, higher = await team.file(), await team.file(priority="PRIORITY_P1")

    with refused("PAUSED_TASK_FIRST"):
        await team.dev.ClaimTask(task_id=same)
    assert await offered(team) == {"be-dev-1": [higher, paused], "be-dev-2": [higher, same]}
    await team.dev.ClaimTask(task_id=higher)
    with refused("SLOT_TAKEN"):
        await team.dev.ResumeTask(task_id=paused)
    await team.dev.UnclaimTask(task_id=higher)

    assert (await team.dev.ResumeTask(task_id=paused)).task.checkpoints[0].text == "Half done."


async def test_a_busy_developer_is_offered_only_a_p0_of_its_own(team):
    active = await team.task_in("in_progress")
    await team.file(priority="PRIORITY_P1", assigned_to="be-dev-1")
    assert await offered(team) == {"be-dev-1": [active]}

    urgent = await team.file(priority="PRIORITY_P0", assigned_to="be-dev-1")

    assert await offered(team) == {"be-dev-1": [urgent, active]}


async def test_an_old_task_of_low_priority_does_not_starve(team):
    old = await team.file(priority="PRIORITY_P3")
    soon_after = await team.file()
    team.company.clock.advance(timedelta(days=3))
    long_after = await team.file()

    assert [task.id for task in (await team.dev.ScanTasks()).available_tasks] == [soon_after, old, long_after]


async def test_only_allowed_developers_of_the_cell_claim(start_team):
    team = await start_team(project={"allowed_agents": ["be-dev-2"]})
    task_id = await team.file()

    for outsider in (team.dev, await team.agent("fe-dev-1")):
        with refused("WRONG_TEAM"):
            await outsider.ClaimTask(task_id=task_id)
    assert await offered(team) == {"be-dev-2": [task_id]}

    with refused("INVALID_ARGUMENT"):
        await team.ceo.UpdateProject(project={"slug": "sample", "allowed_agents": ["be-qa", "fe-dev-1"]})
    await team.ceo.UpdateProject(project={"slug": "sample", "allowed_agents": ["be-dev-1"]})
    await team.until(task_id, lambda task: task.allowed_agents == ["be-dev-1"])
    given_away = await team.file(team="frontend")
    assert await offered(team) == {"be-dev-1": [task_id], "fe-dev-1": [given_away], "fe-dev-2": [given_away]}


async def test_a_reassigned_task_keeps_its_commits_and_plan(team):
    task_id = await team.task_in("in_progress")
    await commit(await team.workspace(task_id, team.dev), {"half.py": "half\n"})

    with refused("REASON_REQUIRED"):
        await team.pm.AssignTask(task_id=task_id, agent="be-dev-2")
    with refused("NOT_ELIGIBLE"):
        await team.pm.AssignTask(task_id=task_id, agent="be-qa", reason="Free.")
    with refused("OTHER_CELL"):
        await team.pm.AssignTask(task_id=task_id, agent="fe-dev-1", reason="Free.")
    await team.ceo.UpdateProject(
        project={"slug": "sample", "is_active": False}, update_mask={"paths": ["is_active"]}
    )
    await team.pm.AssignTask(task_id=task_id, agent="be-dev-2", reason="Free.")

    task = (await team.dev2.ClaimTask(task_id=task_id)).task
    assert task.turn.action == "start"
    assert (await team.workspace(task_id, team.dev2) / "half.py").read_text() == "half\n"


async def test_with_no_peer_a_reassignment_blocks_the_task_for_its_pm(team):
    task_id = await team.task_in("in_progress", team="ux_ui")

    task = (await team.company.system.AssignTask(task_id=task_id, reason="It crashed twice.")).task

    assert (task.status, task.turn.actor) == (pb.TASK_STATUS_BLOCKED, "ux-pm")
    with refused("NEEDS_PM"):
        await (await team.agent("ux-dev")).UnblockTask(task_id=task_id)


async def test_a_quarantined_task_is_offered_to_nobody_until_it_is_released(team):
    task_id = await team.task_in("in_progress")

    await team.company.system.QuarantineTask(task_id=task_id, reason="It crashes everyone.")

    assert await offered(team) == {}
    assert (await team.pm.ReleaseTask(task_id=task_id)).task.status == pb.TASK_STATUS_IN_PROGRESS


async def test_an_overdue_turn_and_a_missed_deadline_are_each_told_once(team):
    task_id = await team.task_in("claimed", deadline=team.company.clock.now() + timedelta(hours=30))
    later = await team.file(deadline=team.company.clock.now() + timedelta(days=9))

    team.company.clock.advance(timedelta(hours=5))
    await team.until(task_id, lambda task: task.turn.overdue)
    team.company.clock.advance(timedelta(days=10))
    await team.until(later, lambda task: task.bookkeeping.deadline_missed)
    await team.until(task_id, lambda task: task.bookkeeping.deadline_missed)

    assert await team.actions(task_id) == ["create", "claim", "overdue", "overdue"]


async def test_a_task_whose_author_left_the_roster_goes_to_the_ceo(team):
    task_id = await team.task_in("in_progress")
    roles = {"be-dev-2": "developer", "be-qa": "qa", "be-doc": "documenter", "be-pm": "cell_pm"}
    team.company.home.company_file.write_text(
        "[agents]\n"
        + "".join(f'{slug} = {{ role = "{role}", cell = "backend" }}\n' for slug, role in roles.items())
    )
    await team.restart()

    await team.until(task_id, lambda task: (task.turn.actor, task.turn.action) == ("ceo", "assign"))
    await team.ceo.AssignTask(task_id=task_id, agent="be-dev-2", reason="The author left.")
    await team.walk(task_id, "completed")


async def test_no_task_waits_for_an_agent_that_was_replaced_or_given_another_role(team):
    approved = await team.task_in("awaiting_pm_review")
    reviewed = await team.task_in("awaiting_qa")
    built = await team.task_in("in_progress")
    roles = {"be-dev-1": "qa", "be-qa": "developer", "be-doc": "documenter", "new-pm": "cell_pm"}
    team.company.home.company_file.write_text(
        "[agents]\n"
        + "".join(f'{slug} = {{ role = "{role}", cell = "backend" }}\n' for slug, role in roles.items())
    )
    await team.restart()

    await team.until(built, lambda task: (task.turn.actor, task.turn.action) == ("ceo", "assign"))
    # The cell's only QA wrote this one.
    assert (await team.get(reviewed)).turn.actor == "ceo"
    assert (await team.get(approved)).turn.actor == "new-pm"
    await team.walk(approved, "awaiting_ceo_approval")


async def test_a_block_does_not_reopen_the_handoff_once_the_docs_are_done(team):
    task_id = await team.task_in("awaiting_pm_review")
    await team.pm.BlockTask(task_id=task_id, **STUCK)

    with refused("DOCS_DONE"):
        await team.dev.SaveHandoff(task_id=task_id, handoff="Something else.")
