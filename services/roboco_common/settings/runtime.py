"""Settings of the orchestrator."""

from pydantic import BaseModel, Field


class RuntimeSettings(BaseModel):
    spawn_agents: bool = Field(True, description="Off (`roboco up --no-agents`) serves all and spawns nothing.")
    max_running_agents: int = Field(4, ge=1, description="Claude Code processes at one time.")
    budget_run_usd: float = Field(10, gt=0, description="The most that one run may spend.")
    budget_task_usd: float = Field(40, gt=0, description="The most that all runs for one task may spend.")
    budget_day_usd: float = Field(100, gt=0, description="The most that the company may spend in a day.")
