"""Keeps the disk bounded: old transcripts, conversations, wakes and marks go. Runs and their costs stay."""

import asyncio
import shutil
from datetime import timedelta

from sqlalchemy import delete, func, select, update

from roboco_orchestrator.office import Office
from roboco_orchestrator.tables import completions, marks, runs, transcripts, wakes

# Longer than the rarest schedule's period, whose mark must survive.
MARKS_KEPT = timedelta(days=400)


async def prune(office: Office) -> None:
    db, settings, now = office.db, office.settings, office.clock.now()
    oldest = now - timedelta(days=settings.transcript_days)
    newest_number = await db.value(select(func.max(runs.c.number))) or 0
    old = (runs.c.ended_at < oldest) | (runs.c.number <= newest_number - settings.transcripts_kept)
    for number in await db.values(select(runs.c.number).where(~runs.c.pruned, runs.c.settled, old)):
        async with db.transaction() as tx:
            await tx.execute(delete(transcripts).where(transcripts.c.run == number))
            await tx.execute(update(runs).where(runs.c.number == number).values(pruned=True))
    await db.execute(delete(wakes).where(wakes.c.created_at < oldest))
    await db.execute(delete(marks).where(marks.c.at < now - MARKS_KEPT))

    # Listed before the query: a run is on record before its folder exists.
    folders = list(office.conversation_folder("").glob("*"))
    completed = select(completions.c.task_id).where(completions.c.task_id == runs.c.task_id).exists()
    in_use = select(runs.c.conversation).where(~runs.c.pruned, ~runs.c.settled | ~completed)
    kept = set(await db.values(in_use))
    for folder in folders:
        if folder.name not in kept:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
