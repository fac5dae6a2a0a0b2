from datetime import timedelta

import pytest

from roboco.audit.v1 import audit_pb2 as pb
from roboco.notification.v1.notification_pb2 import NOTIFICATION_TYPE_AUDIT_FLAG, NOTIFICATION_TYPE_REPORT
from tests.support.auditing import Auditing
from tests.support.company import eventually, refused

FINDING = {
    "severity": pb.SEVERITY_CONCERN,
    "category": pb.CATEGORY_QUALITY,
    "subject": "be-qa",
    "description": "It passes everything.",
    "evidence": ["TASK-1"],
}


async def inbox(company, kind):
    return [item for item in (await company.ceo.ListInbox()).items if item.type == kind]


async def briefs(company):
    """What the orchestrator was asked to start the auditor with."""
    rows = await company.sql("SELECT text FROM orchestrator.wakes WHERE agent = 'auditor' AND reason = 'audit'")
    return [row["text"] for row in rows]


async def audits(company):
    return list((await company.ceo.ListAudits()).audits)


@pytest.fixture
async def scheduled(start_company):
    audit = Auditing(await start_company("audit", "notification", "messaging", run_schedules=False))
    await eventually(lambda: audit.company.sql("SELECT FROM audit.marks WHERE name = 'audit'"))
    return audit


async def pass_the_schedule(audit, hours=6.1):
    await audit.caught_up()
    audit.company.clock.advance(timedelta(hours=hours))
    recent = audit.company.clock.now() - timedelta(hours=1)
    await eventually(
        lambda: audit.company.sql("SELECT FROM audit.marks WHERE name = 'audit' AND time > $1", recent)
    )


@pytest.mark.parametrize(
    ("action", "status"),
    [
        (pb.FLAG_ACTION_DISMISS, pb.FLAG_STATUS_DISMISSED),
        (pb.FLAG_ACTION_ACKNOWLEDGE, pb.FLAG_STATUS_ACKNOWLEDGED),
    ],
)
async def test_a_concern_is_in_the_inbox_until_the_ceo_closes_it_and_may_then_come_again(audit, action, status):
    company, auditor = audit.company, await audit.company.agent("auditor")
    flag = (await auditor.RaiseFlag(**FINDING)).flag
    await auditor.RaiseFlag(**FINDING | {"severity": pb.SEVERITY_WARNING, "subject": "be-doc"})
    [item] = await eventually(lambda: inbox(company, NOTIFICATION_TYPE_AUDIT_FLAG))
    assert item.reference == str(flag.id)

    with refused("WRONG_ROLE"):
        await auditor.ReviewFlag(id=flag.id, action=action)
    for _ in range(2):
        closed = (await company.ceo.ReviewFlag(id=flag.id, action=action, note="Known.", request_id="once")).flag
    assert (closed.status, closed.reviewed_by_ceo, closed.ceo_note) == (status, True, "Known.")
    with refused("FLAG_CLOSED"):
        await company.ceo.ReviewFlag(id=flag.id, action=action)
    with refused("FLAG_NOT_FOUND"):
        await company.ceo.ReviewFlag(id=99, action=action)

    async def is_empty():
        return not await inbox(company, NOTIFICATION_TYPE_AUDIT_FLAG)

    await eventually(is_empty)
    assert (await auditor.RaiseFlag(**FINDING)).flag.id != flag.id
    assert (await company.ceo.ListFlags(min_severity=pb.SEVERITY_CONCERN, with_closed=True)).total_size == 2


