"""Models send odd arguments. What is unambiguous is taken, and the rest is refused with its cause."""

import random

import pytest

from roboco.task.v1 import task_service_pb2 as pb
from roboco_common.errors import Invalid
from roboco_mcp.arguments import read_arguments
from roboco_mcp.tools import TOOLS
from tests.support.mcp import begin, seat


def request_for(tool, given):
    tool = TOOLS[f"roboco_{tool}"]
    return tool.build(read_arguments(given, tool.arguments))


@pytest.mark.parametrize(
    ("tool", "given", "meant"),
    [
        ("task_claim", {"task_id": 7}, pb.ClaimTaskRequest(task_id="7")),
        ("task_claim", {"taskId": 7.0}, pb.ClaimTaskRequest(task_id="7")),
        ("task_claim", {" Task-ID ": ["TASK-7"]}, pb.ClaimTaskRequest(task_id="TASK-7")),
        (
            "task_plan",
            {"sub_tasks": '["a", "b"]', "start": "True"},
            pb.PlanTaskRequest(sub_tasks=["a", "b"], start=True),
        ),
        ("task_plan", {"sub_tasks": "a, then b", "start": "no"}, pb.PlanTaskRequest(sub_tasks=["a, then b"])),
        ("task_plan", {"sub_tasks": "[WIP] a", "start": None}, pb.PlanTaskRequest(sub_tasks=["[WIP] a"])),
        ("task_plan", {"approach": '["kept", "as typed"]'}, pb.PlanTaskRequest(approach='["kept", "as typed"]')),
        (
            "task_create",
            {"depends_on": "3,4", "priority": " P1 "},
            pb.CreateTaskRequest(depends_on=["3", "4"], priority=2),
        ),
        ("task_create", {"priority": 0}, pb.CreateTaskRequest(priority="PRIORITY_P0")),
        ("task_create", {"priority": "", "deadline": ""}, pb.CreateTaskRequest()),
        ("task_create", {"deadline": "1970-01-02"}, pb.CreateTaskRequest(deadline={"seconds": 86400})),
        ("task_create", {"deadline": "1970-01-02T01:00+01:00"}, pb.CreateTaskRequest(deadline={"seconds": 86400})),
        ("task_list", {"status": "Awaiting QA, blocked"}, pb.ListTasksRequest(statuses=[9, 5])),
        (
            "task_qa_pass",
            {"criteria": '[{"id": "1", "evidence": 200}]'},
            pb.PassQaRequest(criteria=[{"id": 1, "evidence": "200"}]),
        ),
        ("task_qa_pass", {"criteria": {"ID": 1.0}}, pb.PassQaRequest(criteria=[{"id": 1}])),
        ("task_pause", {"checkpoint": {"step": 3}}, pb.PauseTaskRequest(checkpoint='{"step": 3}')),
    ],
)
def test_what_is_unambiguous_is_taken(tool, given, meant):
    assert request_for(tool, given) == meant


