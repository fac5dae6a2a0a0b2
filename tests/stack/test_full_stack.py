"""The compose file's processes on real Kafka: two of each, with TLS and one pooled connection for each service.

The agents are real Claude Code processes, and the model is scripted.
"""

import asyncio
import os
import ssl
from collections import Counter
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import pytest

from roboco.orchestrator.v1.run_pb2 import OUTCOME_DONE
from roboco_bootstrap.children import PYTHON, run
from roboco_bootstrap.host import COMPONENTS
from roboco_bootstrap.scripted.company import scripted_company
from roboco_bootstrap.scripted.server import ScriptedModel
from roboco_common.bus.kafka import KafkaBus, security_of
from roboco_common.errors import SetupError, Unavailable
from roboco_common.settings import Settings
from tests.support.company import eventually
from tests.support.running import Roboco, alive, family
from tests.support.team import Team, git, repository

DEPLOY = Path(__file__).parents[2] / "deploy"
STACK = ["python", "-m", "roboco_bootstrap.stack", DEPLOY / "compose.yaml", DEPLOY / "replicas.yaml"]
# Set this to 60 for an outage that outlasts every timeout of the Kafka client.
OUTAGE_SECONDS = float(os.environ.get("KAFKA_OUTAGE_SECONDS", 0))


@pytest.fixture(scope="module")
async def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full stack")
    settings = {
        "tls": True,
        "database_pool": 1,
        "run_schedules": False,
        "min_free_disk_mb": 1,
        "calls_per_minute": 0,
    }
    async with ScriptedModel(scripted_company).serving() as model:
        async with Roboco(folder, model.environment, **settings).up(command=STACK) as roboco:
            roboco.team = await Team.joining(roboco, folder)
            roboco.repo = await repository(folder / "sample")
            await roboco.run("project", "add", roboco.repo, "--test-command", "test -s README.md")
            yield roboco
            processes = family(roboco.process.pid)
        await eventually(lambda: not alive(processes))


async def runs_of(stack):
    return list(reversed((await stack.ceo.ListRuns(page_size=200)).runs))


async def land(stack, task):
    await stack.team.until(task, "awaiting_ceo_approval")
    await stack.run("task", "approve", task)
    await stack.team.until(task, "completed")


async def test_a_task_reaches_main_in_four_runs(stack):
    assert len((await stack.json("status", "--wait", 120))["agents"]) == 18

    task = await stack.json("task", "create", "Write a file", "--project", "sample", "--criterion", "It is there")
    await land(stack, task["id"])

    assert (stack.repo / "task-1.txt").exists()
    runs = await runs_of(stack)
    assert [run.agent.rstrip("-12") for run in runs] == ["be-dev", "be-qa", "be-doc", "be-pm"]
    assert {run.outcome for run in runs} == {OUTCOME_DONE}


async def test_doctor_and_the_health_checks_work(stack, tmp_path):
    async def all_is_well():
        """On a busy machine, one of the many processes can miss a probe's deadline."""
        print((result := await stack.attempt("doctor")).out)
        return result.code == 0

    await eventually(all_is_well)
    assert "already running" in await stack.refusal("up")

    environment = stack.hosts_of("task")[0].environ()
    check = [*PYTHON, "roboco_bootstrap.container", "check"]
    for name in ("postgres", "task", "mcp"):
        await run([*check, name], env=environment, log=tmp_path / "log", failure=f"{name} is not well.")
    elsewhere = environment | {"ROBOCO_HOST": "127.0.0.3"}
    with pytest.raises(SetupError, match="task does not serve"):
        await run([*check, "task"], env=elsewhere, log=tmp_path / "log", failure="")


async def test_postgres_kafka_and_grpc_want_tls_and_the_first_two_a_password(stack):
    url = stack.home.database_url("task")
    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(url, password="guess")
    with pytest.raises(asyncpg.InvalidAuthorizationSpecificationError, match="no encryption"):
        await asyncpg.connect(url.partition("?")[0], ssl=False)

    servers = stack.hosts_of("task")[0].environ()["ROBOCO_KAFKA"]
    right = security_of(Settings(tls=True), stack.home)
    assert await KafkaBus(servers, **right).brokers() == 1
    for wrong in ({"sasl_plain_password": "guess"}, {"security_protocol": "SSL"}):
        with pytest.raises(Unavailable):
            await KafkaBus(servers, **right | wrong).brokers()

    trust = ssl.create_default_context(cafile=stack.endpoints.tls_authority)
    trust.set_alpn_protocols(["h2"])
    _, connection = await asyncio.open_connection(
        "127.0.0.1", urlsplit(f"//{stack.endpoints.grpc['task']}").port, ssl=trust
    )
    connection.transport.abort()


