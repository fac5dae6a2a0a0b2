"""What git says of a task: its diff, its receipt and its saved work."""

import sys
from typing import Annotated

import typer
from rich.style import Style

from roboco.project.v1 import evidence_pb2 as pb
from roboco.project.v1.evidence_pb2_grpc import EvidenceServiceStub
from roboco_cli.checks import draw_checks
from roboco_cli.connection import WAIT_SECONDS, call
from roboco_cli.options import Json, Limit, TaskId
from roboco_cli.output import (
    Part,
    bullets,
    console,
    fields,
    listing,
    print_json,
    progress,
    report,
    section,
    styled,
    table,
    warn,
)
from roboco_cli.tasks import draw_approvals, draw_criteria
from roboco_cli.text import one_line, plain, usd
from roboco_common.errors import Refused

DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


async def diff(task_id: TaskId, as_json: Json = False) -> None:
    """Show what a task changes. Secrets and control characters are masked, so it is for reading, not applying."""
    found = await call(EvidenceServiceStub).GetDiff(pb.GetDiffRequest(task_id=task_id))
    if as_json:
        print_json(found)
    elif sys.stdout.isatty() and not console().no_color:
        for line in plain(found.patch).removesuffix("\n").split("\n"):
            print(Style.parse(DIFF_STYLES.get(line[:1], "none")).render(line))
    else:
        sys.stdout.write(plain(found.patch))
    if not found.head_sha:
        warn("The task has submitted nothing yet.")
    if found.truncated:
        warn(f"The diff is cut short. All of it is in git, between {found.base_sha} and {found.head_sha}.")


async def receipt(task_id: TaskId, as_json: Json = False) -> None:
    """Show a task's evidence: criteria, checks, approvals and cost."""
    found = (await call(EvidenceServiceStub).GetReceipt(pb.GetReceiptRequest(task_id=task_id))).receipt
    facts = {
        "Landed": f"on {found.target_branch} as {found.merge_sha}" if found.merge_sha else "not yet",
        "Reverted by": found.revert_sha,
        "Checked tree": found.checks.tree,
        "Cost": f"{usd(found.cost_usd)} at list price" if found.HasField("cost_usd") else "unknown",
    }
    report(
        found,
        as_json,
        styled(f"{found.task_id}  {one_line(found.title)}", "bold"),
        fields(facts),
        draw_criteria(found.criteria),
        section("Checks", draw_checks(found.checks)),
        section("Remarks", bullets(found.remarks)),
        draw_approvals(found.approvals),
    )


async def verify(task_id: TaskId, as_json: Json = False) -> None:
    """Hold a landed task's receipt against git, and run its checks again. If it fails, the exit code is 1."""
    request = pb.VerifyTaskRequest(task_id=task_id, wait_seconds=WAIT_SECONDS)
    with progress("Running the checks again"):
        while not (result := await call(EvidenceServiceStub).VerifyTask(request)).finished:
            pass
    landed = result.receipt
    verdict = f"{landed.task_id} is verified: {landed.merge_sha[:12]} is in {landed.target_branch}."
    report(result, as_json, draw_checks(result.checks), verdict if result.verified else None)
    if not result.verified:
        raise Refused("NOT_VERIFIED", f"The receipt of {landed.task_id} does not hold.", result.problems)


async def revert(task_id: TaskId, as_json: Json = False) -> None:
    """Undo a landed task with a new commit, through the merge queue and the checks."""
    request, told = pb.RevertTaskRequest(task_id=task_id, wait_seconds=2), ""
    with progress("Reverting. It goes on if you press Ctrl-C."):
        while not (result := await call(EvidenceServiceStub).RevertTask(request)).finished:
            if result.detail not in ("", told):
                warn(told := result.detail)
    report(result, as_json, f"Reverted. {result.target_branch} is at {result.revert_sha[:12]}.")


def _draw_saved(saves: list[pb.SavedWork]) -> Part:
    rows = ((s.id, s.task_id, s.agent, s.time, s.sha[:12], "yes" if s.dirty else "no") for s in saves)
    return table(("save>", "task", "agent", "when", "commit", "uncommitted work"), rows, "No work has been saved.")


async def saved(
    task_id: Annotated[str, typer.Argument(metavar="ID", help="Default: every task.", show_default=False)] = "",
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List what was saved from checkouts, newest first."""
    request = pb.ListSavedWorkRequest(task_id=task_id)
    await listing(call(EvidenceServiceStub).ListSavedWork, request, "saved_work", _draw_saved, limit, as_json)


async def recover(
    task_id: TaskId,
    save: Annotated[int, typer.Option(min=0, max=2**62, metavar="N", help="Default: the author's newest.")] = 0,
    as_json: Json = False,
) -> None:
    """Put a task's saved work on a new branch of its repository."""
    result = await call(EvidenceServiceStub).RecoverWork(pb.RecoverWorkRequest(task_id=task_id, id=save))
    report(result, as_json, f"Save {result.saved_work.id} is on the branch {result.branch}.")
