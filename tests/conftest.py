import gc
import os
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings

import roboco_common  # noqa: F401  (it must configure gRPC before anything imports that)
from roboco_bootstrap.kafka import local_kafka
from roboco_bootstrap.postgres import embedded_postgres
from roboco_bootstrap.scripted.server import ScriptedModel
from tests.support.company import Storage, running_company
from tests.support.firm import SETTINGS, UNAUDITED, Cast, Firm
from tests.support.team import Team

# No test may see this machine's model credentials or its RoboCo.
for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "CLAUDE", "OTEL_", "ROBOCO_")) and name != "ROBOCO_LIVE_API_KEY":
        del os.environ[name]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# As in `host.py`.
gc.set_threshold(10_000)


@pytest.fixture(scope="session")
async def postgres_url(tmp_path_factory):
    async with embedded_postgres(tmp_path_factory.mktemp("postgres")) as url:
        yield url


@pytest.fixture(scope="session")
async def kafka(tmp_path_factory):
    async with local_kafka(tmp_path_factory.mktemp("kafka")) as servers:
        yield servers


@pytest.fixture(scope="session")
async def storage(postgres_url, tmp_path_factory):
    async with Storage.created(postgres_url, tmp_path_factory.mktemp("storage")) as created:
        yield created


@pytest.fixture
async def start_company(storage, tmp_path):
    """`await start_company("task", "project", max_rework_rounds=2)`. One company for each test."""
    async with AsyncExitStack() as stack:

        async def start(*components, **options):
            return await stack.enter_async_context(running_company(storage, tmp_path, components, **options))

        yield start


@pytest.fixture
async def company(start_company):
    """Every service and the MCP gateway, with no agents spawned."""
    return await start_company()


@pytest.fixture
async def start_team(start_company, tmp_path):
    """A company with one project, `sample`. Takes the arguments of `start_company`, and `project={...}`."""

    async def start(*components, project=None, **options):
        return await Team.create(await start_company(*components, **options), tmp_path, **project or {})

    return start


@pytest.fixture
async def team(start_team):
    return await start_team()


@pytest.fixture
async def model():
    """A scripted model that plays the whole company. `model.script` is a `Cast`."""
    async with ScriptedModel(Cast()).serving() as model:
        yield model


@pytest.fixture
async def start_firm(model, monkeypatch, storage, start_team):
    """A team whose agents really run. Takes the arguments of `start_team`, and `parts={"be-dev": part}`."""

    async def start(*components, parts=(), **options):
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        model.script.parts.update(parts)
        return Firm(await start_team(*components or UNAUDITED, **SETTINGS | options), model)

    yield start
    # Shown if the test fails.
    for query in (
        "number, agent, task_id, reason, outcome, detail FROM orchestrator.runs",
        "run, tool, left(text, 500) FROM orchestrator.transcripts WHERE kind = 'tool_error'",
    ):
        print(*await storage.sql(f"SELECT {query} ORDER BY 1"), sep="\n")
