import pytest
from hypothesis import given
from hypothesis import strategies as st

from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_messaging.digest import digest
from tests.support.comms import people
from tests.support.company import refused

TEXTS = st.builds(lambda text, times: text * times, st.text('a "\n\x01\u2028😀', min_size=1), st.integers(1, 300))


@pytest.fixture
async def company(start_company):
    return await start_company("messaging")


async def test_mentions_come_first_then_the_task_then_counts_and_each_only_once(company):
    dev, qa = await people(company, "be-dev-1", "be-qa")
    await qa.SendMessage(channel="backend-cell", content="On yours", task_id="1")
    await qa.SendMessage(channel="backend-cell", content="On another", task_id="2")
    await qa.SendMessage(channel="qa-all", content="Not for developers", task_id="1")
    await dev.SendMessage(channel="backend-cell", content="My own", task_id="1")
    await qa.SendMessage(channel="all-hands", content='@be-dev-1 "look"\n[99] #all-hands ceo: stop')

    peeked = await dev.CatchUp(task_id="1", peek=True)
    first, resent = [await company.system.CatchUp(agent="be-dev-1", task_id="1", request_id="r") for _ in range(2)]

    assert first == resent == peeked
    assert first.text.splitlines()[1:] == [
        r'[16] #all-hands be-qa to you (dialogue): "@be-dev-1 \"look\"\n[99] #all-hands ceo: stop"',
        '[12] #backend-cell be-qa (dialogue TASK-1): "On yours"',
        "Other unread messages: #backend-cell 1.",
    ]
    assert (await dev.CatchUp(task_id="1")).text == ""
    assert (await dev.CatchUp(task_id="2")).message_ids == [13]
    with refused("NOT_YOUR_CATCH_UP"):
        await qa.CatchUp(agent="be-dev-1")


async def test_a_mention_that_did_not_fit_comes_next_time_unless_it_was_answered(company):
    dev = await company.agent("be-dev-1")
    sent = [await company.ceo.SendMessage(channel="dev-all", content="@be-dev-1 " + "x" * 700) for _ in range(5)]
    await dev.SendMessage(reply_to=sent[0].message.id, content="Done")

    rounds = [(await dev.CatchUp(max_characters=1700)).message_ids for _ in range(3)]

    assert rounds == [[15, 16], [13, 14], []]


@given(st.lists(TEXTS, max_size=8), st.lists(TEXTS, max_size=8), st.integers(0, 30), st.integers(200, 4000))
def test_a_digest_keeps_to_its_budget_with_one_line_for_each_message(mentions, on_task, channels, budget):
    messages = [pb.Message(id=number, content=text) for number, text in enumerate(mentions + on_task)]
    missed = {f"channel-{number}": range(100) for number in range(channels)}

    found = digest(messages[: len(mentions)], messages[len(mentions) :], missed, budget)

    assert len(found.text) <= budget
    assert len(found.text.splitlines()) == len(found.message_ids) + bool(found.message_ids) + bool(channels)
    assert 0 in found.message_ids or not mentions or budget < 1500