@pytest.mark.parametrize(
    ("tool", "given", "cause"),
    [
        ("task_plan", {"subtasks": ["a"]}, "'subtasks' is no argument. Did you mean sub_tasks?"),
        ("task_scan", {"agent": "be-qa"}, "'agent' is no argument. This tool takes none."),
        ("task_claim", {"task_id": 1, "taskId": 2}, "task_id is given twice."),
        ("task_claim", {"task_id": True}, "task_id: must be text."),
        ("task_plan", {"start": "perhaps"}, "start: must be true or false."),
        ("task_plan", {"sub_tasks": ["a"] * 1001}, "sub_tasks: has 1,001 items, which is too many."),
        ("task_plan", {"sub_tasks": "[" * 10_000 + "]" * 10_000 + "\ud800"}, "surrogate"),
        ("task_create", {"task_type": "reserch"}, "Did you mean research?"),
        ("task_create", {"deadline": "01/02/2027"}, "deadline: must be a time such as"),
        ("task_qa_pass", {"criteria": ["It works."]}, "criteria: must hold objects with id and evidence."),
        ("task_qa_pass", {"criteria": [{"id": 1.5}]}, "criteria: id: must be a whole number."),
        ("task_list", {"page_size": 10**400}, "page_size: must be a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_rest_is_refused_with_its_cause(tool, given, cause):
    with pytest.raises(Invalid) as refusal:
        request_for(tool, given)

    assert cause in str(refusal.value)


async def test_names_as_models_type_them_reach_the_services(team, seats):
    await begin(seats.dev, await team.file())

    sent = await seats.dev.message_send(channel=" #Backend-Cell", type="DECISION", content=42, task_id="task-001")
    await seats.pm.notify_send(recipients="@BE-QA, be-doc", content="Soon.")

    assert (sent["message"]["channel"], sent["message"]["task_id"]) == ("backend-cell", "TASK-1")
    assert len((await seats.pm.notify_list(sent="true"))["notifications"]) == 2
    refusal = await seats.dev.refused(
        "INVALID_ARGUMENT", "task_block", task_id=1, reason="a\0b", what_needed="x" * 2001
    )
    assert refusal["missing"] == [
        "reason: holds a NUL byte.",
        "what_needed: has 2,001 characters, and the most is 2,000.",
    ]
    refusal = await seats.dev.refused("INVALID_ARGUMENT", "message_edit", content="43")
    assert refusal["missing"] == ["message_id is required."]


async def test_a_call_that_is_sent_again_writes_once(team, seats):
    task = await team.file()
    await begin(seats.dev, task)
    meta = {"claudecode/toolUseId": "toolu_1"}

    for update in ("First.", "First.", "A provider that repeats its ids."):
        await seats.dev.call("roboco_task_progress", {"task_id": task, "update": update}, meta)
    for _ in range(2):
        await seats.dev.task_progress(task_id=task, update="No id.")

    written = [note.text for note in (await team.get(task)).progress_updates]
    assert written == ["First.", "A provider that repeats its ids.", "No id.", "No id."]


TEXTS = [
    "1",
    "2",
    "TASK-1",
    "be-dev-1",
    "@be-pm",
    "backend-cell",
    "backend",
    "sample",
    "diff",
    "ceo",
    "Some words.",
]
ODD = [
    None,
    "",
    " ",
    True,
    0,
    -1,
    2**31 - 1,
    -(2**31) + 1,
    2**63,
    1e308,
    0.5,
    [],
    {},
    [[]],
    [None],
    [{}],
    {"a": 1},
    "\0",
    "'\"\\%_",
]
ODD += [
    "-x",
    "9999-12-31T23:59:59Z",
    "0001-01-01",
    "[1",
    "\N{GRINNING FACE}" * 3000,
    "x" * 30_000,
    "\n\n",
    "<b>&|!:*",
]


def value_for(schema, dice):
    if dice.random() < 0.15:
        return dice.choice(ODD)
    if "enum" in schema:
        return dice.choice(schema["enum"])
    match schema.get("format", schema["type"]):
        case "array":
            return [value_for(schema["items"], dice) for _ in range(dice.randint(0, 2))]
        case "object":
            return {name: value_for(inner, dice) for name, inner in schema["properties"].items()}
        case "boolean":
            return dice.random() < 0.5
        case "integer" | "number":
            return dice.choice([1, 1, 2, 50, -3, 2**31 - 1])
        case "date-time":
            return "2030-01-01T00:00:00Z"
    return dice.choice(TEXTS)


async def test_no_arguments_make_any_tool_fail(start_team):
    """Each reply is held to its shape and size, and must not be an internal error."""
    team = await start_team(short_wait_seconds=0.01, calls_per_minute=0)
    await team.task_in("awaiting_qa")
    await team.task_in("in_progress")
    roster, dice, accepted = team.company.process.company, random.Random(1), set()
    members = {agent.role: await seat(team.company, agent.slug) for agent in reversed(roster.everyone.values())}
    # Anything else would be taken for an address to fetch, or a command to run.
    usual = {"git_url": [str(team.repo), str(team.folder / "none")], "task_id": ["1", 2, "TASK-3"]}
    # With names that exist, a call gets past the first look-up.
    usual |= {"channel": ["all-hands"], "slug": ["sample"], "agent": ["be-dev-2"], "recipients": ["main-pm"]}

    for tool in [tool for _ in range(5) for tool in TOOLS.values()]:
        given = {}
        for name, argument in tool.arguments.items():
            if dice.random() < (0.95 if argument.required else 0.25) and not name.endswith("_command"):
                is_usual = name == "git_url" or (name in usual and dice.random() < 0.8)
                given[name] = dice.choice(usual[name]) if is_usual else value_for(argument.schema, dice)
        reply = await members[dice.choice(sorted(tool.roles))].call(tool.name, given)
        if reply["status"] != "rejected":
            accepted.add(tool.name)

    assert len(accepted) > len(TOOLS) / 2
