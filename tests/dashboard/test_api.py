import asyncio
import json
import re
from contextlib import suppress
from itertools import product
from urllib.parse import quote

import httpx
from google.protobuf.message_factory import GetMessageClass
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from roboco_common.errors import Invalid
from roboco_common.protodata import from_data
from roboco_gateway import app
from roboco_gateway.openapi import OFFERED, document

# Names that exist, near misses, and what breaks parsers. None of them names a host.
WORDS = ["TASK-1", "2", "sample", "be-dev-1", "backend-cell", "task", "RUN-1", "", " ", "-1", "9" * 30, "nan"]
WORDS += ["\0", "..", "--help", "%", "{{x}}", "a & !b", "'", "é" * 300, "true", "0001-01-01T00:00:00Z"]
TEXT = st.sampled_from(WORDS)
EXTREMES = [0, 1, -1, 2**31 - 1, -(2**31), 2**31, 2**63 - 1, 10**30, 10**400, 0.5, 1e308, float("inf")]
MISFITS = [None, True, [], [None], [[1]], {}, {"paths": 1}, {"paths": [None, "é_"]}, {"a": {}}]
NUMBERS = st.sampled_from(EXTREMES)
JUNK = TEXT | NUMBERS | st.sampled_from([*MISFITS, "\ud800"])
FILTERS = (
    "query stage page_token page_size team project assigned_to agent type task_id kinds days run_id after file"
)


