"""A run of a project's checks, as tasks, receipts and projects show it."""

from rich.text import Text

from roboco.project.v1.work_pb2 import Check, CheckReport
from roboco_cli.output import Part, bullets, page, section, state, styled, table


def _result(check: Check) -> Text:
    if check.timed_out:
        return styled("timed out", "red")
    return styled(f"exit {check.exit_code}", "red") if check.exit_code else state("passed")


def draw_checks(report: CheckReport) -> Part:
    rows = ((check.name, _result(check), f"{check.seconds:.1f} s", check.command) for check in report.checks)
    failed = [check for check in report.checks if check.exit_code or check.timed_out]
    return page(
        report.summary,
        table(("check", "result", "time>", "command*"), rows),
        bullets(report.remarks),
        *(section(f"Output of {check.name}", check.output.rstrip()) for check in failed),
    )
