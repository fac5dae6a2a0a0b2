"""Runs, what they cost, and the budgets."""

import sys
from typing import Annotated

import typer

from roboco.orchestrator.v1 import orchestrator_pb2 as pb
from roboco.orchestrator.v1 import run_pb2
from roboco.orchestrator.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from roboco_cli.connection import call
from roboco_cli.options import Json, Limit, OfAgent, OfTask, Watch, dollars
from roboco_cli.output import Part, fields, listing, page, present, report, section, state, table
from roboco_cli.text import plain, usd
from roboco_common.errors import Invalid, did_you_mean
from roboco_common.protodata import enum_label
from roboco_common.spreadsheet import to_csv

GROUPS = ("day", "agent", "team", "task")
# Without --by, each group shows this many lines.
SUMMARY_LINES = 7
BAR_WIDTH = 24


def _draw_runs(found: list[run_pb2.Run]) -> Part:
    rows = [
        (
            r.id,
            r.agent,
            r.task_id,
            r.reason,
            state(enum_label(run_pb2.Outcome, r.outcome) or "running"),
            usd(r.cost_usd),
            r.start_time,
            r.trace_url or r.trace_id,
        )
        for r in found
    ]
    return table(("id", "agent", "task", "reason", "outcome", "cost>", "started", "trace*"), rows, "No run.")


async def runs(
    agent: OfAgent = "",
    task: OfTask = "",
    live: Annotated[bool, typer.Option("--live", help="Only those that have not ended.")] = False,
    limit: Limit = None,
    as_json: Json = False,
    watch: Watch = False,
) -> None:
    """List the agents' runs, newest first, with the reason, outcome and cost of each."""
    request = pb.ListRunsRequest(agent=agent, task_id=task, live_only=live)
    await listing(call(OrchestratorServiceStub).ListRuns, request, "runs", _draw_runs, limit, as_json, watch)


def _against(budget: pb.Budget) -> str:
    return f"{usd(budget.spent_usd)} of {usd(budget.limit_usd)}" if budget.ByteSize() else ""


def _chart(group: str, lines: list[pb.CostLine]) -> Part:
    most = max((line.cost_usd for line in lines), default=0) or 1
    rows = (
        (line.name or "none", line.runs, usd(line.cost_usd), "▇" * round(BAR_WIDTH * line.cost_usd / most))
        for line in lines
    )
    return section(f"By {group}", table((group, "runs>", "cost>", ""), rows))


def _draw_costs(found: pb.GetCostsResponse, only: str) -> Part:
    totals = {
        "Total": f"{usd(found.total_usd)} at list price",
        "Today": _against(found.today),
        "Task": _against(found.task),
        "Per completed task": usd(found.cost_per_completed_task_usd) if found.completed_tasks else "",
        "Building": usd(found.building_usd),
        "Coordinating": usd(found.coordinating_usd),
        "Idle or failed": f"{found.idle_share:.0%}",
    }
    if only:
        return page(fields(totals), _chart(only, list(getattr(found, f"by_{only}"))))
    # Days run from the oldest, and the other groups from the dearest.
    dearest = (_chart(group, getattr(found, f"by_{group}")[:SUMMARY_LINES]) for group in GROUPS[1:])
    return page(fields(totals), _chart("day", found.by_day[-SUMMARY_LINES:]), *dearest)


async def costs(
    days: Annotated[int, typer.Option(min=0, max=36500, metavar="N", help="Default: 30.", show_default=False)] = 0,
    task: OfTask = "",
    by: Annotated[str, typer.Option(metavar="|".join(GROUPS), help="All lines of one group.")] = "",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: Json = False,
    watch: Watch = False,
) -> None:
    """Show the spending by day, agent, team and task, against the budgets."""
    only = by.strip().lower().removesuffix("s")
    if only and only not in GROUPS:
        raise Invalid("INVALID_ARGUMENT", f"Costs are not grouped by {by[:60]!r}. {did_you_mean(only, GROUPS)}")
    if as_csv and (as_json or watch):
        raise typer.BadParameter("it goes with neither --json nor --watch.", param_hint="--csv")

    async def fetch() -> pb.GetCostsResponse:
        return await call(OrchestratorServiceStub).GetCosts(pb.GetCostsRequest(days=days, task_id=task))

    if not as_csv:
        await present(fetch, lambda found: _draw_costs(found, only), as_json, watch)
        return
    found = await fetch()
    rows = (
        (group, plain(line.name), line.runs, round(line.cost_usd, 6))
        for group in ([only] if only else GROUPS)
        for line in getattr(found, f"by_{group}")
    )
    sys.stdout.write(to_csv(("group", "name", "runs", "cost_usd"), rows))


Budgeted = Annotated[str, typer.Argument(metavar="TASK", help="Default: today's budget.", show_default=False)]


async def budgets(task: Budgeted = "", as_json: Json = False) -> None:
    """Show what is left of the budgets."""
    found = await call(OrchestratorServiceStub).GetCosts(pb.GetCostsRequest(task_id=task))
    data = {"today": found.today, "task": found.task if task else None, "run_limit_usd": found.run_limit_usd}
    limits = {
        "Today": _against(found.today),
        "Task": _against(found.task),
        "One run": f"up to {usd(found.run_limit_usd)}",
    }
    report(data, as_json, fields(limits))


async def raise_budget(
    task: Budgeted = "",
    to: Annotated[str, typer.Option(metavar="USD", help="Default: the configured budget, once more.")] = "",
    as_json: Json = False,
) -> None:
    """Raise today's budget, or one task's. Work that it had stopped goes on."""
    request = pb.RaiseBudgetRequest(task_id=task, limit_usd=dollars(to) if to else 0)
    budget = (await call(OrchestratorServiceStub).RaiseBudget(request)).budget
    whose = "The task's" if task else "Today's"
    report(
        budget, as_json, f"{whose} budget is {usd(budget.limit_usd)}, of which {usd(budget.spent_usd)} is spent."
    )
