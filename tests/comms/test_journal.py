import pytest

from roboco.events.v1.journal_events_pb2 import EntryWritten
from roboco.journal.v1 import journal_pb2 as pb
from tests.support.comms import AGENTS, deliver, moved, people
from tests.support.company import refused

LEARNING = pb.ENTRY_TYPE_LEARNING


@pytest.fixture
async def company(start_company):
    return await start_company("journal", "task")


def contents(response):
    return [entry.content for entry in response.entries]


async def test_entries_of_every_type_come_back_newest_first_and_are_counted(company):
    dev, qa = await people(company, "be-dev-1", "be-qa")
    for kind in pb.EntryType.values():
        await dev.WriteEntry(type=kind, content=f"entry {kind}", tags=["SQL", "sql"])
    await qa.WriteEntry(content="mine")

    first = await dev.ListEntries(page_size=4)
    second = await dev.ListEntries(page_size=4, page_token=first.next_page_token)
    stats = await dev.GetJournalStats()

    assert contents(first) + contents(second) == [f"entry {kind}" for kind in (6, 5, 4, 3, 2, 1, 0)]
    assert (first.entries[0].tags, second.next_page_token) == (["sql"], "")
    assert contents(await company.ceo.ListEntries(type=LEARNING)) == ["entry 4"]
    assert dict(stats.entries_by_type) == {
        "general": 2,
        "task_reflection": 1,
        "decision": 1,
        "learning": 1,
        "struggle": 1,
        "interruption": 1,
    }
    assert (stats.total_entries, stats.last_entry_time) == (7, first.entries[0].create_time)
    assert dict((await company.ceo.GetJournalStats()).entries_by_agent) == {"be-dev-1": 7, "be-qa": 1}
    with refused("PRIVATE_JOURNAL"):
        await qa.GetJournalStats(agent="be-dev-1")


async def test_everyone_reads_exactly_what_is_open_to_them_by_every_route(company):
    dev, auditor = await people(company, "be-dev-1", "auditor")
    await deliver(company, "journal", moved("awaiting_qa", "be-qa"))
    written = [
        await dev.WriteEntry(content="note private"),
        await dev.WriteEntry(content="note linked", task_id="1"),
        await dev.WriteEntry(content="note learning", type=LEARNING),
        await auditor.WriteEntry(content="note audit", type=LEARNING, task_id="1"),
    ]
    expected = dict.fromkeys(AGENTS, "learning") | {
        "be-dev-1": "learning linked private",
        "be-qa": "learning linked",
        "be-pm": "learning linked",
        "auditor": "audit learning linked private",
        "ceo": "audit learning linked private",
    }

    for slug, names in expected.items():
        [reader] = await people(company, slug)
        allowed = [f"note {name}" for name in names.split()]
        listed = [await reader.ListEntries(agent=author) for author in ("auditor", "be-dev-1")]
        assert contents(listed[0]) + contents(listed[1]) == allowed, slug
        assert sorted(contents(await reader.SearchEntries(query="note"))) == allowed, slug
        for entry in (response.entry for response in written):
            if entry.content in allowed:
                assert (await reader.GetEntry(id=entry.id)).entry == entry
            else:
                with refused("UNKNOWN_ENTRY"):
                    await reader.GetEntry(id=entry.id)
    assert (await company.system.FindLearnings(text="note")).learnings == ["note learning"]


async def test_an_entry_takes_its_authors_current_task_unless_it_is_private(company):
    dev = await company.agent("be-dev-1")
    await deliver(company, "journal", moved("in_progress", "be-dev-1"))
    await deliver(company, "journal", moved("blocked", "be-pm", id="TASK-2"))

    assert (await dev.WriteEntry(content="a")).entry.task_id == "TASK-1"
    assert (await dev.WriteEntry(content="b", task_id="task-009")).entry.task_id == "TASK-9"
    assert (await dev.WriteEntry(content="c", private=True)).entry.task_id == ""
    await deliver(company, "journal", moved("awaiting_qa", "be-qa"))
    assert (await dev.WriteEntry(content="d")).entry.task_id == "TASK-2"
    assert contents(await dev.ListEntries(task_id="1")) == ["a"]


async def test_search_puts_the_best_match_first_and_pages_in_that_order(company):
    dev = await company.agent("be-dev-1")
    await dev.WriteEntry(title="Migrations", content="titled")
    await dev.WriteEntry(content="migrate, then migrate again")
    await dev.WriteEntry(content="a long day with caches, queues, locks and one migration")
    await dev.WriteEntry(content="lunch")

    first = await dev.SearchEntries(query="Migrating", page_size=2)
    second = await dev.SearchEntries(query="Migrating", page_size=2, page_token=first.next_page_token)

    assert contents(first) == ["titled", "migrate, then migrate again"]
    assert (len(second.entries), second.next_page_token) == (1, "")
    assert len((await dev.SearchEntries(query="migration cache")).entries) == 1
    assert len((await dev.SearchEntries(query="migration -cache")).entries) == 2
    assert contents(await dev.SearchEntries(query="what about lunch yesterday")) == ["lunch"]
    for odd in (
        "the",
        "'); drop table entries; --",
        "a:* & !(",
        '"lunch yesterday"',
        "-" * 400,
        "- " * 200,
        "-_" * 200,
        "-(" * 200,
        "(" * 400,
    ):
        assert contents(await dev.SearchEntries(query=odd)) == [], odd


async def test_a_submission_that_comes_again_stores_its_reflections_once(company):
    dev, auditor = await people(company, "be-dev-1", "auditor")
    await dev.WriteEntry(content="earlier", task_id="1", request_id="once")
    await dev.WriteEntry(content="earlier", task_id="1", request_id="once")
    await auditor.WriteEntry(content="unseen", task_id="1")

    for reflections in (["went well", "went well"], ["went well"], []):
        added = await company.system.AddTaskEntries(task_id="1", agent="be-dev-1", contents=reflections)
        assert added.task_entry_count == 2
    assert [event.actor for event, _ in await company.events(EntryWritten)] == ["be-dev-1", "auditor", "be-dev-1"]


async def test_learnings_match_by_any_word_and_are_cut_short(company):
    dev = await company.agent("fe-dev-1")
    await dev.WriteEntry(type=LEARNING, title="Greetings", content="need a locale " * 100)
    await dev.WriteEntry(type=LEARNING, content="unrelated")
    await dev.WriteEntry(content="a private greeting")

    [learning] = (await company.system.FindLearnings(text="Add a greeting -- or not", limit=5)).learnings

    assert (learning[:24], len(learning)) == ("Greetings: need a locale", 300)
    assert (await company.system.FindLearnings(text="")).learnings == []
