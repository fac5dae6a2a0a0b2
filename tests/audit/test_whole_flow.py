"""One task, from the CEO to its merge: real processes and agents, Kafka, one connection for each service.

The model is scripted. Its developer leaks a made-up key wherever it can.
"""

import asyncio
import json
import tarfile
from dataclasses import replace
from types import SimpleNamespace

import pytest

from roboco_bootstrap.kafka import local_kafka
from roboco_bootstrap.programs import program
from roboco_bootstrap.scripted import company as scripted
from roboco_bootstrap.scripted.messages import bash, roboco
from roboco_bootstrap.scripted.scenes import play
from roboco_bootstrap.scripted.server import ScriptedModel
from roboco_common.bus import topic_of
from roboco_common.bus.kafka import KafkaBus
from roboco_common.home import SERVICES
from roboco_common.redaction import MARK
from tests.support.collector import collecting
from tests.support.company import eventually
from tests.support.replay import caught_up, effects
from tests.support.running import Roboco
from tests.support.team import Team, git, repository

SECRET = "m4deUp" + "Zq81Lk27Xv93Pw55"
KEY = f"sk-ant-api03-{SECRET}"
TOPICS = [topic_of(service) for service in SERVICES]


def leaking(scene):
    if scene.agent.startswith("be-dev") and scene.task_id:
        yield replace(bash(f"echo {KEY}; echo DB_PASSWORD={SECRET} >&2"), text=f"The key is {KEY}.")
        yield roboco("message_send", channel="backend-cell", type="dialogue", content=f'Use token = "{SECRET}"')
        yield roboco("journal_write", type="general", content=f"I found {KEY}.")
        yield roboco("message_send", channel=KEY, type="dialogue", content="Refused.")
        yield roboco("task_get", task_id=KEY)
    elif scene.agent == "auditor":
        yield roboco("audit_report", summary="A developer sent a key.")
    yield from scripted.company(scene)


async def records_on(servers):
    bus, records = KafkaBus(servers), []
    total = await bus.lag("reader", TOPICS)

    async def keep(batch):
        records.extend(batch)

    reading = asyncio.create_task(bus.consume("reader", TOPICS, keep))
    await eventually(lambda: len(records) >= total)
    reading.cancel()
    await asyncio.wait([reading])
    return records


async def take_a_task_to_its_merge(company, folder):
    team = Team()
    team.ceo, team.folder = company.ceo, folder
    repo = await repository(folder / "sample")
    await team.ceo.CreateProject(project={"slug": "sample", "git_url": str(repo), "test_command": "true"})
    await caught_up(team.ceo)
    task = await team.file("Add a sample")
    await team.until(task, "awaiting_ceo_approval")
    await team.ceo.ApproveTask(task_id=task)
    await team.until(task, "completed")

    async def at_rest():
        audits = (await team.ceo.ListAudits()).audits
        return audits and audits[0].summary and not (await team.ceo.ListRuns(live_only=True)).runs

    await eventually(at_rest)
    await caught_up(team.ceo)
    return repo


@pytest.fixture(scope="module")
async def flow(tmp_path_factory):
    folder, flow = tmp_path_factory.mktemp("flow"), SimpleNamespace()
    model = ScriptedModel(lambda request: play(leaking, request))
    with collecting() as flow.collector:
        async with local_kafka(folder / "kafka") as servers, model.serving():
            company = flow.company = Roboco(
                folder,
                model.environment | {"OTEL_EXPORTER_OTLP_ENDPOINT": flow.collector.url},
                kafka=servers,
                database_pool=1,
                run_schedules=False,
                log_format="json",
                trace_url="http://127.0.0.1:16686/trace/{trace_id}",
            )
            async with company.up():
                flow.repo = await take_a_task_to_its_merge(company, folder)
                flow.runs = list(reversed((await company.ceo.ListRuns(task_id="TASK-1")).runs))
                flow.transcript = str(await company.ceo.GetTranscript(run_id=flow.runs[0].id))
                flow.backup = folder / "backup.tar.gz"
                await company.run("backup", flow.backup)
                flow.before = (
                    await effects(company.ceo),
                    await git(flow.repo, "rev-parse", "main"),
                    len(model.requests),
                )
            flow.log, flow.spans = company.output, flow.collector.spans

            flow.records = await records_on(servers)
            bus = KafkaBus(servers)
            await asyncio.gather(*(bus.rewind(group, TOPICS) for group in TOPICS))
            flow.rewound = await bus.lag(topic_of("audit"), TOPICS)
            async with company.up():
                await caught_up(company.ceo)
                flow.after = (
                    await effects(company.ceo),
                    await git(flow.repo, "rev-parse", "main"),
                    len(model.requests),
                )
    return flow


async def test_the_whole_flow_finishes_on_a_pool_of_one_connection(flow):
    assert [run.agent for run in flow.runs] == ["be-dev-1", "be-qa", "be-doc", "be-pm"]
    assert "Add a sample" in await git(flow.repo, "log", "main")


