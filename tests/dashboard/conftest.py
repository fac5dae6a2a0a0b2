from contextlib import AsyncExitStack

import pytest

from tests.support.dashboard import EVERYTHING, http_client


@pytest.fixture
async def company(start_company):
    return await start_company(*EVERYTHING)


@pytest.fixture
async def team(start_team):
    return await start_team(*EVERYTHING)


@pytest.fixture
async def connect():
    """`await connect(company)` is the CEO's HTTP client. With a token, someone else's; with "", a stranger's."""
    async with AsyncExitStack() as stack:

        async def client(company, token=None):
            return await stack.enter_async_context(
                http_client(company, company.ceo.token if token is None else token)
            )

        yield client
