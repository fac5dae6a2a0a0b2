"""Tools for the auditor, and for the CEO who reads its findings."""

from typing import Any

from roboco.audit.v1 import audit_service_pb2 as pb
from roboco.audit.v1.audit_pb2 import Audit, TrailEntry
from roboco_common.protodata import to_data
from roboco_mcp.replies import Reply, present, reply
from roboco_mcp.tool import Call, Tool, answers, pages


def _entry(entry: TrailEntry) -> dict[str, Any]:
    return present(
        event_id=entry.event_id,
        time=entry.time.ToJsonString(),
        kind=entry.kind,
        actor=entry.actor,
        task_id=entry.task_id,
        summary=entry.summary,
    )


def _audit(audit: Audit) -> dict[str, Any]:
    # The brief repeats the facts.
    return {name: value for name, value in to_data(audit).items() if name != "brief"}


async def verify(call: Call, request: pb.VerifyTrailRequest) -> Reply:
    result = await call.send(request)
    return reply("intact" if result.intact else "tampered", **to_data(result))


async def report(call: Call, request: pb.SubmitAuditReportRequest) -> Reply:
    audit = (await call.send(request)).audit
    return reply("reported", "The CEO has your report. Call roboco_agent_idle.", "IDLE", audit={"id": audit.id})


async def open_audit(call: Call, request: pb.RequestAuditRequest) -> Reply:
    audit = (await call.send(request)).audit
    return reply("opened", "The report will come to the inbox.", audit={"id": audit.id})


async def flag(call: Call, request: Any) -> Reply:
    raised = to_data((await call.send(request)).flag)
    return reply(raised["status"], flag={name: raised[name] for name in ("id", "severity", "subject")})


TOOLS = [
    Tool(
        "roboco_audit_trail",
        pb.SearchTrailRequest,
        pages("entries", _entry),
        "Every event and refusal, newest first.",
        *("task_id", "agent", "run_id", "start_time", "end_time", "page_size", "page_token"),
        kinds="Such as TaskMoved or CallRefused",
    ),
    Tool(
        "roboco_audit_verify",
        pb.VerifyTrailRequest,
        verify,
        "Checks that no entry of the trail was changed or removed.",
        anchor="From an earlier answer",
    ),
    Tool(
        "roboco_audit_flags",
        pb.ListFlagsRequest,
        pages("flags"),
        "Open flags with their evidence, newest first.",
        *("min_severity", "category", "rule", "task_id", "agent", "with_closed", "page_token"),
    ),
    Tool(
        "roboco_audit_flag",
        pb.RaiseFlagRequest,
        flag,
        "Raises a finding of your own. A concern or a critical one goes to the CEO's inbox.",
        *("severity", "category", "subject", "description", "task_id", "agent"),
        evidence="Event ids, commits or quotations",
    ),
    Tool(
        "roboco_audit_review",
        pb.ReviewFlagRequest,
        flag,
        "Dismisses or acknowledges a flag, or has the auditor investigate it.",
        "id",
        "action",
        note="For an investigation, the auditor's instructions",
    ),
    Tool(
        "roboco_audit_spot_check",
        pb.RunSpotChecksRequest,
        answers("checked"),
        "Examines a completed task for tests, docs and real QA evidence.",
        task_id="Default: a random sample",
    ),
    Tool(
        "roboco_audit_request",
        pb.RequestAuditRequest,
        open_audit,
        "Starts the auditor on an audit.",
        *("area", "instructions", "task_id"),
    ),
    Tool(
        "roboco_audit_list",
        pb.ListAuditsRequest,
        pages("audits", _audit),
        "Audits with their facts and reports, newest first.",
        "only_open",
        "page_token",
    ),
    Tool(
        "roboco_audit_report",
        pb.SubmitAuditReportRequest,
        report,
        "Ends an audit, and sends its report to the CEO.",
        "findings",
        "recommendations",
        summary="The verdict first",
        audit_id="Default: the oldest open audit",
    ),
]
