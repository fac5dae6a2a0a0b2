"""Settings of traces and logs. Where traces and metrics go is set with the standard OTEL_* variables."""

from typing import Literal

from pydantic import BaseModel, Field


class ObservabilitySettings(BaseModel):
    trace_url: str | None = Field(
        None,
        pattern=r"^https?://\S*\{trace_id\}\S*$",
        description="Where links to traces lead, such as `http://127.0.0.1:16686/trace/{trace_id}`. Unset: no links.",
    )
    log_format: Literal["text", "json"] = Field("text", description="`json` writes one object for each line.")