class Writer:
    """Writes journal entries until it is stopped, and remembers which were acknowledged."""

    def __init__(self, person, name):
        self.person, self.name, self.acknowledged = person, name, []

    async def write(self):
        for number in count():
            with suppress(Unavailable):
                await self.person.WriteEntry(content=(text := f"{self.name} {number}"), private=True)
                self.acknowledged.append(text)
            await asyncio.sleep(0.1)

    async def __aenter__(self):
        self._writing = asyncio.create_task(self.write())
        return self

    async def __aexit__(self, *_):
        self._writing.cancel()
        with suppress(asyncio.CancelledError):
            await self._writing

    async def ten_more(self):
        wanted = len(self.acknowledged) + 10
        await eventually(lambda: len(self.acknowledged) >= wanted)

    async def check(self, stack, slug):
        """Each acknowledged entry is stored once, and each stored one is audited once."""
        stored = Counter(entry.content for entry in await everything(stack.ceo.ListEntries, "entries", agent=slug))
        assert {stored[text] for text in self.acknowledged} == {1}

        async def all_are_audited_once():
            trail = await everything(stack.ceo.SearchTrail, "entries", agent=slug, kinds=["EntryWritten"])
            return len(trail) == (await stack.ceo.GetJournalStats(agent=slug)).total_entries

        await eventually(all_are_audited_once)


async def everything(method, field, **request):
    items, token = [], ""
    while True:
        page = await method(**request, page_size=200, page_token=token)
        items += getattr(page, field)
        if not (token := page.next_page_token):
            return items


async def test_a_backup_under_load_needs_no_event_from_kafka(stack, tmp_path):
    async with Writer(await stack.agent("ux-dev"), "in the backup") as writer:
        await writer.ten_more()
        before = list(writer.acknowledged)
        await stack.run("backup", tmp_path / "backup.tar.gz")
    writer.acknowledged = before

    moved = Roboco(tmp_path)
    await moved.run("restore", tmp_path / "backup.tar.gz")
    async with moved.up("--no-agents"):
        await writer.check(moved, "ux-dev")
        assert (await moved.ceo.VerifyTrail()).intact


async def test_killing_a_replica_of_everything_under_load_loses_and_doubles_nothing(stack):
    async with Writer(await stack.agent("fe-dev-1"), "under load") as writer:
        tasks = [await stack.team.file(f"Write file {number}") for number in range(2)]

        async def agents_are_at_work():
            return any(run.task_id in tasks for run in await runs_of(stack))

        await eventually(agents_are_at_work)
        for component in COMPONENTS:
            replicas = stack.hosts_of(component)
            max(replicas, key=lambda process: len(process.children())).kill()
        await writer.ten_more()
        for task in tasks:
            await land(stack, task)
    await writer.check(stack, "fe-dev-1")

    for task in tasks:
        added = await git(stack.repo, "log", "--format=%H", "--first-parent", "--", f"{task.lower()}.txt")
        assert len(added.split()) == 1
        notices = await stack.ceo.ListNotifications(task_id=task, include_ended=True)
        assert set(Counter(notice.subject for notice in notices.notifications).values()) == {1}
    runs = sorted(await runs_of(stack), key=lambda run: (run.agent, run.start_time.ToMicroseconds()))
    for earlier, later in pairwise(runs):
        if earlier.agent == later.agent:
            assert 0 < earlier.end_time.ToMicroseconds() <= later.start_time.ToMicroseconds()


async def test_while_kafka_is_down_writes_go_on_and_afterwards_everything_catches_up(stack):
    [broker] = stack.hosts_of("kafka")
    # Frozen, the broker's container cannot end, and so is not started again.
    (container := broker.parent()).suspend()
    try:
        broker.kill()
        async with Writer(await stack.agent("fe-dev-2"), "in the outage") as writer:
            task = await stack.team.file("Write a file in the outage")
            await writer.ten_more()
            await asyncio.sleep(OUTAGE_SECONDS)
            await writer.ten_more()
            audited = await stack.ceo.SearchTrail(agent="fe-dev-2", kinds=["EntryWritten"])
    finally:
        container.resume()

    assert not audited.entries
    await land(stack, task)
    await writer.check(stack, "fe-dev-2")
    assert (await stack.ceo.VerifyTrail()).intact
    await stack.run("status", "--wait", 120)
