import asyncio
from contextlib import aclosing
from datetime import timedelta

import asyncpg
import pytest

from roboco.events.v1.event_pb2 import CallRefused
from roboco_audit.summaries import _LINES, kinds
from roboco_common.protodata import timestamp, to_data
from tests.support.company import refused


async def tamper(company, statements):
    """As an administrator of the database, who can switch the trigger off."""
    await company.sql(f"DO $$ BEGIN SET LOCAL session_replication_role = replica; {statements}; END $$")


@pytest.fixture
async def filled(audit):
    for number in range(5):
        await audit.refuse(f"be-dev-{number % 2 + 1}", reason=f"REASON_{number}")
    await audit.caught_up()
    return audit


async def test_the_trail_is_searched_by_task_agent_kind_and_time(audit):
    ceo = audit.company.ceo
    await audit.move("claim", "claimed")
    await audit.after(minutes=10)
    middle = timestamp(audit.company.clock.now() - timedelta(minutes=5))
    await audit.say("be-dev-2", "Hello,\nall.", task_id="TASK-1")
    await audit.refuse("be-dev-1")
    await audit.caught_up()

    async def found(**filters):
        return [entry.kind for entry in (await ceo.SearchTrail(**filters)).entries]

    assert await found(task_id="task-001") == ["MessageSent", "TaskMoved"]
    assert await found(agent=" @BE-dev-1") == ["CallRefused", "TaskMoved"]
    assert await found(agent="be-dev-1", start_time=middle) == ["CallRefused"]
    assert await found(agent="be-dev-1", end_time=middle) == ["TaskMoved"]
    [entry] = (await ceo.SearchTrail(kinds=["message-sent"], with_payloads=True)).entries
    assert entry.summary == "be-dev-2 in #backend-cell: Hello, all."
    assert to_data(entry)["payload"]["message"]["content"] == "Hello,\nall."


async def test_a_search_for_what_cannot_exist_names_the_nearest(audit):
    with refused("INVALID_ARGUMENT") as refusal:
        await audit.company.ceo.SearchTrail(kinds=["TaskMove"])
    assert "task_moved" in refusal.value.guidance
    with refused("UNKNOWN_AGENT"):
        await audit.company.ceo.SearchTrail(agent="be-dev-9")


async def test_pages_of_the_trail_hold_each_entry_once(filled):
    first = await filled.company.ceo.SearchTrail(kinds=["CallRefused"], page_size=3)
    second = await filled.company.ceo.SearchTrail(kinds=["CallRefused"], page_token=first.next_page_token)
    reasons = [entry.summary.split()[2] for entry in (*first.entries, *second.entries)]
    assert reasons == [f"REASON_{number}:" for number in (4, 3, 2, 1, 0)]
    assert second.next_page_token == ""


async def test_a_refusal_is_recorded_and_no_other_agent_reads_the_trail(audit):
    with refused("WRONG_ROLE"):
        await (await audit.company.agent("main-pm")).SearchTrail()
    await audit.caught_up()
    [entry] = (await (await audit.company.agent("auditor")).SearchTrail(agent="main-pm")).entries
    assert entry.summary.startswith("SearchTrail refused, WRONG_ROLE")


async def test_a_watcher_gets_what_is_new_and_can_go_on_where_it_stopped(filled):
    async def take(stream, count):
        entries = []
        while len(entries) < count:
            entries += (await asyncio.wait_for(anext(stream), 60)).entries
        return [entry.position for entry in entries]

    async with aclosing(filled.company.ceo.WatchTrail(kinds=["call_refused"])) as stream:
        hello = await anext(stream)
        assert not hello.entries
        async with filled.company.service("audit").db.transaction() as tx:
            for _ in range(450):
                tx.emit(CallRefused(), actor="ceo")
        seen = await take(stream, 450)
    assert seen == sorted(set(seen)) and seen[0] > hello.position

    async with aclosing(filled.company.ceo.WatchTrail(after_position=seen[99], kinds=["call_refused"])) as stream:
        assert await take(stream, 350) == seen[100:]


@pytest.mark.parametrize("statement", ["UPDATE trail SET actor = 'x'", "DELETE FROM trail", "TRUNCATE trail"])
async def test_the_services_own_role_cannot_change_the_trail_in_passing(filled, statement):
    connection = await filled.company.service("audit").db.connections.dedicated()
    try:
        with pytest.raises(asyncpg.RaiseError, match="append-only"):
            await connection.execute(statement)
    finally:
        await connection.close()


@pytest.mark.parametrize(
    "statements",
    [
        "UPDATE audit.trail SET event = overlay(event PLACING 'x' FROM length(event)) WHERE position = 3",
        "UPDATE audit.trail SET actor = 'fe-dev-1' WHERE position = 3",
        "UPDATE audit.trail SET time = time - interval '1 day' WHERE position = 3",
        "DELETE FROM audit.trail WHERE position = 3",
        "DELETE FROM audit.trail WHERE position >= 3",
        "DELETE FROM audit.trail WHERE position >= 3; UPDATE audit.trail_head SET position = 2",
        "UPDATE audit.trail SET position = 107 - position WHERE position IN (3, 4);"
        "UPDATE audit.trail SET position = position - 100 WHERE position > 100",
    ],
)
async def test_tampering_is_found_at_its_place_and_later_entries_do_not_cover_it(filled, statements):
    assert (await filled.company.ceo.VerifyTrail()).intact
    await tamper(filled.company, statements)
    before = await filled.company.ceo.VerifyTrail()
    await filled.say("be-dev-1", "Later.")
    async with aclosing(filled.company.ceo.WatchTrail(after_position=0, kinds=["MessageSent"])) as stream:
        await anext(news async for news in stream if news.entries)
    for result in (before, await filled.company.ceo.VerifyTrail()):
        assert (result.intact, result.first_bad_position) == (False, 3)


async def test_an_anchor_shows_a_trail_that_was_emptied_whole(filled):
    ceo = filled.company.ceo
    anchor = (await ceo.VerifyTrail()).anchor
    assert (await ceo.VerifyTrail(anchor=anchor)).intact
    await tamper(filled.company, "DELETE FROM audit.trail; DELETE FROM audit.trail_head")
    assert not (await ceo.VerifyTrail(anchor=anchor)).intact
    with refused("INVALID_ARGUMENT"):
        await ceo.VerifyTrail(anchor="5:nonsense")


async def test_a_secret_in_a_projects_command_is_kept_for_the_checks_and_out_of_the_trail(audited_team):
    team, audit = audited_team
    await team.add_project("other", test_command="API_KEY=madeUp4711 true")
    await audit.caught_up()
    assert "madeUp4711" in (await team.ceo.GetProject(slug="other")).project.test_command
    recorded = b"".join(row["event"] for row in await team.company.sql("SELECT event FROM audit.trail"))
    assert b"API_KEY=[REDACTED] true" in recorded and b"madeUp4711" not in recorded


def test_each_summary_fits_its_kind_of_event():
    assert all(isinstance(line(kinds()[kind]()), str) for kind, line in _LINES.items())