async def test_an_investigation_starts_the_auditor_and_its_report_reaches_the_ceo(audit):
    company, auditor = audit.company, await audit.company.agent("auditor")
    flag = (await auditor.RaiseFlag(**FINDING)).flag
    review = await company.ceo.ReviewFlag(id=flag.id, action=pb.FLAG_ACTION_INVESTIGATE, note="Tell its PM.")
    assert [flag.status for flag in await audit.flags()] == [pb.FLAG_STATUS_INVESTIGATING]
    [brief] = await eventually(lambda: briefs(company))
    assert "Tell its PM." in brief and "It passes everything." in brief

    await auditor.SubmitAuditReport(summary="It is real.", findings=["No test was run."])
    [report] = await eventually(lambda: inbox(company, NOTIFICATION_TYPE_REPORT))
    assert report.content.startswith("It is real.\n\nFindings:\n- No test was run.")
    with refused("AUDIT_REPORTED"):
        await auditor.SubmitAuditReport(audit_id=review.audit.id, summary="Again.")
    with refused("NO_OPEN_AUDIT"):
        await auditor.SubmitAuditReport(summary="Again.")


async def test_critical_flags_start_the_auditor_once_and_its_own_never_do(audit):
    await (await audit.company.agent("auditor")).RaiseFlag(**FINDING | {"severity": pb.SEVERITY_CRITICAL})
    assert await audits(audit.company) == []

    for task_id in ("TASK-1", "TASK-2"):
        await audit.move("land", "completed", task_id=task_id)
    assert len(await audit.flags("skipped_qa")) == 2
    [opened] = await audits(audit.company)
    assert (opened.trigger, opened.task_id) == (pb.AUDIT_TRIGGER_CRITICAL_FLAG, "TASK-1")
    assert await eventually(lambda: briefs(audit.company)) == [opened.brief]


async def test_a_company_in_which_nothing_happens_is_never_audited(scheduled):
    for _ in range(7):
        await pass_the_schedule(scheduled, hours=24)
    assert await audits(scheduled.company) == []
    assert await briefs(scheduled.company) == []


async def test_work_is_audited_once_and_the_audit_itself_is_no_cause_for_another(scheduled):
    company = scheduled.company
    await scheduled.move("activate", "pending")
    await pass_the_schedule(scheduled, hours=100)
    [opened] = await audits(company)
    assert "TASK-1 is pending: Greet" in opened.facts

    auditor = await company.agent("auditor")
    await auditor.RaiseFlag(**FINDING)
    await auditor.SubmitAuditReport(summary="All is well.")
    await eventually(lambda: inbox(company, NOTIFICATION_TYPE_REPORT))
    await pass_the_schedule(scheduled)
    assert len(await audits(company)) == 1


async def test_the_regular_audit_flags_a_trail_that_was_tampered_with_once(scheduled):
    await scheduled.refuse("be-dev-1")
    await scheduled.caught_up()
    change = "UPDATE audit.trail SET actor = 'fe-dev-1' WHERE actor = 'be-dev-1'"
    await scheduled.company.sql(f"DO $$ BEGIN SET LOCAL session_replication_role = replica; {change}; END $$")
    await pass_the_schedule(scheduled)
    [flag] = await scheduled.flags("trail_tampered")

    await scheduled.company.ceo.ReviewFlag(id=flag.id, action=pb.FLAG_ACTION_ACKNOWLEDGE)
    await pass_the_schedule(scheduled)
    assert await scheduled.flags("trail_tampered") == []


async def test_if_the_auditor_never_reports_the_ceo_gets_the_facts_and_a_late_report_too(audit):
    company = audit.company
    opened = (await company.ceo.RequestAudit(area=pb.AUDIT_AREA_DOCUMENTATION, instructions="x" * 4000)).audit
    assert "documentation" in (await eventually(lambda: briefs(company)))[0]
    await audit.after(hours=6, minutes=1)
    [report] = await eventually(lambda: inbox(company, NOTIFICATION_TYPE_REPORT))
    assert "did not report" in report.content and opened.facts[0] in report.content

    late = await (await company.agent("auditor")).SubmitAuditReport(audit_id=opened.id, summary="Late.")
    assert late.audit.status == pb.AUDIT_STATUS_REPORTED
