"""Settings of the task service."""

from pydantic import BaseModel, Field

A_YEAR_OF_HOURS = 24 * 366


class TaskSettings(BaseModel):
    max_rework_rounds: int = Field(5, ge=1, description="Rejections of one task before it waits for the CEO.")
    min_journal_entries: int = Field(2, ge=0, le=10, description="Journal entries that a submission needs.")
    max_task_depth: int = Field(3, ge=1, le=10, description="Levels of children below a root.")
    max_children: int = Field(30, ge=1, le=200, description="Children of one task.")
    blocker_hours: float = Field(
        1, gt=0, le=A_YEAR_OF_HOURS, description="A blocker goes one level up after this."
    )
    turn_hours: float = Field(
        4, gt=0, le=A_YEAR_OF_HOURS, description="Work, a review or a check is overdue after this."
    )
    wait_hours: float = Field(
        24,
        gt=0,
        le=A_YEAR_OF_HOURS,
        description="A wait for a free agent, another task or the CEO is overdue after this.",
    )
