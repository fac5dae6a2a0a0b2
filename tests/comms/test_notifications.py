import asyncio
from datetime import timedelta

import pytest

from roboco.events.v1.notification_events_pb2 import NotificationEnded, NotificationSent
from roboco.events.v1.orchestrator_events_pb2 import AlertRaised, BudgetRaised, HoldLifted, HoldPlaced
from roboco.notification.v1 import notification_pb2 as pb
from roboco.orchestrator.v1 import run_pb2
from tests.support.comms import AGENTS, BACKEND, FRONTEND, UX, allowed, deliver, people
from tests.support.company import eventually, refused

EVERYONE = [*AGENTS, "ceo"]
PMS = ["be-pm", "fe-pm", "ux-pm", "main-pm"]
# Nobody notifies themselves, and whoever is not listed notifies nobody.
REACH = {
    "be-pm": BACKEND + PMS,
    "fe-pm": FRONTEND + PMS,
    "ux-pm": UX + PMS,
    "main-pm": EVERYONE,
    "product-owner": ["main-pm", "head-marketing", "auditor", "ceo"],
    "head-marketing": ["main-pm", "product-owner", "auditor", "ceo"],
    "auditor": EVERYONE,
    "ceo": EVERYONE,
}
BROADCASTERS = {"product-owner", "head-marketing", "main-pm", "ceo"}
APPROVAL_REQUEST = pb.NOTIFICATION_TYPE_APPROVAL_REQUEST


@pytest.fixture
async def company(start_company):
    return await start_company("notification")


async def woken(company):
    return [sent.notification.recipient for _, sent in await company.events(NotificationSent) if sent.wakes]


async def test_everyone_notifies_exactly_those_whom_their_role_allows(company):
    for slug, sender in zip(EVERYONE, await people(company, *EVERYONE), strict=True):
        reached = {to for to in EVERYONE if await allowed(sender.SendNotification(recipients=[to], content="Hi"))}
        assert reached == set(REACH.get(slug, [])) - {slug}, slug
        assert await allowed(sender.BroadcastNotification(content="News")) == (slug in BROADCASTERS), slug


async def test_one_recipient_out_of_reach_means_that_nobody_is_notified(company):
    pm = await company.agent("be-pm")

    with refused("RECIPIENT_NOT_ALLOWED") as refusal:
        await pm.SendNotification(recipients=["be-qa", "fe-qa", "ceo"], content="Hi")

    assert refusal.value.missing == ["fe-qa", "ceo"]
    assert await company.events(NotificationSent) == []


async def test_a_notification_wakes_its_recipient_once_and_stays_until_it_is_acknowledged(company):
    pm, dev, other = await people(company, "be-pm", "be-dev-1", "be-dev-2")
    for _ in range(2):
        sent = await pm.SendNotification(
            recipients=["@BE-DEV-1", "be-dev-1"], content="Look\nhere", request_id="r"
        )
    [notification] = sent.notifications

    assert (await dev.ListNotifications()).notifications == [notification]
    assert (notification.subject, notification.requires_ack, await woken(company)) == ("Look", True, ["be-dev-1"])
    for call in (other.GetNotification, other.AcknowledgeNotification, pm.AcknowledgeNotification):
        with refused("UNKNOWN_NOTIFICATION"):
            await call(id=notification.id)
    with refused("NOT_YOUR_NOTIFICATIONS"):
        await other.ListNotifications(agent="be-dev-1")

    await asyncio.gather(*(dev.AcknowledgeNotification(id=notification.id) for _ in range(3)))
    [seen] = (await pm.ListNotifications(sent=True, include_ended=True)).notifications
    assert seen.status == pb.NOTIFICATION_STATUS_ACKNOWLEDGED
    assert (await dev.ListNotifications()).notifications == []
    assert len(await company.events(NotificationEnded)) == 1


async def test_a_broadcast_wakes_nobody_and_expires_while_a_question_stays(company):
    main_pm, dev = await people(company, "main-pm", "ux-dev")
    told = await main_pm.BroadcastNotification(content="Freeze on Friday")
    assert (set(told.recipients), await woken(company)) == (set(AGENTS) - {"main-pm", "auditor"}, [])
    question = await main_pm.SendNotification(recipients=["ux-dev"], content="Well?")

    company.clock.advance(timedelta(days=8))

    async def only_the_question_is_left():
        return (await dev.ListNotifications()).notifications == question.notifications

    await eventually(only_the_question_is_left)
    company.clock.advance(timedelta(days=91))
    await eventually(lambda: company.sql("SELECT 1 FROM notification.notifications HAVING count(*) = 1"))


