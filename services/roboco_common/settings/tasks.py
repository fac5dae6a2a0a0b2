"""Settings of the task service."""

from pydantic import BaseModel, Field


class TaskSettings(BaseModel):
    max_rework_rounds: int = Field(5, ge=1, description="Rejections of one task before it waits for the CEO.")
