"""Settings of the project service."""

from pydantic import BaseModel, Field


class ProjectSettings(BaseModel):
    check_timeout_seconds: float = Field(1800, gt=0, description="How long one check or setup command may run.")
    check_output_mib: float = Field(64, gt=0, description="How much one check may print before it is stopped.")
    max_running_checks: int = Field(2, ge=1, description="Clean checkouts that run checks at one time.")
    keep_checkouts_minutes: float = Field(
        10, ge=0, description="How long an ended task's checkouts stay on disk. What is in them is saved first."
    )
    forge_poll_seconds: float = Field(30, gt=0, description="How often an open pull request is looked at.")
    forge_review_quiet_seconds: float = Field(
        120, ge=0, description="How long after the last comment on a pull request its task is sent back."
    )
    forge_ci_grace_seconds: float = Field(
        30, ge=0, description="How long CI has to report on a push before the pull request may be merged."
    )