def values_for(schema):
    """Mostly what the schema allows, so that calls get past the gateway."""
    if "$ref" in schema:
        return values_for(document()["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    if "properties" in schema:
        # A wait would only make the test slow.
        fields = {name: values_for(each) for name, each in schema["properties"].items() if name != "wait_seconds"}
        required = {name: fields.pop(name) for name in schema.get("required", ())}
        return st.fixed_dictionaries(required, optional=fields)
    fitting = {"string": st.sampled_from(schema["enum"]) if "enum" in schema else TEXT, "boolean": st.booleans()}
    if schema.get("type") == "array":
        return st.lists(values_for(schema["items"]), max_size=2)
    return fitting.get(schema.get("type"), NUMBERS)


def request_schema(name):
    [operation] = document()["paths"][f"/api/v1/{name}"].values()
    if "requestBody" in operation:
        return operation["requestBody"]["content"]["application/json"]["schema"]
    parameters = operation["parameters"]
    return {
        "properties": {each["name"]: each["schema"] for each in parameters},
        "required": [each["name"] for each in parameters if each["required"]],
    }


def check_against_document(name, response):
    [operation] = document()["paths"][f"/api/v1/{name}"].values()
    described = operation["responses"]["200" if response.is_success else "default"]
    schema = described["content"]["application/json"]["schema"] | {"components": document()["components"]}
    Draft202012Validator(schema).validate(response.json())


async def explore(company, examples, strategy, check):
    """Hypothesis is synchronous, so it runs beside the loop that serves it."""
    headers = {"Authorization": f"Bearer {company.ceo.token}"}
    with httpx.Client(
        base_url=company.endpoints.dashboard_url, headers=headers, timeout=60, trust_env=False
    ) as http:

        @settings(max_examples=examples, phases=[Phase.generate])
        @given(strategy)
        def run(case):
            check(http, case)

        await asyncio.to_thread(run)


async def test_a_task_is_filed_and_read_with_the_names_that_users_know(team, connect):
    http = await connect(team.company)
    task = {"title": "Greet", "project": "sample", "acceptance_criteria": ["It greets."], "priority": "P1"}

    first, again = [await http.post("/api/v1/CreateTask", json=task | {"request_id": "once"}) for _ in range(2)]
    listed = await http.get("/api/v1/ListTasks?statuses=pending&statuses=Awaiting QA&open_only=true")

    assert first.json() == again.json()
    assert [(t["id"], t["status"], t["priority"]) for t in listed.json()["tasks"]] == [("TASK-1", "pending", "p1")]
    check_against_document("CreateTask", first)


async def test_a_refusal_has_its_status_its_reason_and_the_fix(team, connect):
    http = await connect(team.company)
    await team.file()

    for name, body, status, cause in (
        ("ApproveTask", '{"task_id": "1"}', 409, "pending"),
        ("GetTask", '{"task_id": "9"}', 404, "There is no TASK-9"),
        ("GetTask", '{"taskid": "1"}', 400, "Did you mean task_id?"),
        ("CreateTask", "{}", 400, "acceptance_criteria is required"),
        ("CreateTask", "{", 400, "not valid JSON"),
        ("CreateTask", "[" * 100_000, 400, "not valid JSON"),
        ("CreateTask", "[]", 400, "must be a JSON object"),
        ("AproveTask", "{}", 404, "Did you mean ApproveTask?"),
        ("CheckTokens", "{}", 404, "The CEO has no call"),
    ):
        response = await http.post(f"/api/v1/{name}", content=body)
        assert (response.status_code, cause in response.text) == (status, True), response.text
        assert set(response.json()) == {"reason", "guidance", "missing"}
    assert (await http.post("/api/v1/CreateTask", content=" " * (app.MOST_BODY_BYTES + 1))).status_code == 413


async def test_the_document_describes_each_call_in_the_protos_words(company, connect):
    served = (await (await connect(company)).get("/api/openapi.json")).json()

    assert set(served["paths"]) == {f"/api/v1/{name}" for name in OFFERED} | {"/api/login-links"}
    assert served["paths"]["/api/v1/CreateTask"]["post"]["description"].startswith("Files a task.")
    request = served["components"]["schemas"]["roboco.task.v1.CreateTaskRequest"]
    assert request["required"] == ["title", "acceptance_criteria"]
    assert request["properties"]["title"]["maxLength"] == 200
    assert request["properties"]["project"]["description"].startswith("A slug.")


async def test_events_arrive_as_they_happen_and_end_with_the_token(team, connect):
    issued = await team.ceo.IssueToken(agent="ceo")
    http = await connect(team.company, issued.secret)

    async with http.stream("GET", "/api/v1/WatchTrail?kinds=TaskCreated") as response:
        lines = (line async for line in response.aiter_lines() if line and '"entries": []' not in line)
        task_id = await team.file()
        [entry] = json.loads((await anext(lines)).removeprefix("data: "))["entries"]
        await team.ceo.RevokeToken(id=issued.token.id)
        await team.file()
        async for line in lines:
            if line == "event: refused":
                break
            await team.file()
        last = [line async for line in lines]

    assert response.headers["content-type"].startswith("text/event-stream")
    assert (entry["kind"], entry["task_id"]) == ("TaskCreated", task_id)
    assert json.loads(last[0].removeprefix("data: "))["reason"] == "EXPIRED_TOKEN"


async def test_stopping_ends_an_open_stream_cleanly(company, connect, caplog):
    http = await connect(company)

    async with http.stream("GET", "/api/v1/WatchTrail") as response:
        lines = response.aiter_lines()
        await anext(lines)
        await company.stop()
        assert "event: refused" not in [line async for line in lines]

    assert not [record for record in caplog.records if record.name == "uvicorn.error"]


def test_any_value_in_any_field_is_taken_or_refused():
    fields = {(f.type, f.is_repeated, f.message_type): f for m in OFFERED.values() for f in m.input_type.fields}
    taken = 0

    for field, value in product(fields.values(), WORDS + EXTREMES + MISFITS):
        with suppress(Invalid):
            from_data(GetMessageClass(field.containing_type), {field.name: value}).SerializeToString()
            taken += 1

    assert taken > len(fields)


async def test_no_arguments_make_a_call_fail_inside_or_answer_outside_the_document(team):
    await team.task_in("awaiting_qa")
    await team.file(backlog=True)

    # A stream does not end, and ConnectForge could take a word for a host and call it.
    for name in sorted(OFFERED.keys() - {"WatchTrail", "ConnectForge"}):

        def check(http, body, name=name):
            response = http.post(f"/api/v1/{name}", content=json.dumps(body))
            assert response.status_code < 500, f"{name}: {response.text}"
            check_against_document(name, response)

        fields = [field.name for field in OFFERED[name].input_type.fields if field.name != "wait_seconds"]
        junk = st.dictionaries(st.sampled_from(fields or ["x"]), JUNK, max_size=2)
        await explore(team.company, 8, values_for(request_schema(name)) | junk, check)


async def test_no_address_makes_a_page_fail_inside(team):
    await team.task_in("awaiting_qa")
    routes = [route.path for module in app.ROUTED for route in module.router.routes if "GET" in route.methods]
    queries = st.dictionaries(st.sampled_from(FILTERS.split()), TEXT, max_size=2)

    def check(http, case):
        route, name, query = case
        response = http.get(re.sub(r"\{\w+\}", quote(name, safe=""), route), params=query)
        assert response.status_code < 500, response.text
        assert "data-outage" not in response.text

    await explore(team.company, 250, st.tuples(st.sampled_from([*routes, "/static/{path}"]), TEXT, queries), check)
