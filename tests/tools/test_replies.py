import json

from hypothesis import given, settings
from hypothesis import strategies as st

from roboco_mcp.replies import MOST_BYTES, encode, excerpt, reply
from tests.support.mcp import begin
from tests.support.team import PAPERWORK, commit

LONG_TEXTS = st.builds(lambda text, times: text * times, st.text(max_size=5), st.integers(0, 8000))
LONG_LISTS = st.builds(lambda text, times: [{"text": text}] * times, LONG_TEXTS, st.integers(0, 60))


@settings(max_examples=30)
@given(st.dictionaries(st.sampled_from("abcd"), LONG_TEXTS | LONG_LISTS))
def test_any_reply_fits_as_whole_json_with_its_next_step(data):
    encoded = encode(reply("ok", "Go on.", "FIX", **data))

    assert len(encoded.encode()) <= MOST_BYTES
    assert json.loads(encoded).keys() == {"status", "next_step", "guidance", *data}
    assert encoded.endswith('"next_step":"FIX","guidance":"Go on."}')


@settings(max_examples=30)
@given(LONG_TEXTS)
def test_excerpts_add_up_to_the_whole_text(text):
    parts = [json.loads(encode(excerpt(text, 0)))]
    while "next_offset" in parts[-1]:
        parts.append(json.loads(encode(excerpt(text, parts[-1]["next_offset"]))))

    assert "".join(part["text"] for part in parts) == text


async def test_routine_replies_are_under_a_kilobyte(team, seats):
    dev, task, sizes = seats.dev, await team.file(description="Say hello to whoever runs it."), {}
    calls = [
        ("task_scan", {}),
        ("task_claim", {"task_id": task}),
        (
            "task_plan",
            {"task_id": task, "approach": "Write it. " * 200, "sub_tasks": ["Write it."], "start": True},
        ),
        ("task_progress", {"task_id": task, "update": "Going well. " * 100}),
        ("message_send", {"channel": "backend-cell", "type": "technical", "content": "Look. " * 500}),
        ("journal_write", {"type": "learning", "content": "I learned. " * 500}),
        ("task_list", {}),
        ("task_submit_qa", {"task_id": task, **PAPERWORK}),
    ]

    for tool, arguments in calls:
        if tool == "task_submit_qa":
            await commit((await team.get(task)).workspace, {"greet.py": "print('hello')\n"})
        await getattr(dev, tool)(**arguments)
        sizes[tool] = dev.last_size
    await dev.task_get(task_id=await team.task_in("awaiting_pm_review"))

    assert max(*sizes.values(), dev.last_size) < 1000, (sizes, dev.last_size)


async def test_a_huge_task_is_cut_short_and_can_be_read_in_full(team, seats):
    description = "\N{GRINNING FACE}" * 19_999 + "."
    task = await team.file(description=description, acceptance_criteria=[f"{n} " + "x" * 990 for n in range(30)])
    await begin(seats.dev, task)

    whole = await seats.dev.task_get(task_id=task)
    assert whole["task"]["description"].endswith("more characters]") and "part=" in whole["guidance"]
    assert len(whole["task"]["acceptance_criteria"]) == 30

    parts = [await seats.dev.task_get(task_id=task, part="description")]
    while "next_offset" in parts[-1]:
        parts.append(await seats.dev.task_get(task_id=task, part="description", offset=parts[-1]["next_offset"]))
    assert "".join(part["text"] for part in parts) == description
    assert (
        "description?" in (await seats.dev.refused(None, "task_get", task_id=task, part="descripton"))["guidance"]
    )


async def test_paging_through_long_messages_skips_and_cuts_none(seats):
    posted = [
        f"{number} " + "x" * dozens * 12 for number, dozens in enumerate([800, 1, 400, 400, 400, 1, 1, 800, 800])
    ]
    for content in posted:
        await seats.dev.message_send(channel="dev-all", type="technical", content=content)

    pages = [await seats.dev.channel_messages(channel="dev-all")]
    while token := pages[-1].get("next_page_token"):
        pages.append(await seats.dev.channel_messages(channel="dev-all", page_token=token))

    *read, welcome = [message for page in pages for message in page["messages"]]
    assert [message["content"] for message in read] == posted[::-1] and welcome["sender"] == "system"
