"""Settings of the audit service."""

from pydantic import BaseModel, Field


class AuditSettings(BaseModel):
    spot_check_rate: float = Field(0.2, ge=0, le=1, description="The share of completed tasks that is checked.")
