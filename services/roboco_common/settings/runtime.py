"""Settings of the orchestrator."""

from pydantic import BaseModel, Field


class RuntimeSettings(BaseModel):
    spawn_agents: bool = Field(True, description="Off (`roboco up --no-agents`) serves all and spawns nothing.")
    max_running_agents: int = Field(4, ge=1, description="Claude Code processes at one time.")
    budget_run_usd: float = Field(10, gt=0, description="The most that one run may spend.")
    budget_task_usd: float = Field(40, gt=0, description="The most that all runs for one task may spend.")
    budget_day_usd: float = Field(100, gt=0, description="The most that the company may spend in a day.")

    claude_binary: str | None = Field(None, description="Your own Claude Code. Unset: the pinned one.")
    model_retries: int = Field(3, ge=0, description="Retries of a failed model call before the company is parked.")
    tool_timeout_seconds: int = Field(3600, ge=1, description="The longest that one tool call may take.")
    stuck_seconds: int = Field(600, ge=1, description="Silence, with no tool running, that ends a run as stuck.")
    tools_wait_seconds: int = Field(120, ge=1, description="How long a run waits for a lost MCP gateway.")
    stop_grace_seconds: int = Field(30, ge=1, description="From asking a run to stop to killing it.")
