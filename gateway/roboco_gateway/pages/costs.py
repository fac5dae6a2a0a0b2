"""What was spent, as charts and as CSV."""

from datetime import timedelta

from fastapi import APIRouter, Response

from roboco.orchestrator.v1.orchestrator_pb2 import CostLine, GetCostsRequest
from roboco_common.spreadsheet import to_csv
from roboco_gateway.visit import Visiting

DEFAULT_DAYS, MOST_BARS = 30, 90
GROUPS = ("day", "agent", "team", "task")

router = APIRouter()


@router.get("/costs")
async def costs(visit: Visiting) -> Response:
    request = visit.from_query(GetCostsRequest)
    [found] = await visit.ask_around(request)
    today = visit.process.clock.now().astimezone(visit.process.company.timezone).date()
    bars = min(request.days, MOST_BARS) if request.days > 0 else DEFAULT_DAYS
    spent = {line.name: line for line in found.by_day}
    dates = (today - timedelta(days=back) for back in reversed(range(bars)))
    days = [(date, spent.get(date.isoformat(), CostLine())) for date in dates]
    return await visit.page("costs.html", costs=found, days=days)


@router.get("/costs.csv")
async def export(visit: Visiting) -> Response:
    found = await visit.ask(visit.from_query(GetCostsRequest))
    rows = [
        (group, line.name, round(line.cost_usd, 4), line.runs)
        for group in GROUPS
        for line in getattr(found, f"by_{group}")
    ]
    attachment = {"Content-Disposition": 'attachment; filename="roboco-costs.csv"'}
    return Response(to_csv(("by", "name", "cost_usd", "runs"), rows), media_type="text/csv", headers=attachment)
