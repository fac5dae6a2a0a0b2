import pytest

from roboco.events.v1.notification_events_pb2 import NotificationSent
from roboco.events.v1.task_events_pb2 import TaskCreated, TaskUpdated
from roboco.notification.v1 import notification_pb2 as pb
from roboco.task.v1 import task_pb2
from roboco_bootstrap.company import load_company
from roboco_common.home import Home
from roboco_common.protodata import enum_label
from roboco_notification.triggers import TaskChange, notices_for
from tests.support.comms import deliver, moved, task
from tests.support.company import eventually, refused

LANDING = {"wait": task_pb2.WAIT_LANDING}

# Who did what, the status and next actor after it, and who is told. A star marks the notice of a turn.
TRIGGERS = """
ceo       create       backlog                 be-pm               be-pm:task_turn*
ceo       create       pending                 be-dev-1            be-dev-1:task_assignment*
ceo       create       pending                 developers:backend
be-dev-1  start        in_progress             be-dev-1
system    checks_fail  in_progress             be-dev-1            be-dev-1:revision_request*
system    checks_pass  awaiting_qa             be-qa               be-qa:review_request*
system    submit_up    awaiting_pr_review      be-qa               be-qa:review_request*
be-qa     qa_fail      needs_revision          be-dev-1            be-dev-1:revision_request*
be-qa     qa_pass      awaiting_documentation  be-doc              be-dev-1:qa_passed be-doc:documentation_request*
be-doc    submit_docs  awaiting_pm_review      be-pm               be-pm:task_approval*
be-pm     complete     awaiting_ceo_approval   ceo                 ceo:task_approval*
ceo       unblock      awaiting_ceo_approval   ceo                 be-dev-1:task_unblocked ceo:task_approval*
system    bounce       needs_revision          be-dev-1            be-dev-1:revision_request*
system    land         completed               -                   be-dev-1:task_completed be-pm:task_completed
be-dev-1  block        blocked                 be-pm               be-pm:task_blocked*
be-dev-1  block        blocked                 -                   be-pm:task_blocked
system    block        blocked                 be-pm     be-dev-1:task_blocked auditor:task_blocked be-pm:task_blocked*
be-pm     escalate     blocked                 main-pm             main-pm:task_blocked*
be-pm     unblock      in_progress             be-dev-1            be-dev-1:task_unblocked*
be-pm     unblock      needs_revision          be-dev-1            be-dev-1:revision_request*
system    overdue      pending                 developers:backend  be-pm:task_overdue
ceo       cancel       cancelled               -                   be-dev-1:task_cancelled be-pm:task_cancelled
be-pm     cancel       cancelled               -                   be-dev-1:task_cancelled ceo:task_cancelled
"""


@pytest.fixture
async def company(start_company):
    return await start_company("notification", "task")


def label(notification, recipient):
    return f"{recipient}:{enum_label(pb.NotificationType, notification.type)}{'*' * notification.is_turn}"


async def open_notices(company):
    rows = await company.sql("SELECT id FROM notification.notifications WHERE ended_at IS NULL ORDER BY id")
    found = [(await company.ceo.GetNotification(id=row["id"])).notification for row in rows]
    return " ".join(label(notification, notification.recipient) for notification in found)


def test_each_trigger_tells_the_right_people(tmp_path):
    roster = load_company(Home(tmp_path))
    for line in TRIGGERS.strip().splitlines():
        by, action, status, actor, *expected = line.split()
        change = TaskChange(task(status, actor.strip("-")), by, action)
        assert [label(*notice) for notice in notices_for(change, roster)] == expected, line


async def test_a_notice_comes_once_wakes_nobody_and_closes_when_the_task_moves_on(company):
    await deliver(company, "notification", TaskCreated(task=task("pending", "be-dev-1")), by="ceo")
    assert await open_notices(company) == "be-dev-1:task_assignment*"

    for _ in range(2):
        await deliver(company, "notification", moved("awaiting_qa", "be-qa", "checks_pass"))
        qa = await company.agent("be-qa")
        [review] = (await qa.ListNotifications()).notifications
        await qa.AcknowledgeNotification(id=review.id)
        await deliver(company, "notification", TaskUpdated(task=task("awaiting_qa", "be-qa"), action="update"))
        assert await open_notices(company) == ""
        await deliver(
            company, "notification", moved("needs_revision", "be-dev-1", "qa_fail", "No test"), by="be-qa"
        )
        assert await open_notices(company) == "be-dev-1:revision_request*"

    sent = [payload for _, payload in await company.events(NotificationSent)]
    assert [(event.notification.sender, event.wakes) for event in sent] == [("system", False)] * 5
    last = sent[-1].notification
    assert (last.subject, last.content) == ("Revision needed: TASK-1 Add a greeting", "be-qa: No test")


