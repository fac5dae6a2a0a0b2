"""A run's redacted transcript: written as it happens, and read live."""

import asyncio
from contextlib import suppress
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.dialects.postgresql import insert

from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco.orchestrator.v1.run_pb2 import TranscriptEntry
from roboco_common.errors import Invalid, NotFound, Unavailable
from roboco_common.identity import Caller
from roboco_common.protodata import timestamp
from roboco_common.redaction import captured, clip
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import get_run, run_message, run_number
from roboco_orchestrator.runner import Entry
from roboco_orchestrator.tables import runs, transcripts

LONGEST_ENTRY = 16_000
PAGE = 50
# Entries that come this close together are written together.
LINGER_SECONDS = 0.05


def shown(text: str, most: int) -> str:
    """Redacted before the final cut, which could otherwise leave half of a secret that no pattern knows."""
    return clip(captured(text[: most * 4]), most)


class Recorder:
    def __init__(self, office: Office, run: int) -> None:
        self._office = office
        self._run = run
        self._count = 0
        self._unwritten: list[dict[str, Any]] = []
        self._added = asyncio.Event()

    def add(self, entry: Entry) -> None:
        self._count += 1
        where = {"run": self._run, "number": self._count, "at": self._office.clock.now()}
        what = {"kind": entry.kind, "tool": shown(entry.tool, 100), "text": shown(entry.text, LONGEST_ENTRY)}
        self._unwritten.append(where | what)
        self._added.set()

    async def keep_writing(self) -> None:
        while await self._added.wait():
            await asyncio.sleep(LINGER_SECONDS)
            self._added.clear()
            with suppress(Unavailable):
                await self.flush()

    async def flush(self) -> None:
        while batch := self._unwritten[:PAGE]:
            await self._office.db.execute(insert(transcripts).values(batch).on_conflict_do_nothing())
            del self._unwritten[: len(batch)]
            self._office.announce()


class Transcripts:
    def __init__(self, office: Office) -> None:
        self._office = office

    async def get_transcript(self, request: pb.GetTranscriptRequest, caller: Caller) -> pb.GetTranscriptResponse:
        db, number, after = self._office.db, await self._named_run(request), request.after
        of_run = transcripts.c.run == number
        if after < 0:
            after = max(0, (await db.value(select(func.max(transcripts.c.number)).where(of_run)) or 0) + after)
        page = select(transcripts).where(of_run, transcripts.c.number > after).order_by(transcripts.c.number)
        response = pb.GetTranscriptResponse()

        async def look() -> bool:
            # The run first: its last entries are written before it ends.
            run = await get_run(db, number)
            rows = await db.rows(page.limit(PAGE + 1))
            response.run.CopyFrom(run_message(run))
            response.finished = run.ended_at is not None and len(rows) <= PAGE
            response.entries.extend(
                TranscriptEntry(
                    number=row.number, time=timestamp(row.at), kind=row.kind, tool=row.tool, text=row.text
                )
                for row in rows[:PAGE]
            )
            return bool(rows) or response.finished

        await self._office.until(look, request.wait_seconds)
        return response

    async def _named_run(self, request: pb.GetTranscriptRequest) -> int:
        if request.run_id:
            return run_number(request.run_id)
        if not request.agent:
            raise Invalid("INVALID_ARGUMENT", "Name a run or an agent.")
        latest = await self._office.db.value(select(func.max(runs.c.number)).where(runs.c.agent == request.agent))
        if latest is None:
            raise NotFound("UNKNOWN_RUN", f"{request.agent} has not run yet.")
        return int(latest)
