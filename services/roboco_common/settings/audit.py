"""Settings of the audit service. A rule's clock stops during waits that the rule is not about."""

from typing import Annotated

from pydantic import BaseModel, Field

Span = Annotated[float, Field(gt=0, le=1_000_000)]


class AuditSettings(BaseModel):
    no_commits_minutes: Span = Field(120, description="A task in progress without a new commit is flagged.")
    no_messages_minutes: Span = Field(60, description="A task in progress whose author is silent is flagged.")
    no_plan_minutes: Span = Field(30, description="A claimed task without a plan is flagged.")
    blocked_too_long_minutes: Span = Field(1440, description="A blocked task is flagged.")
    unanswered_question_minutes: Span = Field(120, description="A question without an answer is flagged.")
    blocker_no_pm_response_minutes: Span = Field(60, description="A blocker that no PM has answered is flagged.")
    cross_cell_no_ack_minutes: Span = Field(240, description="An unanswered request to another cell is flagged.")
    notification_not_acked_minutes: Span = Field(240, description="An unacknowledged notification is flagged.")
    thin_documentation_words: int = Field(200, ge=0, description="Documentation with fewer words is flagged.")
    multiple_qa_rejections: int = Field(3, ge=1, description="A task that QA rejected this often is flagged.")
    many_failed_calls: int = Field(10, ge=1, description="An agent with this many refused calls is flagged.")
    many_failed_calls_minutes: Span = Field(5, description="The time in which refused calls are counted.")
    spot_check_rate: float = Field(0.2, ge=0, le=1, description="The share of completed tasks that is checked.")
    spot_check_days: float = Field(7, gt=0, le=3650, description="How far back spot checks draw tasks from.")
    audit_interval_hours: float = Field(
        6, ge=0, le=100_000, description="How often an audit runs, if anything has happened. 0: only on request."
    )
    audit_deadline_hours: Span = Field(
        6, description="If the auditor has not reported by then, the CEO gets the audit's facts alone."
    )
