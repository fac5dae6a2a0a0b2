"""The short form of `make chaos`, and proof that its checks can fail. The model is scripted."""

from collections import Counter
from random import Random

from roboco.task.v1.task_pb2 import Task
from roboco_common.lifecycle import CANCELLED, PENDING
from tests.chaos import agents, checks
from tests.chaos.clients import Clients
from tests.chaos.faults import KINDS, schedule
from tests.chaos.trial import VICTIMS, Plan, Trial
from tests.support.team import commit, git, repository

LOSE_EVERY_OTHER_EVENT = """
    CREATE FUNCTION journal.lose() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN RETURN CASE WHEN NEW.id % 2 = 0 THEN NEW END; END'
"""


async def test_ten_faults_lose_and_double_nothing(tmp_path):
    trial = Trial(Plan("postgres", tasks=3, faults=10, seed=1, seconds=240, longest_freeze=3), tmp_path)

    assert await trial.run() == []
    assert (len(trial.completed), len(trial.inflicted)) == (3, 10)
    assert all(trial.clients.acknowledged[kind] for kind in ("message", "entry", "progress", "approve"))
    assert any(trial.census.together)
    assert "Exception in ASGI application" not in trial.roboco.output


def test_the_full_form_does_everything_to_every_process_and_a_seed_repeats_it():
    for victims in VICTIMS.values():
        faults = schedule(Random(1), victims, 200, 15)

        assert faults == schedule(Random(1), victims, 200, 15) != schedule(Random(2), victims, 200, 15)
        met = Counter((fault.victim, fault.kind) for fault in faults)
        assert all(met[victim, kind] >= 3 for victim in victims for kind in KINDS)


async def test_a_broken_outbox_and_a_lost_row_are_found(team):
    clients, sql = Clients(team.company.home), team.company.sql

    async def write_twice_and_check():
        for write in clients.writes() * 2:
            await write()
        return [violation async for violation in checks.writes(clients, sql)]

    try:
        await clients.take_a_task()
        assert await write_twice_and_check() == []

        await sql(LOSE_EVERY_OTHER_EVENT)
        await sql(
            "CREATE TRIGGER lose BEFORE INSERT ON journal.outbox FOR EACH ROW EXECUTE FUNCTION journal.lose()"
        )
        [lost_event] = await write_twice_and_check()
        assert lost_event.endswith("is stored 1 times, and is in the trail 0 times.")

        await sql("DELETE FROM messaging.messages WHERE content = $1", text := clients.acknowledged["message"][0])
        assert f"{text!r} was acknowledged, and is stored 0 times." in await write_twice_and_check()
    finally:
        await sql("DROP FUNCTION IF EXISTS journal.lose CASCADE")
        await clients.close()


async def test_a_red_main_and_a_missing_or_doubled_merge_are_found(tmp_path):
    repo = await repository(tmp_path / "sample", agents.FILES)
    red = await commit(repo, {"ports/task-1": "1\n"})
    await commit(repo, {"ports/task-1": "2\n"})
    dropped = await commit(repo, {"ports/task-2": "3\n"})
    await git(repo, "reset", "--hard", "HEAD^")

    assert [
        violation async for violation in checks.landings(repo, {"TASK-1", "TASK-2"}, tmp_path / "scratch")
    ] == [
        f"Main was red at {red}.",
        "TASK-1 is completed, and is in main 2 times.",
        "TASK-2 is completed, and is in main 0 times.",
        f"Main was once at {dropped}, which it no longer holds.",
    ]


def test_a_double_run_and_a_task_that_waits_for_nothing_are_found():
    records = [
        {"number": 1, "agent": "be-qa", "conversation": "one", "started_at": 1, "ended_at": 3},
        {"number": 2, "agent": "be-qa", "conversation": "two", "started_at": 2, "ended_at": 4},
        {"number": 3, "agent": "be-pm", "conversation": "three", "started_at": 1, "ended_at": 4},
    ]
    tasks = [Task(id="TASK-1", status=PENDING), Task(id="TASK-2", status=CANCELLED)]

    assert [*checks.runs(records, {("one", "two"), ("two", "three")}), *checks.turns(tasks)] == [
        "be-qa's runs 1 and 2 overlap.",
        "be-qa had 2 processes at once.",
        "TASK-1 is open, and names no actor or wait.",
    ]
