import pytest

from tests.support.auditing import Auditing

QUIET = {"audit_interval_hours": 0, "run_schedules": False}


@pytest.fixture
async def audit(start_company):
    """The audit service, with the inbox that it delivers to. No regular audit runs."""
    return Auditing(await start_company("audit", "notification", **QUIET))


@pytest.fixture
async def audited_team(start_team):
    team = await start_team("audit", "notification", "task", "project", "journal", **QUIET)
    return team, Auditing(team.company)
