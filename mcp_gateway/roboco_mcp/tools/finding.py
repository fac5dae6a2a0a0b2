"""Tools that read tasks."""

from roboco.project.v1.evidence_pb2 import GetDiffRequest, GetReceiptRequest
from roboco.task.v1 import task_service_pb2 as pb
from roboco_common.errors import did_you_mean
from roboco_common.guidance import next_step
from roboco_common.protodata import to_data
from roboco_mcp.arguments import INTEGER, TEXT, problem
from roboco_mcp.replies import Reply, as_text, excerpt, fits, reply
from roboco_mcp.tasks import brief, record, task_reply
from roboco_mcp.tool import OVERSEERS, Arg, Call, Tool, pages

SHOWN_BY_SCAN = 5


async def scan(call: Call, request: pb.ScanTasksRequest) -> Reply:
    found = await call.send(request)
    lists = {
        name: [brief(task) for task in getattr(found, name)[:SHOWN_BY_SCAN]]
        for name in ("paused_tasks", "assigned_tasks", "available_tasks")
    }
    task = found.next if found.HasField("next") else found.active
    if not task.id:
        idle = " Call roboco_agent_idle." if call.caller.run_id else ""
        return reply("ok", f"No task needs you now.{idle}", "IDLE", **lists)
    step, guidance = next_step(task, call.caller)
    return reply("ok", f"{task.id} comes first. {guidance}", step, **lists)


async def get(call: Call, request: pb.GetTaskRequest) -> Reply:
    part, offset = call.arguments.get("part", "").strip().lower(), call.arguments.get("offset", 0)
    if part == "diff":
        diff = await call.send(GetDiffRequest(task_id=request.task_id))
        return excerpt(diff.patch + ("\n[The diff is too long to go on.]" if diff.truncated else ""), offset)
    if part == "receipt":
        return excerpt((await call.send(GetReceiptRequest(task_id=request.task_id))).receipt.markdown, offset)
    if part == "history":
        history = await call.send(pb.ListTaskHistoryRequest(task_id=request.task_id, page_size=200))
        return excerpt(as_text([to_data(entry) for entry in history.entries]), offset)
    request.with_children = True
    found = await call.send(request)
    view = record(found.task) | (
        {"children": [brief(child) for child in found.children]} if found.children else {}
    )
    if part:
        fields = to_data(found.task, defaults=True) | view
        if part not in fields:
            raise problem(
                f"A task has no part {part[:60]!r}. {did_you_mean(part, [*fields, 'diff', 'history', 'receipt'])}"
            )
        return excerpt(as_text(fields[part]), offset)
    answer = task_reply(call, found.task, view)
    if not fits(answer):
        answer["guidance"] += " To read a field that was cut short, call again with part=FIELD."
    return answer


TOOLS = [
    Tool(
        "roboco_task_scan",
        pb.ScanTasksRequest,
        scan,
        "What you can act on, most pressing first: paused, assigned, then free tasks.",
    ),
    Tool(
        "roboco_task_get",
        pb.GetTaskRequest,
        get,
        "A task with its criteria, plan, notes, feedback, checks and children.",
        "task_id",
        part=Arg("Only this, in full: diff, history, receipt or a field", TEXT),
        offset=Arg(kind=INTEGER),
    ),
    Tool(
        "roboco_task_list",
        pb.ListTasksRequest,
        pages("tasks", brief),
        "Lists or searches tasks, newest first.",
        "query",
        "assigned_to",
        "team",
        "open_only",
        "page_token",
        status=Arg("Such as blocked", field="statuses", schema=TEXT.schema),
        project=Arg(shown_to=OVERSEERS),
        parent_id=Arg(shown_to=OVERSEERS),
        next_actor=Arg(shown_to=OVERSEERS),
        page_size=Arg(shown_to=OVERSEERS),
    ),
]
