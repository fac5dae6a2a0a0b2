import pytest

from roboco.events.v1.orchestrator_events_pb2 import WaitStarted
from roboco_audit.talk_rules import MOST_OPEN, is_question


@pytest.mark.parametrize(
    "text", ["Which port?", "Is it 80? I forget.", "(why?)", "Is it `a`?", "可以吗\uff1f", "Quoi ?"]
)
def test_a_question_is_known_by_its_mark(text):
    assert is_question(text)


@pytest.mark.parametrize(
    "text", ["See /search?q=1 for it.", "Use `ok?` here.", "```\nvalid?\n```", "x = a ? b : c", "user?.name"]
)
def test_a_mark_in_code_or_a_link_is_no_question(text):
    assert not is_question(text)


async def test_unanswered_question_fires_although_the_asker_waits_and_others_talk(audit):
    asked = await audit.say("be-dev-1", "@be-pm which port?", mentions=["be-pm"])
    await audit.emit(WaitStarted(agent="be-dev-1"))
    await audit.say("be-dev-2", "My tests pass.")
    await audit.say("be-pm", "I have nothing to do.", automatic=True)
    await audit.say("be-pm", "Port 80.", channel="pm-all")
    await audit.after(minutes=121)
    [flag] = await audit.flags()
    assert (flag.rule, flag.subject) == ("unanswered_question", f"message {asked}")
    assert flag.description.endswith("be-dev-1 in #backend-cell: @be-pm which port?")

    await audit.say("be-pm", "Port 80.")
    assert await audit.resolved("unanswered_question") == [flag.subject]


async def test_unanswered_question_spares_what_was_answered_and_mere_thinking(audit):
    await audit.say("be-qa", "Port 80.", reply_to=await audit.say("be-dev-1", "Which port?", mentions=["be-pm"]))
    await audit.say("be-dev-2", "Which host?")
    await audit.say("be-doc", "@be-dev-2 localhost.", mentions=["be-dev-2"])
    await audit.say("be-dev-1", "Could it be the cache?", kind="reasoning")
    await audit.say("be-dev-1", "Anything else?", automatic=True)
    await audit.after(hours=5)
    assert await audit.flags() == []


async def test_a_flood_of_questions_makes_few_flags(audit):
    for _ in range(MOST_OPEN + 5):
        await audit.say("be-dev-1", "Anyone?")
    await audit.after(hours=3)
    assert len(await audit.flags()) == MOST_OPEN


async def test_blocker_no_pm_response_fires_when_only_a_peer_answers(audit):
    blocker = await audit.say("be-dev-1", "The database is gone.", kind="blocker")
    await audit.say("be-dev-2", "Mine too.", reply_to=blocker)
    await audit.after(minutes=61)
    assert await audit.subjects("blocker_no_pm_response") == [f"message {blocker}"]


async def test_blocker_no_pm_response_spares_a_blocker_that_a_pm_answered(audit):
    await audit.say("be-pm", "On it.", reply_to=await audit.say("be-dev-1", "It is gone.", kind="blocker"))
    await audit.after(hours=2)
    assert await audit.flags() == []


async def test_cross_cell_no_ack_fires_for_a_message_or_a_notification_to_another_cell(audit):
    asked = await audit.say("be-dev-1", "@fe-dev-1 send the types.", channel="dev-all", mentions=["fe-dev-1"])
    pm = await audit.company.agent("be-pm")
    [notice] = (await pm.SendNotification(recipients=["fe-pm"], content="We need the form.")).notifications
    await audit.after(hours=3, minutes=55)
    assert await audit.flags() == []

    await audit.after(minutes=6)
    flags = {flag.subject: flag.rule for flag in await audit.flags()}
    assert flags == dict.fromkeys([f"message {asked}", f"notification {notice.id}"], "cross_cell_no_ack")


async def test_cross_cell_no_ack_spares_an_answered_request_its_answer_and_one_inside_a_cell(audit):
    await audit.say("be-dev-1", "@fe-dev-1 send the types.", channel="dev-all", mentions=["fe-dev-1"])
    await audit.say("fe-dev-1", "@be-dev-1 sent.", channel="dev-all", mentions=["be-dev-1"])
    await audit.say("be-dev-1", "@be-dev-2 take these.", channel="dev-all", mentions=["be-dev-2"])
    await audit.after(hours=5)
    assert await audit.flags() == []


async def test_notification_not_acked_fires_only_for_the_recipient_who_stays_silent(audit):
    pm, dev = await audit.company.agent("be-pm"), await audit.company.agent("be-dev-1")
    sent = await pm.SendNotification(recipients=["be-dev-1", "be-dev-2"], content="Stop using port 80.")
    await dev.AcknowledgeNotification(id=sent.notifications[0].id)
    await audit.company.ceo.BroadcastNotification(content="Good work.")
    await audit.after(hours=4, minutes=1)
    [flag] = await audit.flags()
    assert (flag.rule, flag.agent) == ("notification_not_acked", "be-dev-2")
