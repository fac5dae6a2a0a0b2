"""Settings of the project service."""

from pydantic import BaseModel, Field


class ProjectSettings(BaseModel):
    check_timeout_seconds: float = Field(1800, gt=0, description="How long one check may run.")
