"""Every tool and the RPCs beside them, on a small company and a large one. `python -m bench.tour [TASKS...]`

A company has ten messages for each task.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from bench.fill import PROJECT, fill
from bench.load import McpClient, http_session
from roboco_mcp.tools import TOOLS
from tests.support.running import Roboco
from tests.support.team import PAPERWORK, commit, repository

ROUNDS, READS = 5, 8
WHY = {"reason": "The benchmark says so."}
ISSUES = {"issues": ["It shouts."]}
VERDICT = {"notes": "Sound.", "criteria": [{"id": 1, "evidence": "I ran it."}]}
PLAN = {"approach": "Write it.", "sub_tasks": ["Write it."]}
CELL = {"channel": "backend-cell"}
COMMANDS = ("--help", "status", "inbox", "task list", "task show 500", "task why 500", "runs", "costs", "flags")


class Tour:
    def __init__(self, roboco, team):
        self.roboco, self.team = roboco, team
        self.times = defaultdict(list)

    async def timed(self, name, call):
        began = time.perf_counter()
        answer = await call
        self.times[name].append((time.perf_counter() - began) * 1000)
        return answer

    async def seat(self, session, slug):
        client = McpClient(session, self.roboco.endpoints.mcp_url, (await self.team.agent(slug)).token)
        return lambda tool, label="", **arguments: self.timed(f"{tool} {label}".strip(), client(tool, **arguments))

    async def take_seats(self, session):
        slugs = ("be-dev-1", "be-qa", "be-doc", "be-pm", "main-pm", "auditor", "ceo")
        self.dev, self.qa, self.doc, self.pm, self.main_pm, self.auditor, self.ceo = [
            await self.seat(session, slug) for slug in slugs
        ]

    async def build_and_land(self, number):
        """A parent with one child, which meets each kind of detour on its way."""
        dev, qa, pm = self.dev, self.qa, self.pm
        root = {
            "task_id": (await self.ceo("initiative_create", text="Greet the guests", projects=[PROJECT]))["task"][
                "id"
            ]
        }
        await self.main_pm("task_activate", **root, acceptance_criteria=["It greets."])
        await self.main_pm("task_assign", **root, agent="be-pm", **WHY)
        created = await pm(
            "task_create", title="Greet", acceptance_criteria=["It greets."], parent_id=root["task_id"]
        )
        task = {"task_id": created["task"]["id"]}
        await self.team.walk(root["task_id"], "in_progress")
        await pm("task_update", **task, priority="P1")
        await dev("task_claim", **task)
        await dev("task_unclaim", **task)
        workspace = (await self.team.dev.ClaimTask(**task)).checkout.path
        await dev("task_plan", **task, **PLAN)
        await dev("task_start", **task)
        for _ in range(READS):
            await dev("task_progress", **task, update="One more step.")
        await dev("task_pause", **task, checkpoint="Half done.")
        await dev("task_resume", **task)
        await dev("task_block", **task, **WHY, what_needed="A port.")
        await dev("task_escalate", **task, **WHY)
        await pm("task_unblock", **task)
        await commit(workspace, {f"greet_{number}.py": "hello\n"})
        await dev("task_submit_verification", **task)
        await dev("task_create_handoff", **task, handoff="Say what it does.")
        await dev("task_submit_qa", **task, **PAPERWORK)
        await qa("task_qa_fail", **task, **ISSUES)
        await self.team.walk(task["task_id"], "awaiting_qa")
        await qa("task_qa_pass", **task, **VERDICT)
        await self.doc("task_submit_docs", **task, documentation="None needed.")
        await pm("task_request_changes", **task, **ISSUES)
        await self.team.walk(task["task_id"], "awaiting_pm_review")
        await pm("task_complete", **task, notes="Good.")
        await self.team.until(root["task_id"], "awaiting_pr_review")
        await qa("task_pr_fail", **root, **ISSUES)
        await self.team.pm.StartTask(**root)
        await pm("task_submit_up", **root)
        await qa("task_pr_pass", **root, **VERDICT)
        await self.team.pm.CompleteTask(**root)
        await self.ceo("task_reject", **root, **WHY)
        await self.team.pm.StartTask(**root)
        await self.team.pm.SubmitUp(**root)
        await self.team.walk(root["task_id"], "awaiting_ceo_approval")
        await self.ceo("task_approve", **root)
        await self.team.until(root["task_id"], "completed")
        await self.ceo("task_verify", **root)
        await self.ceo("work_recover", **task)
        await self.ceo("task_revert", **root)
        await self.ceo("task_cancel", task_id=await self.team.file(project=PROJECT), **WHY)
        return root

    async def talk(self, number):
        dev, pm = self.dev, self.pm
        for _ in range(READS):
            await dev("journal_write", type="general", content="The cart and the cache now agree.")
            await dev("message_send", **CELL, type="technical", content="The cart and the cache now agree.")
            await pm("task_create", "(a root)", title="Greet", acceptance_criteria=["It greets."], project=PROJECT)
        sent = {"message_id": (await self.team.dev.SendMessage(**CELL, content="Which port?")).message.id}
        await pm("message_reply", **sent, content="The usual one.")
        await dev("message_edit", **sent, content="Which port, please?")
        await pm("channel_group", **CELL, name=f"group-{number}", roles=["qa"])
        await pm("session_create", **CELL)
        await pm("notify_send", recipients=["be-dev-1"], content="Please look.")
        notice = await self.team.pm.SendNotification(recipients=["be-dev-1"], content="Please look again.")
        await dev("notify_ack", notification_id=notice.notifications[0].id)
        await self.main_pm("notify_broadcast", content="We ship today.")
        await dev("agent_idle")

    async def oversee(self, number):
        ceo, auditor = self.ceo, self.auditor
        repo = await repository(self.team.folder / f"extra-{number}")
        await ceo("project_create", git_url=str(repo), test_command="true")
        await ceo("project_update", slug=repo.name, description="An extra.")
        await ceo("company_pause")
        await ceo("company_resume")
        await ceo("company_raise_budget")
        await ceo("company_board_meeting", agenda="What next?")
        flag = {"severity": "info", "category": "quality", "subject": f"Subject {number}", "description": "Thin."}
        await auditor("audit_flag", **flag, evidence=["TASK-1"])
        await ceo("audit_review", id=(await self.team.ceo.ListFlags()).flags[0].id, action="acknowledge")
        await auditor("audit_spot_check")
        await auditor("audit_verify")
        await ceo("audit_request")
        await auditor("audit_report", summary="All is well.")

    async def read(self, task):
        dev, ceo = self.dev, self.ceo
        for tool in ("task_scan", "task_list", "channel_list", "notify_list", "journal_read", "project_list"):
            await dev(tool)
        for tool in (
            "notify_inbox",
            "company_status",
            "company_costs",
            "agent_runs",
            "work_list",
            "audit_trail",
            "audit_flags",
            "audit_list",
        ):
            await ceo(tool)
        await dev("task_get", **task)
        await dev("project_get", slug=PROJECT)
        await dev("channel_messages", **CELL)
        await dev("session_list", **CELL)
        for label, query in (("(common word)", "cart"), ("(rare word)", "term77")):
            await dev("task_list", f"search {label}", query=query)
            await dev("journal_search", label, query=query)
            await self.timed(f"SearchMessages {label}", self.team.ceo.SearchMessages(query=query))
        rpcs = dict.fromkeys(("GetDiff", "GetReceipt", "ListTaskHistory", "WaitForTask", "ListWorkSessions"), task)
        rpcs |= {
            name: {} for name in ("CountTasks", "GetJournalStats", "ListSpotChecks", "ListTokens", "ListForges")
        }
        rpcs |= {
            "GetServiceHealth": {"service": "task"},
            "ListParkedEvents": {"service": "task"},
            "GetEntry": {"id": 1},
            "GetMessage": {"id": 1},
        }
        for name, fields in rpcs.items():
            await self.timed(name, getattr(self.team.ceo, name)(**fields))


async def tour_of(tasks, folder):
    roboco = Roboco(folder, calls_per_minute=0)
    async with http_session() as session, roboco.up("--no-agents"):
        tour = Tour(roboco, await fill(roboco, tasks, 10 * tasks))
        await tour.take_seats(session)
        for number in range(ROUNDS):
            task = await tour.build_and_land(number)
            await tour.talk(number)
            await tour.oversee(number)
            for _ in range(READS):
                await tour.read(task)
            for command in COMMANDS:
                await tour.timed(f"roboco {command}", roboco.run(*command.split()))
    for _ in range(3):
        began = time.perf_counter()
        async with roboco.up("--no-agents"):
            tour.times["start-up"].append((time.perf_counter() - began) * 1000)
    return {name: statistics.median(times) for name, times in tour.times.items()}


async def main(sizes):
    medians = []
    for tasks in sizes:
        with tempfile.TemporaryDirectory(prefix="roboco-bench-") as folder:
            medians.append(await tour_of(tasks, Path(folder)))
    line = partial(print, sep="")
    line(f"{'median ms':36}", *(f"{tasks:>10,}" for tasks in sizes), "   ratio")
    for name in sorted(medians[-1], key=medians[-1].get, reverse=True):
        line(
            f"{name:36}",
            *(f"{size[name]:10.1f}" for size in medians),
            f"{medians[-1][name] / medians[0][name]:8.2f}",
        )
    timed = {f"roboco_{name.split()[0]}" for name in medians[-1]}
    print(
        "Not timed, as they need a running agent, a forge or a quarantine:",
        ", ".join(sorted(TOOLS.keys() - timed)),
    )


if __name__ == "__main__":
    asyncio.run(main([int(tasks) for tasks in sys.argv[1:]] or [1_000, 100_000]))
