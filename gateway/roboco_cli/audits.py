"""The auditor's reports, spot checks, and the trail of all that happened."""

from typing import Annotated

import typer

from roboco.audit.v1 import audit_pb2
from roboco.audit.v1 import audit_service_pb2 as pb
from roboco.audit.v1.audit_service_pb2_grpc import AuditServiceStub
from roboco_cli.connection import call
from roboco_cli.options import Json, Limit, Number, OfAgent, OfTask, choice, number_of, split, text_or_stdin, when
from roboco_cli.output import (
    Part,
    bullets,
    fields,
    listing,
    print_json,
    progress,
    report,
    section,
    show,
    state,
    table,
)
from roboco_cli.text import clock, one_line
from roboco_common.errors import Refused
from roboco_common.protodata import enum_label, moment, timestamp


def _draw_audits(audits: list[audit_pb2.Audit]) -> Part:
    rows = (
        (
            a.id,
            a.create_time,
            enum_label(audit_pb2.AuditTrigger, a.trigger),
            enum_label(audit_pb2.AuditStatus, a.status),
            a.summary or a.instructions,
        )
        for a in audits
    )
    return table(("id>", "opened", "trigger", "status", "summary*"), rows, "No audit yet.")


async def list_audits(limit: Limit = None, as_json: Json = False) -> None:
    """List audits and their reports, newest first."""
    await listing(
        call(AuditServiceStub).ListAudits, pb.ListAuditsRequest(), "audits", _draw_audits, limit, as_json
    )


async def show_audit(number: Number, as_json: Json = False) -> None:
    """Show an audit's report."""
    audit = (await call(AuditServiceStub).GetAudit(pb.GetAuditRequest(id=number))).audit
    status = enum_label(audit_pb2.AuditStatus, audit.status)
    report(
        audit,
        as_json,
        fields(
            {"Status": status, "Opened": audit.create_time, "Task": audit.task_id, "You asked": audit.instructions}
        ),
        section("Summary", audit.summary),
        section("Findings", bullets(audit.findings)),
        section("Recommendations", bullets(audit.recommendations)),
        section("Facts", bullets(audit.facts)),
    )


async def request_audit(
    instructions: Annotated[
        str, typer.Argument(metavar="TEXT", help="What to look into.", show_default=False)
    ] = "",
    area: Annotated[str, choice(audit_pb2.AuditArea, purpose="Default: everything.")] = "",
    task: OfTask = "",
    as_json: Json = False,
) -> None:
    """Start the auditor. Its report comes to your inbox."""
    request = pb.RequestAuditRequest(
        area=number_of(audit_pb2.AuditArea, area), instructions=text_or_stdin(instructions), task_id=task
    )
    audit = (await call(AuditServiceStub).RequestAudit(request)).audit
    report(audit, as_json, f"Audit {audit.id} is open. Its report comes to your inbox.")


def _draw_spot_checks(checks: list[audit_pb2.SpotCheck]) -> Part:
    rows = ((c.task_id, c.time, state("failed" if c.issues else "passed"), " ".join(c.issues)) for c in checks)
    return table(("task", "when", "result", "issues*"), rows, "No task was examined.")


async def spot_check(task: OfTask = "", as_json: Json = False) -> None:
    """Examine a sample of completed tasks, with no model call."""
    checks = (await call(AuditServiceStub).RunSpotChecks(pb.RunSpotChecksRequest(task_id=task))).spot_checks
    report(checks, as_json, _draw_spot_checks(list(checks)))


async def list_spot_checks(limit: Limit = None, as_json: Json = False) -> None:
    """List the spot checks so far."""
    method = call(AuditServiceStub).ListSpotChecks
    await listing(method, pb.ListSpotChecksRequest(), "spot_checks", _draw_spot_checks, limit, as_json)


def _draw_trail(entries: list[audit_pb2.TrailEntry]) -> Part:
    rows = ((clock(moment(e.time)), e.actor, e.kind, e.task_id, e.summary) for e in entries)
    return table(("time", "who", "kind", "task", "summary*"), rows, "Nothing matches.")


async def trail(
    task: OfTask = "",
    agent: OfAgent = "",
    run: Annotated[str, typer.Option("--run", metavar="RUN", help="Only of this run.")] = "",
    kind: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Such as call_refused.")] = None,
    since: Annotated[str, typer.Option(metavar="WHEN", help="Such as 2h or 2027-01-31.")] = "",
    until: Annotated[str, typer.Option(metavar="WHEN")] = "",
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Search all that happened, newest first."""
    request = pb.SearchTrailRequest(
        task_id=task,
        agent=agent,
        run_id=run,
        kinds=split(kind),
        start_time=timestamp(when(since, future=False)) if since else None,
        end_time=timestamp(when(until, future=False)) if until else None,
    )
    await listing(call(AuditServiceStub).SearchTrail, request, "entries", _draw_trail, limit, as_json)


async def watch_trail(
    task: OfTask = "",
    kind: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Such as task_moved.")] = None,
    as_json: Json = False,
) -> None:
    """Print each event as it happens, until Ctrl-C."""
    async for news in call(AuditServiceStub).WatchTrail(pb.WatchTrailRequest(task_id=task, kinds=split(kind))):
        for entry in news.entries:
            line = f"{clock(moment(entry.time))}  {entry.actor:14} {entry.task_id:9} {one_line(entry.summary)}"
            print_json(entry, indent=None) if as_json else show(line)


async def verify_trail(
    anchor: Annotated[
        str, typer.Option("--anchor", metavar="ANCHOR", help="From an earlier check. It shows a rollback.")
    ] = "",
    as_json: Json = False,
) -> None:
    """Check that no entry was changed or removed. If one was, the exit code is 1."""
    with progress("Reading the trail"):
        found = await call(AuditServiceStub).VerifyTrail(pb.VerifyTrailRequest(anchor=anchor), timeout=3600)
    report(
        found, as_json, f"All {found.entries} entries are intact. Anchor: {found.anchor}" if found.intact else None
    )
    if not found.intact:
        raise Refused("TRAIL_BROKEN", found.problem)
