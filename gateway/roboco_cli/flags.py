"""What the audit's rules and the auditor have flagged."""

from typing import Annotated

import typer

from roboco.audit.v1 import audit_pb2
from roboco.audit.v1 import audit_service_pb2 as pb
from roboco.audit.v1.audit_service_pb2_grpc import AuditServiceStub
from roboco_cli.connection import call
from roboco_cli.options import Json, Limit, Number, OfAgent, OfTask, Watch, choice, number_of
from roboco_cli.output import Part, bullets, fields, listing, report, section, state, table
from roboco_common.protodata import enum_label

Note = Annotated[str, typer.Option("--note", "--reason", metavar="TEXT")]


def _status(flag: audit_pb2.Flag) -> str:
    return enum_label(audit_pb2.FlagStatus, flag.status)


def _draw(flags: list[audit_pb2.Flag]) -> Part:
    rows = (
        (
            f.id,
            state(enum_label(audit_pb2.Severity, f.severity)),
            f.rule,
            state(_status(f)),
            f.subject,
            f.description,
        )
        for f in flags
    )
    return table(("id>", "severity", "rule", "status", "subject*", "description*"), rows, "No flag.")


async def list_flags(
    closed: Annotated[bool, typer.Option("--all", help="Closed flags too.")] = False,
    severity: Annotated[str, choice(audit_pb2.Severity, purpose="At least.")] = "",
    category: Annotated[str, choice(audit_pb2.Category)] = "",
    rule: Annotated[str, typer.Option(metavar="NAME")] = "",
    task: OfTask = "",
    agent: OfAgent = "",
    limit: Limit = None,
    as_json: Json = False,
    watch: Watch = False,
) -> None:
    """List the open flags, newest first."""
    request = pb.ListFlagsRequest(
        with_closed=closed,
        min_severity=number_of(audit_pb2.Severity, severity),
        category=number_of(audit_pb2.Category, category),
        rule=rule,
        task_id=task,
        agent=agent,
    )
    await listing(call(AuditServiceStub).ListFlags, request, "flags", _draw, limit, as_json, watch)


async def show(number: Number, as_json: Json = False) -> None:
    """Show a flag with its evidence."""
    flag = (await call(AuditServiceStub).GetFlag(pb.GetFlagRequest(id=number))).flag
    facts = fields(
        {
            "Rule": flag.rule,
            "Severity": state(enum_label(audit_pb2.Severity, flag.severity)),
            "Status": state(_status(flag)),
            "Subject": flag.subject,
            "Task": flag.task_id,
            "Agent": flag.agent,
            "Raised": flag.create_time,
            "Times": flag.occurrences,
            "Your note": flag.ceo_note,
        }
    )
    report(
        flag, as_json, facts, section("Description", flag.description), section("Evidence", bullets(flag.evidence))
    )


async def _review(number: int, action: audit_pb2.FlagAction.ValueType, note: str, as_json: bool) -> None:
    reviewed = await call(AuditServiceStub).ReviewFlag(pb.ReviewFlagRequest(id=number, action=action, note=note))
    opened = f"The auditor looks into flag {number}. `roboco audit show {reviewed.audit.id}` will have the report."
    report(reviewed.flag, as_json, opened if reviewed.audit.id else f"Flag {number} is {_status(reviewed.flag)}.")


async def acknowledge(number: Number, note: Note = "", as_json: Json = False) -> None:
    """Close a flag as seen."""
    await _review(number, audit_pb2.FLAG_ACTION_ACKNOWLEDGE, note, as_json)


async def dismiss(number: Number, note: Note = "", as_json: Json = False) -> None:
    """Close a flag as mistaken."""
    await _review(number, audit_pb2.FLAG_ACTION_DISMISS, note, as_json)


async def investigate(number: Number, note: Note = "", as_json: Json = False) -> None:
    """Have the auditor look into a flag. The note is its instructions."""
    await _review(number, audit_pb2.FLAG_ACTION_INVESTIGATE, note, as_json)
