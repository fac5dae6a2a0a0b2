"""Each page's time, and how soon a change shows in Chromium. `python -m bench.pages [TASKS MESSAGES]`"""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.fill import PROJECT, fill
from roboco_gateway.pages.inbox import PAGE_SIZE
from tests.support.dashboard import chromium, http_client, login_link
from tests.support.running import running_roboco

REQUESTS, CHANGES = 30, 10
# Closer changes count as a burst, for which a page is fetched once a second.
SECONDS_BETWEEN_CHANGES = 2.5
CODE = "".join(
    f"def part_{n}(value: int) -> str:\n    return f'{{value + {n}}} parts'  # Part {n}.\n" for n in range(100)
)
PAGES = """/ /board /board?query=cart /board?query=term7 /board?stage=done /board?assigned_to=be-dev-1 /new/task
    /tasks/{task} /tasks/{task}/changes /tasks/{task}/patch /tasks/{task}/receipt /tasks/TASK-500/journal
    /tasks/TASK-500/runs /tasks/{parent} /company /agents/be-dev-1 /runs /channels /channels/backend-cell
    /channels?query=cart /channels?query=term7 /journals /journals?query=cart /audit /audit/reports /audit/trail /costs
    /costs?days=90 /costs.csv /projects /projects/{project} /reference"""
SEEN_AT = """text => { window.seen = new Promise(done => new MutationObserver(
    () => document.body.textContent.includes(text) && done(Date.now())
).observe(document.body, {subtree: true, childList: true, characterData: true})) }"""


def report(name, times):
    print(f"{name:34} p50 {statistics.median(times):6.1f} ms   worst {max(times):6.1f} ms", flush=True)


async def time_page(http, address):
    began = time.perf_counter()
    response = (await http.get(address)).raise_for_status()
    assert "data-outage" not in response.text, address
    return (time.perf_counter() - began) * 1000


async def time_change(page, text, change):
    """From just before the call that changes something to the page's showing it."""
    await asyncio.sleep(SECONDS_BETWEEN_CHANGES)
    await page.evaluate(SEEN_AT, text)
    began = time.time() * 1000
    await change(text)
    return await page.evaluate("window.seen") - began


async def main(tasks=10_000, messages=100_000):
    with tempfile.TemporaryDirectory(prefix="roboco-bench-") as folder:
        async with running_roboco(Path(folder), "--no-agents") as roboco:
            team = await fill(roboco, tasks, messages)
            for _ in range(PAGE_SIZE):
                task = await team.task_in("awaiting_ceo_approval", files={"parts.py": CODE}, project=PROJECT)
            parent, children = await team.file(project=PROJECT, assigned_to="be-pm"), []
            for number in range(10):
                children.append(await team.file(f"Part {number}", parent_id=parent, depends_on=children[-2:]))
            print(f"{tasks:,} tasks, {messages:,} messages, a full page of approvals, and a diff of 200 lines")

            async with http_client(roboco, roboco.ceo.token) as http:
                report("the first request", [await time_page(http, "/")])
                for address in PAGES.format(task=task, parent=parent, project=PROJECT).split():
                    await time_page(http, address)
                    report(address, [await time_page(http, address) for _ in range(REQUESTS)])

            changes = {
                "/board": lambda text: team.file(text, project=PROJECT),
                "/channels/backend-cell": lambda text: team.dev.SendMessage(channel="backend-cell", content=text),
                f"/tasks/{parent}": lambda text: team.ceo.UpdateTask(task_id=parent, title=text),
            }
            async with chromium() as browser:
                page = await browser.new_page()
                for address, change in changes.items():
                    await page.goto(await login_link(roboco, address))
                    await page.wait_for_selector("[data-stream=live]")
                    times = [await time_change(page, f"News {address} {n}.", change) for n in range(CHANGES)]
                    report(f"a change on {address}", times)


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
