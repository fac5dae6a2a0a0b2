import pytest

from roboco.events.v1.event_pb2 import CallRefused
from roboco.events.v1.messaging_events_pb2 import MessageEdited, MessageSent
from roboco.events.v1.orchestrator_events_pb2 import AgentWentIdle, RunEnded
from roboco.messaging.v1 import messaging_pb2 as pb
from tests.support.comms import AGENTS, BACKEND, FRONTEND, UX, allowed, deliver, moved, people
from tests.support.company import eventually, refused

BOARD = ["product-owner", "head-marketing"]
STAFF = [slug for slug in AGENTS if slug != "auditor"]
# Who writes, and who only reads. Besides them, the CEO does both and the auditor reads, everywhere.
ACCESS = {
    "backend-cell": (BACKEND, []),
    "frontend-cell": (FRONTEND, []),
    "uxui-cell": (UX, []),
    "dev-all": (["be-dev-1", "be-dev-2", "fe-dev-1", "fe-dev-2", "ux-dev"], ["main-pm"]),
    "qa-all": (["be-qa", "fe-qa", "ux-qa"], ["main-pm"]),
    "pm-all": (["be-pm", "fe-pm", "ux-pm", "main-pm"], []),
    "doc-all": (["be-doc", "fe-doc", "ux-doc"], ["main-pm"]),
    "main-pm-board": (["main-pm", *BOARD], []),
    "board-private": (BOARD, []),
    "announcements": (["main-pm", *BOARD], STAFF),
    "all-hands": (STAFF, []),
}


@pytest.fixture
async def company(start_company):
    return await start_company("messaging", "task")


def contents(response):
    return [message.content for message in response.messages]


async def test_everyone_reads_and_writes_exactly_where_the_table_says(company):
    posted = {slug: await company.ceo.SendMessage(channel=slug, content="marker", task_id="1") for slug in ACCESS}
    for slug, person in zip([*AGENTS, "ceo"], await people(company, *AGENTS, "ceo"), strict=True):
        writes = {channel for channel, (writers, _) in ACCESS.items() if slug in (*writers, "ceo")}
        reads = writes | {channel for channel, (_, readers) in ACCESS.items() if slug in (*readers, "auditor")}

        assert {
            name for name in ACCESS if await allowed(person.SendMessage(channel=name, content="Hi"))
        } == writes, slug
        assert {
            name for name in ACCESS if await allowed(person.ListMessages(channel=name, page_size=1))
        } == reads, slug
        assert {
            name for name in ACCESS if await allowed(person.GetMessage(id=posted[name].message.id))
        } == reads, slug
        for found in (
            await person.SearchMessages(query="marker"),
            await person.ListMessages(task_id="1"),
            await person.ListMessages(page_size=200),
        ):
            assert {message.channel for message in found.messages} == reads, slug
        listed = {channel.slug: channel.can_write for channel in (await person.ListChannels()).channels}
        assert listed == {name: name in writes for name in reads}, slug


async def test_each_channel_is_welcomed_once_and_before_anything_else(company):
    await company.ceo.SendMessage(channel="all-hands", content="Hello")
    await company.restart()
    await company.ceo.SendMessage(channel="all-hands", content="Hello again")

    found = (await company.ceo.ListMessages()).messages
    assert [message.sender for message in found] == ["ceo"] * 2 + ["system"] * 11
    channels = (await company.ceo.ListChannels()).channels
    assert {channel.description for channel in channels} == {message.content for message in found[2:]}
    assert channels[-1].last_message_time == found[0].create_time


async def test_the_auditor_leaves_no_trace_that_an_agent_can_see(company):
    dev, auditor = await people(company, "be-dev-1", "auditor")
    sent = await dev.SendMessage(channel="all-hands", content="@auditor are you there?")

    async def seen_by_the_developer():
        calls = (
            dev.ListChannels(),
            dev.ListMessages(),
            dev.ListSessions(channel="all-hands"),
            dev.CatchUp(peek=True),
        )
        return [await call for call in calls]

    before = await seen_by_the_developer()
    assert (await auditor.CatchUp()).unread == {"all-hands": 1}
    await auditor.ListMessages(channel="all-hands")
    await deliver(company, "messaging", RunEnded(run={"agent": "auditor", "closing_words": "Audit done"}))
    with refused("WRONG_ROLE"):
        await auditor.CreateSession(channel="all-hands")

    assert await seen_by_the_developer() == before
    assert "auditor" not in str(before[0])
    assert (sent.message.mentions, sent.unreachable) == ([], [])


