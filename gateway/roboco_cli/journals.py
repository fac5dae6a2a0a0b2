"""Reading and searching the agents' journals."""

from typing import Annotated

from roboco.journal.v1 import journal_pb2 as pb
from roboco.journal.v1.journal_pb2_grpc import JournalServiceStub
from roboco_cli.connection import call
from roboco_cli.options import Json, Limit, OfAgent, OfTask, Query, choice, number_of
from roboco_cli.output import Part, listing, page, section
from roboco_cli.text import clock, one_line
from roboco_common.protodata import enum_label, moment

Kind = Annotated[str, choice(pb.EntryType, "--type")]


def _draw_entry(entry: pb.Entry) -> Part:
    heading = (
        clock(moment(entry.create_time)),
        entry.agent,
        enum_label(pb.EntryType, entry.type),
        entry.task_id,
        entry.title,
    )
    return section("  ".join(map(one_line, filter(None, heading))), entry.content)


def _draw(entries: list[pb.Entry]) -> Part:
    return page(*map(_draw_entry, entries)) or "No entry."


async def list_entries(
    agent: OfAgent = "", task: OfTask = "", kind: Kind = "", limit: Limit = None, as_json: Json = False
) -> None:
    """Print journal entries, newest first."""
    request = pb.ListEntriesRequest(agent=agent, task_id=task, type=number_of(pb.EntryType, kind))
    await listing(call(JournalServiceStub).ListEntries, request, "entries", _draw, limit, as_json)


async def search(
    query: Query,
    agent: OfAgent = "",
    task: OfTask = "",
    kind: Kind = "",
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Find journal entries, best first."""
    request = pb.SearchEntriesRequest(query=query, agent=agent, task_id=task, type=number_of(pb.EntryType, kind))
    await listing(call(JournalServiceStub).SearchEntries, request, "entries", _draw, limit, as_json)
