"""Events that the audit service cannot handle."""

from roboco.events.v1.event_pb2 import CallRefused
from roboco_common.bus import Record, topic_of
from tests.support.company import eventually, refused


async def parked(company, count):
    async def listed():
        events = (await company.ceo.ListParkedEvents(service="audit")).parked_events
        return len(events) >= count and events

    return await eventually(listed)


async def park_two(company):
    """One event that meets a fault in its service, and one record that is no event."""
    await company.sql("ALTER TABLE audit.trail ADD CONSTRAINT fault CHECK (actor <> 'be-qa') NOT VALID")
    try:
        await company.emit("audit", CallRefused(), actor="be-qa")
        await parked(company, 1)
        with refused("STILL_FAILING"):
            await company.ceo.ReplayParkedEvent(service="audit", id=1)
    finally:
        await company.sql("ALTER TABLE audit.trail DROP CONSTRAINT fault")
    await company.service("audit").bus.publish(topic_of("audit"), [Record("any", b"\xff no event")])
    return await parked(company, 2)
