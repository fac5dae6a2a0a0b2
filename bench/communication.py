"""Messaging and journal calls over gRPC, as their tables grow. `python -m bench.communication [MESSAGES...]`

The client and the services share one process. There is one journal entry for every ten messages.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

import roboco_common  # noqa: F401  (it must configure gRPC before anything imports that)
from roboco_bootstrap.postgres import embedded_postgres
from tests.support.company import Storage, running_company

CALLS = 100
# `common` is in every text, `often` in 1 of 100, `seldom` in 1 of 1,000, and `rare` in the first alone.
TEXT = """concat_ws(' ', 'common', 'word' || n % 5003, 'term' || n % 97, 'and some usual talk about a change',
    CASE WHEN n % 100 = 0 THEN 'often' END, CASE WHEN n % 1000 = 0 THEN 'seldom' END, CASE WHEN n = 1 THEN 'rare' END)"""
# #all-hands falls silent after the first messages, which is the hard case for its newest page.
MESSAGES = f"""INSERT INTO messaging.messages
    (channel, group_name, roles, session_id, sender, type, content, task_id, mentions, created_at)
    SELECT CASE WHEN n <= 100 THEN 'all-hands' ELSE (ARRAY['backend-cell', 'dev-all', 'qa-all'])[n % 3 + 1] END,
        'general', '{{}}', n / 100, 'be-dev-2', 2, {TEXT}, 'TASK-' || n / 10 + 1, '{{}}', now()
    FROM generate_series($1::int, $2::int) n"""
ENTRIES = f"""INSERT INTO journal.entries (agent, type, title, content, task_id, tags, keywords, by_auditor, created_at)
    SELECT (ARRAY['be-dev-1', 'be-dev-2', 'be-qa'])[n % 3 + 1], n % 5 + 1, '', {TEXT},
        'TASK-' || n / 2 + 1, '{{}}', '', false, now()
    FROM generate_series($1::int, $2::int) n"""


def workloads(dev, system):
    return {
        "send": lambda: dev.SendMessage(channel="backend-cell", content="The parser is done, and its tests pass."),
        "send with a mention": lambda: dev.SendMessage(channel="backend-cell", content="@pm which port?"),
        "page of a busy channel": lambda: dev.ListMessages(channel="dev-all"),
        "page of a quiet channel": lambda: dev.ListMessages(channel="all-hands"),
        "page of all channels": lambda: dev.ListMessages(),
        "messages of a task": lambda: dev.ListMessages(task_id="TASK-5"),
        "list channels": lambda: dev.ListChannels(),
        "catch-up": lambda: dev.CatchUp(task_id="TASK-5", peek=True),
        **{
            f"search, {word}": lambda word=word: dev.SearchMessages(query=word)
            for word in ("common", "often", "seldom", "rare")
        },
        "search in a quiet channel": lambda: dev.SearchMessages(query="common", channel="all-hands"),
        "journal write": lambda: dev.WriteEntry(content="The parser needed a second pass."),
        "journal page": lambda: dev.ListEntries(),
        **{
            f"journal search, {word}": lambda word=word: dev.SearchEntries(query=word)
            for word in ("common", "rare")
        },
        "find learnings": lambda: system.FindLearnings(text="A rare change to term7"),
    }


async def median_ms(call):
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        await call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


async def main(sizes):
    results = {}
    with tempfile.TemporaryDirectory() as name:
        async with embedded_postgres(Path(name, "postgres")) as url:
            storage = await Storage.create(url, Path(name, "storage"))
            async with running_company(
                storage, Path(name), ["messaging", "journal"], calls_per_minute=0
            ) as company:
                calls = workloads(await company.agent("be-dev-1"), company.system)
                for earlier, size in zip([0, *sizes], sizes, strict=False):
                    await company.sql(MESSAGES, earlier + 1, size)
                    await company.sql(ENTRIES, earlier // 10 + 1, size // 10)
                    await company.sql("VACUUM ANALYZE")
                    await company.sql("CHECKPOINT")
                    for workload, call in calls.items():
                        results.setdefault(workload, []).append(await median_ms(call))
    print(f"{'p50 in ms, at this many messages':34}", *(f"{size:>10,}" for size in sizes))
    for workload, times in results.items():
        print(f"{workload:34}", *(f"{ms:10.1f}" for ms in times))


if __name__ == "__main__":
    asyncio.run(main([int(size) for size in sys.argv[1:]] or [1000, 1_000_000]))
