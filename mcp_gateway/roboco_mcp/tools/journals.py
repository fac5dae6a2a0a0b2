"""Tools for journals."""

from typing import Any

from roboco.journal.v1 import journal_pb2 as pb
from roboco_common.protodata import enum_label, to_data
from roboco_mcp.arguments import FLAG
from roboco_mcp.replies import Reply, minute, present, reply
from roboco_mcp.tool import OVERSEERS, Arg, Call, Tool, pages

FILTERS = {
    "task_id": Arg(),
    "page_token": Arg(),
    "type": Arg(shown_to=OVERSEERS),
    "agent": Arg(shown_to=OVERSEERS),
    "page_size": Arg(shown_to=OVERSEERS),
}


def _shown(entry: pb.Entry) -> dict[str, Any]:
    return present(
        id=entry.id,
        agent=entry.agent,
        type=enum_label(pb.EntryType, entry.type),
        title=entry.title,
        content=entry.content,
        task_id=entry.task_id,
        tags=list(entry.tags),
        time=minute(entry.create_time),
    )


async def write(call: Call, request: pb.WriteEntryRequest) -> Reply:
    entry = (await call.send(request)).entry
    return reply("written", entry=present(id=entry.id, task_id=entry.task_id))


async def read(call: Call, request: pb.ListEntriesRequest) -> Reply:
    if call.arguments.get("stats"):
        return reply(
            "ok", stats=to_data(await call.send(pb.GetJournalStatsRequest(agent=request.agent)), defaults=True)
        )
    return await pages("entries", _shown)(call, request)


TOOLS = [
    Tool(
        "roboco_journal_write",
        pb.WriteEntryRequest,
        write,
        "Notes what a later run should know. A learning is shown to anyone on a similar task.",
        "type",
        "content",
        "title",
        "tags",
        task_id="Default: your current task, whose participants can read it",
        private="Link it to no task",
    ),
    Tool(
        "roboco_journal_read",
        pb.ListEntriesRequest,
        read,
        "Your recent entries, or a task's.",
        stats=Arg("Counts instead", FLAG),
        **FILTERS,
    ),
    Tool(
        "roboco_journal_search",
        pb.SearchEntriesRequest,
        pages("entries", _shown),
        "Searches your journal, your tasks' entries and everyone's learnings, best match first.",
        "query",
        **FILTERS,
    ),
]
