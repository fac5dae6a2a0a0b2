"""Settings of the messaging service."""

from pydantic import BaseModel, Field


class MessagingSettings(BaseModel):
    session_max_messages: int = Field(100, ge=1, description="A session rolls over at this many messages.")
