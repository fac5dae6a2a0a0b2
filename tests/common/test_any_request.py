"""Every RPC, driven from its schema: a request is answered or refused, and never breaks a service."""

import asyncio
import random
from collections import Counter

from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass

from roboco_common.errors import Internal, Refused, Unavailable
from roboco_common.health import health_of
from roboco_common.home import SERVICES
from roboco_common.protodata import is_map
from roboco_common.rpc.catalog import ALL_METHODS, call_of
from roboco_common.rpc.contract import roles_for, rule_of
from tests.support.company import eventually, refused

REQUESTS_FOR_EACH = 14
ODD_TEXT = [
    *("", " ", "0", "-1", "9" * 30, "\0", "a\r\nb", "'; DROP TABLE tasks; --", "%_\\", "a & | !b:*", "{0} {x} %s"),
    *(
        "--upload-pack=x",
        "../..",
        "$(x) `y`",
        "<b>",
        "\x1b[2J",
        "İß😀\u202e",
        "١٢",
        "@pm @be-qa",
        "token='x'",
        "x" * 190,
    ),
]
# Values that get past the first checks, by a word in the field's name.
LIKELY = {
    "project": ["sample"],
    "slug": ["sample"],
    "channel": ["backend-cell", "#All-Hands"],
    "team": ["backend", "UX/UI"],
    "cell": ["backend"],
    "service": list(SERVICES),
    "token": ["", "1", "9" * 18],
    "sha": ["", "0" * 40, "HEAD"],
    "request_id": [""],
}
NUMBERS = {
    Field.CPPTYPE_INT32: [0, 1, 1, 2, -1, 2**31 - 1, -(2**31)],
    Field.CPPTYPE_INT64: [0, 1, 1, 2, -1, 2**63 - 1, -(2**63)],
    Field.CPPTYPE_UINT32: [0, 1, 2**32 - 1],
    Field.CPPTYPE_DOUBLE: [0, 0.5, 1, -1, 1e-300, 1e300, float("nan")],
    Field.CPPTYPE_BOOL: [False, True],
}
# These would make the test wait, or reach for a remote.
LEFT_UNSET = ("wait_seconds", "git_url", "api_url", "url")


def value_for(field, chance):
    rule = rule_of(field)
    if field.enum_type:
        return chance.choice([*field.enum_type.values_by_number, *field.enum_type.values_by_number, 99])
    if field.cpp_type != Field.CPPTYPE_STRING:
        return chance.choice(NUMBERS[field.cpp_type])
    if field.type == Field.TYPE_BYTES:
        return chance.randbytes(9)
    likely = next((values for word, values in LIKELY.items() if word in field.name), None)
    likely = (
        ["1", "TASK-2", "3", "4"] if rule.task else ["be-dev-1", "be-qa", "be-pm", "ceo"] if rule.agent else likely
    )
    if likely and chance.random() < 0.9:
        return chance.choice(likely)
    return "😀" * rule.max_length if chance.random() < 0.04 else chance.choice(ODD_TEXT)


def fill(message, chance, depth=0):
    for field in message.DESCRIPTOR.fields:
        if field.name in LEFT_UNSET or depth > 2 or not (rule_of(field).required or chance.random() < 0.35):
            continue
        holder = getattr(message, field.name)
        if is_map(field):
            key, value = (value_for(part, chance) for part in field.message_type.fields)
            holder[key] = value
        elif field.message_type:
            fill(holder.add() if field.is_repeated else holder, chance, depth + 1)
        elif field.is_repeated:
            holder.extend(value_for(field, chance) for _ in range(chance.randint(1, 3)))
        else:
            setattr(message, field.name, value_for(field, chance))
    return message


async def test_no_request_from_a_user_or_an_agent_breaks_a_service(start_team):
    team = await start_team(calls_per_minute=0, short_wait_seconds=0.01)
    for status in ("completed", "awaiting_qa", "in_progress", "pending"):
        await team.task_in(status)
    roster = team.company.process.company.everyone
    people = {agent.role: await team.agent(slug) for slug, agent in reversed(roster.items())}
    faults, accepted = {}, Counter()

    methods = [method for method in ALL_METHODS if roles_for(method) & people.keys()]
    for method in sorted(methods, key=lambda method: method.name == "CancelTask"):
        chance = random.Random(method.name)
        for _ in range(REQUESTS_FOR_EACH):
            person = people[chance.choice(sorted(roles_for(method) & people.keys()))]
            request = fill(GetMessageClass(method.input_type)(), chance)
            call = call_of(person.clients, method)(request)
            try:
                await asyncio.wait_for(anext(call) if method.server_streaming else call, 60)
                accepted[method.name] += 1
            except (Internal, Unavailable) as fault:
                faults[method.name] = f"{fault.reason}: {str(request)[:300]}"
            except Refused:
                pass
            finally:
                if method.server_streaming:
                    await call.aclose()

    async def caught_up():
        health = await health_of(team.ceo.clients, SERVICES)
        return not any(service.outbox_backlog or service.consumer_lag for service in health) and health

    assert faults == {}
    assert len(accepted) > len(methods) / 2
    assert [
        (service.service, service.parked_events)
        for service in await eventually(caught_up)
        if service.parked_events
    ] == []


async def test_a_request_past_a_limit_is_refused_with_the_limit(team):
    with refused("INVALID_ARGUMENT") as refusal:
        await team.file("x" * 201, description="a\0b", acceptance_criteria=["c"] * 31)
    with refused("TOO_LARGE"):
        await team.file(description="x" * 5_000_000)

    assert refusal.value.missing == [
        "title: has 201 characters, and the most is 200.",
        "description: holds a NUL byte.",
        "acceptance_criteria: has 31 items, and the most is 30.",
    ]


async def test_an_agent_that_calls_too_often_is_told_to_wait(start_company):
    company = await start_company("task", calls_per_minute=3)
    developer = await company.agent("be-dev-1")

    with refused("RATE_LIMITED"):
        for _ in range(10):
            await developer.ScanTasks()

    assert not (await (await company.agent("be-dev-2")).ScanTasks()).HasField("next")
