"""Finished tasks and learnings that bear on a task."""

import asyncio
from contextlib import suppress

from sqlalchemy import text

from roboco.journal.v1.journal_pb2 import FindLearningsRequest
from roboco.journal.v1.journal_pb2_grpc import JournalServiceStub
from roboco.task.v1.task_pb2 import Task
from roboco_common.errors import Refused
from roboco_task.store import Store

MOST = 3
PATIENCE_SECONDS = 1.0

# Any of the title's words, among the project's newest finished tasks, so that the work has a bound.
_SIMILAR = text("""
    SELECT basic FROM
        (SELECT basic, words, number FROM tasks WHERE project = :project AND status = 'completed'
            ORDER BY number DESC LIMIT 500) AS finished,
        CAST(replace(CAST(plainto_tsquery('english', :title) AS text), ' & ', ' | ') AS tsquery) AS query
    WHERE words @@ query ORDER BY ts_rank(words, query) DESC, number DESC LIMIT :most
""")


async def related_to(store: Store, task: Task) -> list[str]:
    """As much as can be found quickly. It never fails."""
    related: list[str] = []
    with suppress(Refused, TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            similar = await store.db.values(_SIMILAR, project=task.project, title=task.title, most=MOST)
            related += [f"{other.id} (completed): {other.title}" for other in map(Task.FromString, similar)]
            journal = store.process.clients(JournalServiceStub)
            found = await journal.FindLearnings(FindLearningsRequest(text=task.title, limit=MOST))
            related += [f"Learning: {learning}" for learning in found.learnings]
    return related