def test_replaying_every_topic_of_kafka_makes_no_new_run_notice_flag_or_merge(flow):
    assert flow.rewound >= len(flow.records) > 20
    assert flow.after == flow.before


def test_a_leaked_key_is_flagged_and_the_auditor_reports_on_it(flow):
    [audit] = flow.before[0]["audits"]
    assert (audit["trigger"], audit["summary"]) == ("critical_flag", "A developer sent a key.")
    assert "potential_secret_exposure" in audit["facts"][0]


def test_a_leaked_key_is_in_no_topic_log_trace_metric_or_transcript(flow):
    topics = b"".join(flow.records)
    assert MARK.encode() in topics and MARK in flow.transcript
    telemetry = b"".join(body for bodies in flow.collector.bodies.values() for body in bodies)
    for place in (topics, telemetry, flow.log.encode(), flow.transcript.encode()):
        assert SECRET.lower().encode() not in place.lower()


def test_a_leaked_key_is_in_no_file_of_the_home_which_holds_the_tables(flow):
    files = {path: path.read_bytes().lower() for path in flow.company.home.path.rglob("*") if path.is_file()}
    assert any(f"i found {MARK}".lower().encode() in content for content in files.values())
    assert [path for path, content in files.items() if SECRET.lower().encode() in content] == []


async def test_a_leaked_key_is_in_no_backup(flow):
    with tarfile.open(flow.backup) as archive:
        files = [archive.extractfile(member).read() for member in archive if member.isfile()]
    [dump] = [content for content in files if content.startswith(b"PGDMP")]
    restore = await asyncio.create_subprocess_exec(await program("pg_restore"), "-f-", stdin=-1, stdout=-1)
    tables, _ = await restore.communicate(dump)
    assert f"I found {MARK}".encode() in tables
    for content in (tables, *files):
        assert SECRET.lower().encode() not in content.lower()
        assert SECRET.encode().hex().encode() not in content


def test_one_unbroken_trace_leads_from_the_ceos_call_through_every_agent(flow):
    [trace_id] = {run.trace_id for run in flow.runs}
    spans = {span.id: span for span in flow.spans if span.trace_id == trace_id}
    assert [span.name for span in spans.values() if span.parent_id not in spans] == [
        "roboco.task.v1.TaskService/CreateTask"
    ]
    assert len({span.process for span in spans.values()}) >= 3

    chain = [span for span in spans.values() if span.name == "run be-doc"]
    while chain[0].parent_id:
        chain.insert(0, spans[chain[0].parent_id])
    assert [span.name for span in chain[-6:]] == [
        "run be-qa",
        "roboco_task_qa_pass",
        "roboco.task.v1.TaskService/PassQa",
        "outbox to kafka: TaskMoved",
        "consume TaskMoved",
        "run be-doc",
    ]
    statements = [
        span for span in spans.values() if span.parent_id == chain[-4].id and span.name.startswith("SQL")
    ]
    assert any("UPDATE tasks" in span.attributes["roboco.statement"] for span in statements)


def test_a_run_is_found_by_its_task_agent_and_id_and_shows_each_model_turn(flow):
    for run in flow.runs:
        [span] = [
            span for span in flow.spans if span.name.startswith("run ") and run.id in span.attributes.values()
        ]
        assert span.attributes == {"roboco.task_id": "TASK-1", "roboco.agent": run.agent, "roboco.run_id": run.id}
        turns = [turn for turn in flow.spans if turn.parent_id == span.id and turn.name == "model turn"]
        assert len(turns) == run.model_calls > 0
        assert sum(turn.attributes["roboco.input_tokens"] for turn in turns) == run.input_tokens
        assert run.trace_url == f"http://127.0.0.1:16686/trace/{span.trace_id}"


def test_timers_and_token_checks_start_no_traces(flow):
    roots = [span for span in flow.spans if not span.parent_id]
    assert {
        json.dumps([span.name, span.attributes]) for span in roots if "roboco.agent" not in span.attributes
    } == set()
    assert "system" not in {span.attributes["roboco.agent"] for span in roots}


def test_metrics_count_calls_refusals_lag_wake_time_and_spend(flow):
    points = flow.collector.points
    assert [point.count for labels, point in points("roboco.call.duration") if "PassQa" in labels["method"]][
        -1
    ] == 1
    assert "INVALID_ARGUMENT" in {labels["reason"] for labels, _ in points("roboco.refusals")}
    assert {"audit", "orchestrator"} <= {labels["consumer"] for labels, _ in points("roboco.consumer.lag")}
    assert points("roboco.wake.duration")[-1][1].count >= len(flow.runs)
    spent = {labels["agent"]: point.as_double for labels, point in points("roboco.spend")}
    assert spent["be-qa"] == pytest.approx(flow.runs[1].cost_usd)
