"""Settings of the notification service."""

from pydantic import BaseModel, Field


class NotificationSettings(BaseModel):
    webhook_url: str | None = Field(None, description="Each new inbox item is posted here.")
