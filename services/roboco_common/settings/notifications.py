"""Settings of the notification service."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, HttpUrl


class NotificationSettings(BaseModel):
    webhook_url: HttpUrl | None = Field(None, repr=False, description="Each new inbox item is posted here.")
    webhook_format: Annotated[
        Literal["auto", "json", "slack", "ntfy"], BeforeValidator(lambda typed: str(typed).strip().lower())
    ] = Field(
        "auto", description="`auto` is `slack` for hooks.slack.com, `ntfy` for a host named ntfy, else `json`."
    )
    news_days: int = Field(
        7, ge=1, le=36_500, description="An agent's notification that asks for nothing closes after this long."
    )
    notification_days: int = Field(
        90, ge=1, le=36_500, description="How long a notification is kept once it has ended."
    )