async def test_a_channel_is_named_as_people_type_it_and_a_wrong_name_gets_the_nearest(company):
    dev = await company.agent("be-dev-1")
    assert (await dev.SendMessage(channel=" #Backend-Cell ", content="Hi")).message.channel == "backend-cell"

    with refused("UNKNOWN_CHANNEL") as refusal:
        await dev.SendMessage(channel="backend", content="Hi")
    with refused("CHANNEL_ACCESS_DENIED"):
        await dev.SendMessage(channel="#PM-all", content="Hi")

    assert "Did you mean backend-cell?" in refusal.value.guidance
    assert [event.channel for _, event in await company.events(CallRefused)] == ["backend", "pm-all"]


async def test_a_group_is_read_only_by_its_roles(company):
    pm, qa, dev, auditor = await people(company, "be-pm", "be-qa", "be-dev-1", "auditor")
    created = await pm.CreateGroup(channel="backend-cell", name="Review", roles=["QA"])
    sent = await pm.SendMessage(
        channel="backend-cell", group="review", content="@be-qa @be-dev-1 hush", task_id="1"
    )
    reply = await qa.SendMessage(reply_to=sent.message.id, content="hush too")

    assert created.group.roles == ["cell_pm", "qa"]
    assert (sent.message.mentions, sent.unreachable, reply.message.group) == (["be-qa"], ["be-dev-1"], "review")
    for reader in (qa, auditor, company.ceo):
        assert len((await reader.ListMessages(channel="backend-cell", group="review")).messages) == 2
    hidden = [
        await dev.ListMessages(),
        await dev.ListMessages(channel="backend-cell"),
        await dev.ListMessages(session_id=sent.message.session_id),
        await dev.SearchMessages(query="hush"),
        await dev.ListSessions(channel="backend-cell"),
        await dev.CatchUp(task_id="1"),
        await dev.ListChannels(),
    ]
    assert "review" not in str(hidden)
    assert "hush" not in str(hidden)
    with refused("UNKNOWN_GROUP"):
        await dev.SendMessage(channel="backend-cell", group="review", content="Let me in")
    with refused("UNKNOWN_MESSAGE"):
        await dev.SendMessage(reply_to=sent.message.id, content="Let me in")
    with refused("GROUP_EXISTS"):
        await pm.CreateGroup(channel="backend-cell", name="review", roles=["developer"])
    with refused("INVALID_ARGUMENT") as refusal:
        await pm.CreateGroup(channel="backend-cell", name="a b", roles=["auditor"])
    assert len(refusal.value.missing) == 2


async def test_a_message_takes_its_senders_task_and_a_reply_takes_its_threads(company):
    dev, other = await people(company, "be-dev-1", "be-dev-2")
    await deliver(company, "messaging", moved("in_progress", "be-dev-1"))
    await deliver(company, "messaging", moved("in_progress", "be-dev-2", id="TASK-2", assigned_to="be-dev-2"))

    question = (await dev.SendMessage(channel="backend-cell", content="Which port?")).message
    answer = (await other.SendMessage(reply_to=question.id, content="7420")).message
    named = (await dev.SendMessage(channel="backend-cell", content="Also", task_id="task-9")).message

    assert [question.task_id, answer.task_id, named.task_id] == ["TASK-1", "TASK-1", "TASK-9"]
    assert (await dev.GetMessage(id=question.id)).replies == [answer]
    assert (await dev.ListMessages(reply_to=question.id)).messages == [answer]
    with refused("INVALID_ARGUMENT"):
        await other.SendMessage(channel="all-hands", reply_to=question.id, content="7420")


async def test_an_edit_keeps_history_and_wakes_each_agent_once(company):
    dev, other = await people(company, "be-dev-1", "be-dev-2")
    texts = ["@pm pears", "@pm @be-qa apples", "plums", "plums", "@pm @be-qa plums"]
    sent = (await dev.SendMessage(channel="backend-cell", content=texts[0])).message
    for text in texts[1:]:
        await dev.EditMessage(id=sent.id, content=text)

    found = await other.GetMessage(id=sent.id)
    assert [edit.content for edit in found.edits] + [found.message.content] == list(dict.fromkeys(texts))
    assert [event.wake.agents for _, event in await company.events(MessageEdited)] == [["be-qa"], [], []]
    assert [contents(await dev.SearchMessages(query=word)) for word in ("pear", "plum")] == [[], texts[-1:]]
    for stranger in (other, company.ceo):
        with refused("NOT_YOUR_MESSAGE"):
            await stranger.EditMessage(id=sent.id, content="Mine")


