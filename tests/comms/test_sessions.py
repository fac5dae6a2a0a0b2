import asyncio
from datetime import timedelta

import pytest

from roboco.events.v1.messaging_events_pb2 import SessionClosed
from roboco.messaging.v1 import messaging_pb2 as pb


@pytest.fixture
async def company(start_company):
    """With an empty session in #pm-all."""
    company = await start_company("messaging")
    await say(company)
    await company.ceo.CreateSession(channel="pm-all")
    return company


async def say(company, content="Hi"):
    return (await company.ceo.SendMessage(channel="pm-all", content=content)).message.session_id


async def sessions(company):
    """The count and the end of each session after the first, oldest first."""
    listed = (await company.ceo.ListSessions(channel="pm-all")).sessions
    assert listed[-1].end_reason == pb.BOUNDARY_REQUESTED
    return [(session.message_count, session.end_reason) for session in reversed(listed[:-1])]


async def test_a_session_holds_100_messages_however_many_send_at_once(company):
    ids = await asyncio.gather(*(say(company) for _ in range(205)))

    full = (100, pb.BOUNDARY_MESSAGE_COUNT)
    assert await sessions(company) == [full, full, (5, 0)]
    assert [ids.count(session) for session in sorted(set(ids))] == [100, 100, 5]
    assert len(await company.events(SessionClosed)) == 3


async def test_a_session_holds_50000_characters(company):
    for content in ["é" * 10_000] * 5 + ["x"]:
        await say(company, content)

    assert await sessions(company) == [(5, pb.BOUNDARY_CONTENT_LENGTH), (1, 0)]


async def test_a_session_ends_after_300_silent_seconds_and_shows_that_at_once(company):
    await say(company)
    company.clock.advance(timedelta(seconds=240))
    await say(company)
    company.clock.advance(timedelta(seconds=301))
    assert await sessions(company) == [(2, pb.BOUNDARY_TIMEOUT)]

    company.clock.advance(timedelta(hours=1))
    await say(company)
    assert await sessions(company) == [(2, pb.BOUNDARY_TIMEOUT), (1, 0)]


async def test_a_busy_session_ends_after_30_minutes(company):
    for _ in range(9):
        await say(company)
        company.clock.advance(timedelta(minutes=4))

    assert await sessions(company) == [(8, pb.BOUNDARY_TIME_WINDOW), (1, 0)]


async def test_a_message_longer_than_any_session_is_still_sent(start_company):
    company = await start_company("messaging", session_max_characters=5)

    assert len({await say(company, "too long") for _ in range(2)}) == 2
