"""Settings of the orchestrator."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field
lazy from cronsim import CronSim, CronSimError


def _checked_cron(expression: str) -> str:
    try:
        next(CronSim(expression, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f'is no cron schedule such as "0 17 * * *": {error or "it never comes"}') from None
    return expression


Cron = Annotated[str, AfterValidator(_checked_cron), Field(validate_default=False)]


class RuntimeSettings(BaseModel):
    spawn_agents: bool = Field(True, description="Off (`roboco up --no-agents`) serves all and spawns nothing.")
    max_running_agents: int = Field(4, ge=1, description="Claude Code processes at one time.")
    aging_minutes: float = Field(30, gt=0, description="Work that waits this long for a slot gains one priority.")
    person_idle_minutes: float = Field(
        30, ge=0, description="No agent is started this soon after a person was it."
    )

    budget_run_usd: float = Field(10, gt=0, description="The most that one run may spend.")
    budget_task_usd: float = Field(40, gt=0, description="The most that all runs for one task may spend.")
    budget_day_usd: float = Field(100, gt=0, description="The most that the company may spend in a day.")
    budget_warning: float = Field(0.8, gt=0, le=1, description="The part of a budget at which the CEO is warned.")
    cost_anomaly_factor: float = Field(5, gt=1, description="A task this many times the median cost is reported.")
    max_runs_per_task: int = Field(40, ge=1, description="Runs after which a task waits for the CEO.")
    max_runs_without_progress: int = Field(6, ge=1, description="The same, for runs in a row with no progress.")
    max_wake_chain: int = Field(10, ge=1, description="How often agents may wake each other in one chain.")

    failure_window_minutes: float = Field(30, gt=0, description="How long a failure counts on the ladder.")
    failures_to_reassign: int = Field(2, ge=1, description="Failures of a task that give it to a peer.")
    failures_to_block: int = Field(3, ge=1, description="Failures of a task that block it as systemic.")
    failures_to_pause: int = Field(3, ge=1, description="Failures of an agent that pause it for one window.")
    breaker_failures: int = Field(5, ge=1, description="Failures of anyone that stop all spawning.")
    breaker_window_minutes: float = Field(10, gt=0, description="How long a failure counts for the breaker.")
    breaker_cooldown_minutes: float = Field(5, gt=0, description="From the breaker's opening to its trial run.")

    short_wait_seconds: float = Field(300, ge=0, le=300, description="A wait with no news then ends the process.")
    long_wait_minutes: float = Field(120, gt=0, description="A waiting agent then goes on without its answer.")
    resume_tokens: int = Field(50_000, ge=0, description="A longer conversation is resumed only while cached.")

    claude_binary: str | None = Field(None, description="Your own Claude Code. Unset: the pinned one.")
    model_retries: int = Field(3, ge=0, description="Retries of a failed model call before the company is parked.")
    tool_timeout_seconds: int = Field(3600, ge=1, description="The longest that one tool call may take.")
    stuck_seconds: int = Field(600, ge=1, description="Silence, with no tool running, that ends a run as stuck.")
    stuck_repeats: int = Field(20, ge=2, description="Equal tool calls with equal results that do the same.")
    tools_wait_seconds: int = Field(120, ge=1, description="How long a run waits for a lost MCP gateway.")
    stop_grace_seconds: int = Field(30, ge=1, description="From asking a run to stop to killing it.")
    run_lease_seconds: float = Field(10, ge=1, description="How soon a dead orchestrator's runs are taken over.")

    run_schedules: bool = Field(True, description="Off: no scans, reports or Board sessions.")
    cell_scan_cron: Cron = Field("*/30 * * * *", description="When a cell's tasks are scanned for its PM.")
    main_scan_cron: Cron = Field("0 * * * *", description="When cross-cell work is scanned for the Main PM.")
    cell_report_cron: Cron = Field("0 17 * * *", description="When cell PMs report.")
    main_report_cron: Cron = Field("30 17 * * *", description="When the Main PM reports to the Board.")
    strategy_cron: Cron = Field("0 9 * * MON", description="The Product Owner's weekly session.")
    marketing_cron: Cron = Field("0 10 * * MON", description="The Head of Marketing's weekly sync.")
    planning_cron: Cron = Field("0 11 1 1,4,7,10 *", description="The Board's quarterly planning meeting.")
    scan_stuck_hours: float = Field(2, gt=0, description="A scan reports a task that has not changed for so long.")

    transcript_days: float = Field(14, gt=0, description="How long transcripts and conversations are kept.")
    transcripts_kept: int = Field(500, ge=1, description="The most runs whose transcripts are kept.")
    min_free_disk_mb: int = Field(1024, ge=0, description="With less free space, no agent is started.")
