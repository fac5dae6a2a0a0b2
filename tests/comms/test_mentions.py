from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roboco.events.v1.messaging_events_pb2 import MessageSent
from roboco.notification.v1 import notification_pb2
from roboco_bootstrap.company import load_company
from roboco_common.home import Home
from roboco_messaging.mentions import mentioned_in
from tests.support.comms import AGENTS, deliver, moved, people
from tests.support.company import eventually

SLUGS = st.sampled_from([slug for slug in AGENTS if slug not in ("auditor", "be-dev-1")])
# Ways to write a name, and whether each calls for its bearer.
FORMS = {
    "@{}": True,
    "Ask @{}.": True,
    "(@{}, please)": True,
    "**@{}**": True,
    "_@{}_": True,
    "@{}'s turn": True,
    "@{}- look": True,
    "> @{}": True,
    "- a\n    - @{}": True,
    "`code` @{} `code`": True,
    "a stray ` and @{}": True,
    "`@{}`": False,
    "``a ` @{}``": False,
    "```py\n@{}\n```": False,
    "~~~\n\n@{}\n~~~": False,
    "````\n```\n@{}\n```\n````": False,
    "1. step\n   ```\n   @{}\n   ```": False,
    "Run:\n\n    @{}": False,
    "root@{}": False,
    "josé@{}.org": False,
    "https://example.org/@{}": False,
    "@{}/package": False,
    "@{}x": False,
    "@{}é": False,
    "@ {}": False,
}


@pytest.fixture(scope="module")
def roster(tmp_path_factory):
    return load_company(Home(tmp_path_factory.mktemp("home")))


@given(
    st.lists(st.tuples(st.sampled_from(list(FORMS)), SLUGS, st.sampled_from([str.lower, str.upper, str.title])))
)
def test_exactly_the_names_outside_code_are_mentions(roster, parts):
    text = "\n\nAnd:\n\n".join(form.format(case(slug)) for form, slug, case in parts)

    expected = dict.fromkeys(slug for form, slug, _ in parts if FORMS[form])
    assert mentioned_in(text, "be-dev-1", "all-hands", roster) == list(expected)


@given(
    st.lists(st.sampled_from(["@", "`", "```", "\n", "> ", "    ", "be-qa", "be-dev-1", "auditor"]) | st.text())
)
def test_no_text_mentions_its_sender_the_auditor_or_someone_it_does_not_name(roster, pieces):
    text = "".join(pieces)

    assert mentioned_in(text, "be-dev-1", "all-hands", roster) in ([], ["be-qa"] * ("@be-qa" in text))


@pytest.mark.parametrize(
    ("sender", "channel", "pm"),
    [
        ("be-dev-1", "backend-cell", ["be-pm"]),
        ("fe-qa", "all-hands", ["fe-pm"]),
        ("ceo", "uxui-cell", ["ux-pm"]),
        ("be-pm", "backend-cell", ["main-pm"]),
        ("product-owner", "main-pm-board", ["main-pm"]),
        ("main-pm", "pm-all", []),
    ],
)
def test_pm_is_the_nearest_one(roster, sender, channel, pm):
    assert mentioned_in("@PM?", sender, channel, roster) == pm


async def test_a_chain_of_wake_ups_grows_until_the_ceo_progress_or_quiet_ends_it(start_company):
    company = await start_company("messaging", "task")
    one, two = await people(company, "be-dev-1", "be-dev-2")

    async def say(sender, content, **fields):
        await sender.SendMessage(channel="backend-cell", content=content, **fields)
        return (await company.events(MessageSent))[-1][1]

    async def exchange():
        return [(await say(one, "@be-dev-2")).wake.chain_length, (await say(two, "@be-dev-1")).wake.chain_length]

    first = await say(two, "@be-dev-1 @fe-pm")
    reply = await say(one, "Yes", reply_to=first.message.id)
    assert (first.wake.agents, reply.wake.agents) == (["be-dev-1"], ["be-dev-2"])
    assert (reply.wake.chain_length, reply.wake.chain_id) == (2, first.message.id)
    await company.restart()
    one, two = await people(company, "be-dev-1", "be-dev-2")
    assert [await exchange(), await exchange()] == [[2, 3], [4, 5]]

    assert (await say(company.ceo, "@be-dev-1")).wake.chain_length == 1
    assert await exchange() == [2, 3]
    await deliver(company, "messaging", moved("in_progress", "be-dev-1", "checks_pass"))
    assert await exchange() == [4, 5]
    await deliver(company, "messaging", moved("awaiting_qa", "be-qa", "checks_pass"))
    assert await exchange() == [1, 2]
    company.clock.advance(timedelta(minutes=61))
    assert await exchange() == [1, 2]


async def test_a_call_for_the_ceo_is_in_the_inbox_until_the_ceo_replies(start_company):
    company = await start_company("messaging", "notification")
    asked = await (await company.agent("main-pm")).SendMessage(channel="pm-all", content="@ceo which first?")

    async def inbox():
        return (await company.ceo.ListInbox()).items

    async def inbox_is_empty():
        return not await inbox()

    [item] = await eventually(inbox)
    assert (item.type, item.reference) == (
        notification_pb2.NOTIFICATION_TYPE_MENTION,
        f"pm-all/{asked.message.id}",
    )
    await company.ceo.SendMessage(reply_to=asked.message.id, content="Search")
    await eventually(inbox_is_empty)
