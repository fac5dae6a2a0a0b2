"""Settings of the messaging service."""

from pydantic import BaseModel, Field

YEAR_MINUTES = 525_600


class MessagingSettings(BaseModel):
    session_max_minutes: int = Field(30, ge=1, le=YEAR_MINUTES, description="A session rolls over at this age.")
    session_max_messages: int = Field(
        100, ge=1, le=10**9, description="A session rolls over at this many messages."
    )
    session_max_characters: int = Field(
        50_000, ge=1, le=10**9, description="A session rolls over before it would hold more text than this."
    )
    session_idle_seconds: int = Field(
        300, ge=1, le=YEAR_MINUTES * 60, description="A session rolls over after this long without a message."
    )
    catch_up_characters: int = Field(
        3000, ge=200, le=12_000, description="The most that an agent is told of the messages that it missed."
    )
    mention_chain_minutes: int = Field(
        60,
        ge=1,
        le=YEAR_MINUTES,
        description="An agent's mention this soon after it was mentioned continues that chain.",
    )