async def test_an_escalation_goes_one_step_up(company):
    for slug, above in {"be-pm": "main-pm", "main-pm": "ceo", "product-owner": "ceo"}.items():
        sent = await (await company.agent(slug)).SendNotification(
            type=pb.NOTIFICATION_TYPE_ESCALATION, content="Help"
        )
        assert [notification.recipient for notification in sent.notifications] == [above]


async def test_an_approval_request_needs_a_decision_which_wakes_whoever_asked(company):
    main_pm = await company.agent("main-pm")
    await main_pm.SendNotification(type=APPROVAL_REQUEST, content="Drop Python 3.11?")
    [item] = (await company.ceo.ListInbox()).items

    with refused("DECISION_REQUIRED"):
        await company.ceo.AcknowledgeNotification(id=item.id)
    await company.ceo.AcknowledgeNotification(id=item.id, decision=pb.DECISION_REJECTED, response="Next year")
    with refused("ALREADY_ENDED"):
        await company.ceo.AcknowledgeNotification(id=item.id, decision=pb.DECISION_APPROVED)

    [answer] = (await main_pm.ListNotifications()).notifications
    assert (answer.subject, answer.content) == ("ceo rejected: Drop Python 3.11?", "Next year")
    assert (await woken(company), (await company.ceo.ListInbox()).total_size) == (["main-pm"], 0)
    with refused("INVALID_ARGUMENT"):
        await main_pm.AcknowledgeNotification(id=answer.id, response="Thank you")


async def test_the_ceo_sees_each_of_the_auditors_notifications_once(company):
    auditor, main_pm = await people(company, "auditor", "main-pm")
    await auditor.SendNotification(recipients=["be-qa", "be-pm"], content="Rubber stamp")
    await auditor.SendNotification(recipients=["be-pm", "ceo"], content="Secret in a commit")
    [asked] = (await main_pm.SendNotification(recipients=["auditor"], content="All well?")).notifications
    await auditor.AcknowledgeNotification(id=asked.id, response="No")

    assert [item.subject for item in (await company.ceo.ListInbox()).items] == [
        "The auditor told be-pm, be-qa: Rubber stamp",
        "Secret in a commit",
        "The auditor told main-pm: auditor answered: All well?",
    ]


async def test_a_key_tells_once_until_it_is_closed_even_if_it_was_dismissed(company):
    def spent():
        return company.system.OpenNotice(key="budget", subject="Spent", recipients=["ceo", "be-pm"], wake=True)

    told = [slug for response in await asyncio.gather(*(spent() for _ in range(5))) for slug in response.told]
    assert (sorted(told), await woken(company)) == (["be-pm", "ceo"], ["be-pm"])
    await company.ceo.AcknowledgeNotification(id=(await company.ceo.ListInbox()).items[0].id)
    assert (await spent()).told == []

    assert (await company.system.CloseNotice(key="budget")).closed_count == 1
    assert (await spent()).told == ["be-pm", "ceo"]


async def test_the_inbox_puts_the_urgent_first_and_then_the_oldest(company):
    for number, urgency in enumerate([0, pb.URGENCY_URGENT, pb.URGENCY_HIGH, pb.URGENCY_URGENT, 0]):
        await company.system.OpenNotice(key=str(number), subject=str(number), urgency=urgency)

    first = await company.ceo.ListInbox(page_size=3)
    second = await company.ceo.ListInbox(page_token=first.next_page_token)

    assert [item.subject for item in (*first.items, *second.items)] == ["1", "3", "2", "0", "4"]
    assert (first.total_size, second.total_size, second.next_page_token) == (5, 5, "")


async def test_a_hold_and_a_budget_warning_are_in_the_inbox_until_they_are_dealt_with(company):
    hold = run_pb2.Hold(kind=run_pb2.HOLD_KIND_LOGIN, detail="Log in.", needs_ceo=True)
    warning = AlertRaised(kind="budget_warning", subject="TASK-4", text="$32 of $40.", recipients=["ceo"])
    for event in (warning, HoldPlaced(hold=hold), HoldPlaced(hold=hold)):
        await deliver(company, "notification", event)

    assert [(item.type, item.subject, item.task_id) for item in (await company.ceo.ListInbox()).items] == [
        (pb.NOTIFICATION_TYPE_ALERT, "The company is on hold: the model needs a login", ""),
        (pb.NOTIFICATION_TYPE_BUDGET, "Budget warning: TASK-4", "TASK-4"),
    ]
    for event in (HoldLifted(hold=hold), BudgetRaised(subject="TASK-4")):
        await deliver(company, "notification", event)
    assert (await company.ceo.ListInbox()).items == []
