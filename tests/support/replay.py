"""What a replay of the topics must leave as it is."""

from roboco_common.health import health_of
from roboco_common.home import SERVICES
from roboco_common.protodata import to_data
from tests.support.company import eventually


async def caught_up(ceo):
    """Until every service has relayed all its events, and handled all that it subscribes to."""

    problems = []

    async def quiet():
        services = await health_of(ceo.clients, SERVICES)
        problems[:] = [to_data(it) for it in services if not it.healthy or it.outbox_backlog or it.consumer_lag]
        assert not any(service.parked_events for service in services), services
        return not problems

    # An event may have moved from an outbox to the bus between two of the first round's readings.
    try:
        for _ in range(2):
            await eventually(quiet)
    except AssertionError as error:
        raise AssertionError(problems) from error


async def effects(ceo):
    agents = ["ceo", *(agent.slug for agent in (await ceo.GetStatus()).agents)]
    lists = {
        "tasks": (await ceo.ListTasks()).tasks,
        "runs": (await ceo.ListRuns()).runs,
        "flags": (await ceo.ListFlags(with_closed=True)).flags,
        "audits": (await ceo.ListAudits()).audits,
        "moves": (await ceo.SearchTrail(kinds=["TaskMoved", "LandingFinished"], page_size=200)).entries,
        "messages": (await ceo.ListMessages(channel="backend-cell")).messages,
        "wakes": [wake for agent in agents[1:] for wake in (await ceo.ListWakes(agent=agent)).wakes],
        "notices": [
            notice
            for agent in agents
            for notice in (await ceo.ListNotifications(agent=agent, include_ended=True)).notifications
        ],
    }
    return {name: [to_data(item) for item in items] for name, items in lists.items()}
