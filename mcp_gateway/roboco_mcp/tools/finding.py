"""Tools that read tasks."""

from roboco.project.v1.evidence_pb2 import GetDiffRequest, GetReceiptRequest
from roboco.task.v1 import task_service_pb2 as pb
from roboco_common.company import snake_name
from roboco_common.errors import did_you_mean
from roboco_common.guidance import next_step
from roboco_common.paging import LARGEST_SIZE
from roboco_common.protodata import to_data
from roboco_mcp.arguments import INTEGER, TEXT, problem
from roboco_mcp.replies import Reply, as_json, excerpt, fits, minute, present, reply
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
    if found.active.id not in ("", task.id):
        step, guidance = "PAUSE", f"Call roboco_task_pause on {found.active.id}, with a checkpoint. {guidance}"
    return reply("ok", f"{task.id} comes first. {guidance}", step, **lists)


async def _diff(call: Call, task_id: str) -> str:
    diff = await call.send(GetDiffRequest(task_id=task_id))
    return str(diff.patch) + ("\n[The diff is too long to go on.]" if diff.truncated else "")


async def _receipt(call: Call, task_id: str) -> str:
    return str((await call.send(GetReceiptRequest(task_id=task_id))).receipt.markdown)


async def _history(call: Call, task_id: str) -> str:
    history = await call.send(pb.ListTaskHistoryRequest(task_id=task_id, page_size=LARGEST_SIZE))
    lines = [
        f"{minute(entry.time)} {entry.actor} {entry.action} {as_json(entry.note)}" for entry in history.entries
    ]
    return "\n".join([*lines, "[Older entries are left out.]"] if history.next_page_token else lines)


async def _workspace(call: Call, task_id: str) -> str:
    checkout = (await call.send(pb.OpenWorkspaceRequest(task_id=task_id, wait_seconds=call.patience))).checkout
    return str(checkout.path) if checkout.ready else "No checkout is ready."


PARTS = {"diff": _diff, "receipt": _receipt, "history": _history, "workspace": _workspace}


async def get(call: Call, request: pb.GetTaskRequest) -> Reply:
    part, offset = snake_name(call.arguments.get("part", "")), call.arguments.get("offset", 0)
    if part in PARTS:
        return excerpt(await PARTS[part](call, request.task_id), offset)
    request.with_children = True
    found = await call.send(request)
    view = record(found.task) | present(children=[brief(child) for child in found.children])
    if part:
        fields = to_data(found.task, defaults=True) | view
        if not call.caller.sees_all:
            del fields["auditor_notes"]
        if part not in fields:
            raise problem(f"A task has no part {part[:60]!r}. {did_you_mean(part, [*fields, *PARTS])}")
        return excerpt(fields[part] if isinstance(fields[part], str) else as_json(fields[part]), offset)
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
        part=Arg("Only this, in full: diff, history, receipt, workspace or a field", TEXT),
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
