"""Fills a running company with a year of history: `await fill(roboco, tasks=100_000, messages=1_000_000)`.

A few tasks are walked through the real services. The rest are copies of them, written straight into the tables with
their timelines, four runs and two journal entries each. The copies have no commits, notices or trail entries.
"""

import random
from contextlib import asynccontextmanager
from uuid import uuid4

import asyncpg

from roboco.task.v1.task_pb2 import Task
from roboco_bootstrap.company import load_company
from roboco_common.taskids import task_id, task_number
from tests.support.team import Team

PROJECT = "history"
# Of every 100 tasks, how many have each status.
MIX = {"completed": 94, "cancelled": 2, "pending": 2, "backlog": 1, "awaiting_qa": 1}
# Each is in about a fifth of the texts. `term0` to `term4999` are in one of 5,000.
COMMON_WORDS = ("parser", "cache", "retry", "window", "header", "schema", "login", "order", "cart", "invoice")

TEXT = f"""initcap((ARRAY{list(COMMON_WORDS)})[n % 10 + 1]) || ' and ' || (ARRAY{list(COMMON_WORDS)})[n / 10 % 10 + 1]
    || ' now agree on `term' || n % 5000 || '`. I ran the **whole** suite on change ' || n || ', and it passes.'"""
AGE = "now() - interval '365 days' * (1 - n::float / $1::int) - interval '1 day'"
TASK = "'TASK-' || (1 + (n - 1)::bigint * $2::int / $1::int)"
AGENT = "($3::text[])[n % cardinality($3::text[]) + 1]"

MESSAGES = f"""INSERT INTO messages
    (channel, group_name, roles, session_id, sender, type, content, task_id, mentions, created_at)
    SELECT ($4::text[])[n % cardinality($4::text[]) + 1], 'general', '{{}}', n / 100, {AGENT}, n % 6 + 1, {TEXT}, {TASK},
        '{{}}', {AGE}
    FROM generate_series(1, $1::int) n"""
ENTRIES = f"""INSERT INTO entries (agent, type, title, content, task_id, tags, keywords, by_auditor, created_at)
    SELECT {AGENT}, n % 5 + 1, '', {TEXT}, {TASK}, '{{}}', '', false, {AGE} FROM generate_series(1, $1::int) n"""
RUNS = f"""WITH made AS (
        INSERT INTO runs (agent, role, team, task_id, task_version, task_advances, reason, model, conversation, resumed,
            trial, state, started_at, lease_until, ended_at, outcome, settled, pruned, cost_usd, model_calls)
        SELECT {AGENT}, 'developer', 'backend', {TASK}, 1, 1, 'claim', 'sonnet', '', false, false, 1, {AGE}, now(), {AGE},
            1, true, true, n % 50 / 100.0, 9
        FROM generate_series(1, $1::int) n RETURNING number, ended_at, cost_usd
    ) INSERT INTO spending (day, run, cost_usd) SELECT ended_at::date, number, cost_usd FROM made"""
TASKS = """INSERT INTO tasks (number, uuid, status, project, team, assigned_to, uses_slot, next_actor, rank, due_at, words,
        basic, whole)
    SELECT copy.number, copy.uuid, status, project, team, assigned_to, uses_slot, next_actor, rank, due_at,
        to_tsvector('english', copy.title), copy.basic, copy.whole
    FROM unnest($1::int[], $2::int[], $3::uuid[], $4::text[], $5::bytea[], $6::bytea[])
        copy(number, model, uuid, title, basic, whole) JOIN tasks ON tasks.number = copy.model"""
HISTORY = """INSERT INTO history SELECT copy.number, version, entry
    FROM unnest($1::int[], $2::int[]) copy(number, model) JOIN history ON history.task = copy.model"""


@asynccontextmanager
async def schema_of(roboco, service):
    connection = await asyncpg.connect(roboco.home.database_url(service))
    try:
        await connection.execute(f"SET search_path = {service}; SET statement_timeout = 0")
        yield connection
        for table in await connection.fetch("SELECT tablename FROM pg_tables WHERE schemaname = $1", service):
            await connection.execute(f"VACUUM ANALYZE {table[0]}")
    finally:
        await connection.close()


async def _models(team):
    """The numbers of one real task in each status of the mix."""
    models = {
        "backlog": await team.file(project=PROJECT, backlog=True),
        "cancelled": await team.file(project=PROJECT),
    }
    await team.ceo.CancelTask(task_id=models["cancelled"], reason="No longer needed.")
    for status in ("completed", "awaiting_qa", "pending"):
        models[status] = await team.task_in(status, project=PROJECT)
    return [task_number(models[status]) for status in MIX]


async def _copy_tasks(db, models, count):
    stored = await db.fetch("SELECT number, basic, whole FROM tasks WHERE number = ANY($1)", models)
    views = {number: [Task.FromString(view) for view in both] for number, *both in stored}
    first, chance = await db.fetchval("SELECT max(number) + 1 FROM tasks"), random.Random(0)

    def copy(number):
        [model] = chance.choices(models, MIX.values())
        title = f"Mend the {' and '.join(chance.sample(COMMON_WORDS, 2))} for term{number % 5000}"
        own = {"id": task_id(number), "uuid": str(uuid4()), "title": title}
        for view in views[model]:
            view.MergeFrom(Task(**own))
        return number, model, own["uuid"], title, *(view.SerializeToString() for view in views[model])

    await db.execute("SELECT setval('tasks_number_seq', greatest($1::int, $2::int))", count, first - 1)
    for start in range(first, count + 1, 5000):
        columns = list(zip(*map(copy, range(start, min(start + 5000, count + 1))), strict=True))
        await db.execute(TASKS, *columns)
        await db.execute(HISTORY, *columns[:2])


async def fill(roboco, tasks, messages):
    """Brings a company that spawns no agents up to this many tasks. Returns a `Team` to do more with."""
    company, folder = load_company(roboco.home), roboco.home.path.with_name("filled")
    team = await Team.joining(roboco, folder)
    await team.add_project(PROJECT)
    agents = company.having("developer")
    async with schema_of(roboco, "task") as db:
        await _copy_tasks(db, await _models(team), tasks)
    async with schema_of(roboco, "messaging") as db:
        await db.execute(MESSAGES, messages, tasks, agents, list(company.channels))
    async with schema_of(roboco, "journal") as db:
        await db.execute(ENTRIES, 2 * tasks, tasks, agents)
    async with schema_of(roboco, "orchestrator") as db:
        await db.execute(RUNS, 4 * tasks, tasks, agents)
    return team