async def test_a_resent_message_is_posted_once(company):
    first, second = [
        await company.ceo.SendMessage(channel="pm-all", content="Once", request_id="r") for _ in range(2)
    ]

    assert first == second
    assert (await company.ceo.ListSessions(channel="pm-all")).sessions[0].message_count == 2


async def test_closing_words_and_idle_notes_go_to_the_cell_once_and_wake_nobody(company):
    ended = RunEnded(run={"agent": "ux-dev", "task_id": "TASK-3", "closing_words": "@ux-pm it is done."})
    await deliver(company, "messaging", ended)
    await deliver(company, "messaging", AgentWentIdle(agent="be-qa"))
    records = [event.SerializeToString() for event, _ in await company.events()]
    await company.service("messaging").consumer.handle(records)

    words, note = [event for _, event in await company.events(MessageSent) if event.message.sender != "system"]
    assert (words.message.channel, words.message.task_id) == ("uxui-cell", "TASK-3")
    assert (words.message.type, words.automatic, words.wake.agents) == (pb.MESSAGE_TYPE_REASONING, True, [])
    assert (note.message.channel, note.message.content) == ("backend-cell", "Available for work.")


async def test_search_pages_through_common_and_rare_words_alike(company):
    await company.ceo.SendMessage(channel="pm-all", content="common seldom rare")
    await company.sql(
        """INSERT INTO messaging.messages
            (channel, group_name, roles, session_id, sender, type, content, mentions, created_at)
        SELECT 'pm-all', 'general', '{}', 1, 'be-pm', 2, 'common' || repeat(' seldom', (n % 100 = 0)::int), '{}', now()
        FROM generate_series(1, 2500) n"""
    )
    for query, size, expected in [
        ("common", 200, 2501),
        ("seldom", 20, 26),
        ("rare", 5, 1),
        ("seldom -rare", 7, 25),
    ]:
        ids, token = [], ""
        while True:
            page = await company.ceo.SearchMessages(
                query=query, channel="pm-all", page_size=size, page_token=token
            )
            ids += [message.id for message in page.messages]
            if not (token := page.next_page_token):
                break
        assert (len(ids), ids) == (expected, sorted(set(ids), reverse=True)), query
    assert len((await company.ceo.SearchMessages(query="common", sender="ceo")).messages) == 1


async def test_a_page_or_a_catch_up_reads_no_more_rows_in_a_long_history(company):
    history = 30_000
    await company.sql(
        """INSERT INTO messaging.messages
            (channel, group_name, roles, session_id, sender, type, content, task_id, mentions, created_at)
        SELECT CASE WHEN n <= 60 THEN 'all-hands' ELSE (ARRAY['backend-cell', 'qa-all'])[n % 2 + 1] END,
            'general', '{}', n / 100, 'be-qa', 2, 'Hi', 'TASK-' || n / 10, '{}', now()
        FROM generate_series(1, $1::int) n""",
        history,
    )
    await company.sql("ANALYZE messaging.messages")

    async def rows_read():
        # A connection reports what it has read when it closes.
        await company.stop()
        company.keeper.close()
        await eventually(
            lambda: company.sql("SELECT 1 FROM pg_stat_activity WHERE usename ~ 'messaging$' HAVING count(*) = 0")
        )
        query = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'messages'"
        return (await company.sql(query))[0][0]

    before = await rows_read()
    await company.start()
    dev = await company.agent("be-dev-1")
    # Postgres may change a prepared statement's plan at its sixth use.
    for _ in range(7):
        for filters in (
            {},
            {"channel": "all-hands"},
            {"channel": "backend-cell"},
            {"task_id": "5"},
            {"session_id": 1},
        ):
            assert (await dev.ListMessages(**filters)).messages
        assert (await dev.CatchUp(task_id="5", peek=True)).message_ids
        await dev.ListChannels()

    assert 0 < await rows_read() - before < history / 2
