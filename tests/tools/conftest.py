from types import SimpleNamespace

import pytest

from tests.support.mcp import seat

SLUGS = {
    "dev": "be-dev-1",
    "dev2": "be-dev-2",
    "qa": "be-qa",
    "doc": "be-doc",
    "pm": "be-pm",
    "main_pm": "main-pm",
    "owner": "product-owner",
    "marketing": "head-marketing",
    "auditor": "auditor",
    "fe_dev": "fe-dev-1",
    "fe_pm": "fe-pm",
    "ceo": "ceo",
}


@pytest.fixture
async def seats(team):
    """The members of `team`'s company, each with its own tools over MCP."""
    return SimpleNamespace(**{name: await seat(team.company, slug) for name, slug in SLUGS.items()})
