"""What can be flagged. A timed rule's limit is the setting of its name with `_minutes`."""

from dataclasses import dataclass
from datetime import timedelta

from roboco.audit.v1 import audit_pb2 as pb
from roboco_common.company import PM_ROLES, Company, Role
from roboco_common.settings import Settings

INFO, WARNING, CONCERN, CRITICAL = pb.SEVERITY_INFO, pb.SEVERITY_WARNING, pb.SEVERITY_CONCERN, pb.SEVERITY_CRITICAL
PROGRESS, COMMUNICATION, QUALITY = pb.CATEGORY_PROGRESS, pb.CATEGORY_COMMUNICATION, pb.CATEGORY_QUALITY
PROCESS, SECURITY = pb.CATEGORY_PROCESS, pb.CATEGORY_SECURITY


@dataclass(frozen=True)
class Rule:
    severity: pb.Severity.ValueType
    category: pb.Category.ValueType
    # The clock measures the author's own work, so it also stops while the author or the task waits.
    times_work: bool = False
    # The task's own notice already tells whoever must act.
    has_notice: bool = False


RULES = {
    "no_commits": Rule(WARNING, PROGRESS, times_work=True),
    "no_messages": Rule(INFO, PROGRESS, times_work=True),
    "no_plan": Rule(WARNING, PROCESS, times_work=True),
    "blocked_too_long": Rule(CONCERN, PROGRESS),
    "unanswered_question": Rule(WARNING, COMMUNICATION),
    "blocker_no_pm_response": Rule(WARNING, COMMUNICATION),
    "cross_cell_no_ack": Rule(CONCERN, COMMUNICATION),
    "notification_not_acked": Rule(WARNING, COMMUNICATION),
    "no_tests_mentioned": Rule(INFO, QUALITY),
    "thin_documentation": Rule(WARNING, QUALITY),
    "multiple_qa_rejections": Rule(CONCERN, QUALITY),
    "no_journey_notes": Rule(WARNING, QUALITY),
    "skipped_qa": Rule(CRITICAL, PROCESS),
    "commit_without_task": Rule(WARNING, PROCESS),
    "wrong_channel": Rule(WARNING, PROCESS),
    "notification_by_dev": Rule(INFO, PROCESS),
    "reassign_without_reason": Rule(WARNING, PROCESS),
    "many_failed_calls": Rule(CONCERN, SECURITY),
    "restricted_channel_attempt": Rule(CONCERN, SECURITY),
    "potential_secret_exposure": Rule(CRITICAL, SECURITY),
    "task_quarantined": Rule(CONCERN, PROGRESS, has_notice=True),
    "systemic_failure": Rule(CONCERN, PROGRESS, has_notice=True),
    "spot_check": Rule(WARNING, QUALITY),
    "trail_tampered": Rule(CRITICAL, SECURITY),
}
AUDITOR_FINDING = "auditor_finding"


@dataclass(frozen=True)
class Finding:
    """A rule has fired."""

    rule: str
    subject: str
    description: str
    evidence: list[str]
    task_id: str = ""
    agent: str = ""


def limit_of(rule: str, settings: Settings) -> timedelta:
    return timedelta(minutes=getattr(settings, f"{rule}_minutes"))


def is_manager(company: Company, slug: str) -> bool:
    """Whether their word counts as a response to a blocker."""
    return slug in company.everyone and company.everyone[slug].role in (*PM_ROLES, Role.CEO)


def in_words(span: timedelta) -> str:
    minutes = round(span / timedelta(minutes=1))
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60} hours"