async def test_a_blocker_climbs_to_the_inbox_and_cannot_be_dismissed_there(company):
    blocker = {"reason": "No API key", "what_needed": "A test account"}
    await deliver(company, "notification", moved("blocked", "be-pm", "block", blocker=blocker), by="be-dev-1")
    escalated = TaskUpdated(task=task("blocked", "ceo", blocker=blocker), action="escalate", note="It costs money")
    await deliver(company, "notification", escalated, by="main-pm")

    [item] = (await company.ceo.ListInbox()).items
    assert await open_notices(company) == "ceo:task_blocked*"
    assert (item.task_id, item.content) == (
        "TASK-1",
        "No API key\nNeeded: A test account\nmain-pm: It costs money",
    )
    with refused("TASK_STILL_WAITS"):
        await company.ceo.AcknowledgeNotification(id=item.id)

    await deliver(company, "notification", moved("quarantined", "ceo", "quarantine"))
    assert await open_notices(company) == (
        "be-pm:task_quarantined be-dev-1:task_quarantined auditor:task_quarantined ceo:task_quarantined*"
    )
    await deliver(company, "notification", moved("in_progress", "be-dev-1", "release"), by="ceo")
    assert await open_notices(company) == "be-dev-1:task_unblocked*"


async def test_an_overdue_turn_and_a_reassignment_are_told(company):
    await deliver(company, "notification", TaskUpdated(task=task("in_progress", "be-dev-1"), action="overdue"))
    assert await open_notices(company) == "be-pm:task_overdue ceo:task_overdue"

    handed_over = moved("pending", "be-dev-2", "assign", assigned_to="be-dev-2")
    handed_over.previous_assignee = "be-dev-1"
    await deliver(company, "notification", handed_over, by="be-pm")
    assert await open_notices(company) == "be-dev-1:task_assignment be-dev-2:task_assignment*"


async def test_a_delayed_landing_shows_its_newest_cause_until_the_task_has_landed(company):
    for cause in ("Commit your changes.", "Commit your changes.", "The remote is down."):
        waiting = task("awaiting_ceo_approval", turn=LANDING | {"description": cause})
        await deliver(company, "notification", TaskUpdated(task=waiting, action="landing_delayed", note=cause))
        assert [item.content for item in (await company.ceo.ListInbox()).items] == [cause]
    assert len(await company.events(NotificationSent)) == 2

    await deliver(company, "notification", moved("completed", action="land"))
    assert (await company.ceo.ListInbox()).items == []


async def test_a_replay_or_a_late_event_changes_nothing(company):
    late = moved("awaiting_qa", "be-qa", "checks_pass")
    await deliver(company, "notification", moved("awaiting_pm_review", "be-pm", "submit_docs"))
    await deliver(company, "notification", moved("awaiting_ceo_approval", "ceo", "complete"))
    before = await company.events(NotificationSent)

    await deliver(company, "notification", late)
    records = [event.SerializeToString() for event, _ in await company.events()]
    await company.service("notification").consumer.handle(records)

    assert await open_notices(company) == "ceo:task_approval*"
    assert await company.events(NotificationSent) == before


async def test_a_real_task_tells_each_next_actor_and_leaves_only_news(start_team):
    team = await start_team()
    task_id = await team.task_in("needs_revision", assigned_to="be-dev-1")
    await team.walk(task_id, "completed")

    async def has_settled():
        return await open_notices(team.company) == "be-dev-1:task_completed be-pm:task_completed"

    await eventually(has_settled)
    sent = [event.notification for _, event in await team.company.events(NotificationSent)]
    assert [label(notice, notice.recipient) for notice in sent if notice.is_turn] == [
        "be-dev-1:task_assignment*",
        "be-qa:review_request*",
        "be-dev-1:revision_request*",
        "be-qa:review_request*",
        "be-doc:documentation_request*",
        "be-pm:task_approval*",
        "ceo:task_approval*",
    ]
