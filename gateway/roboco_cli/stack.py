"""Commands for the stack itself. Each loads only what it needs, which keeps it quick."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.filesize import decimal

from roboco_common.errors import SetupError
from roboco_common.home import Home
lazy from roboco_bootstrap.backup import back_up
lazy from roboco_bootstrap.doctor import examine
lazy from roboco_bootstrap.restore import restore as restore_home
lazy from roboco_bootstrap.up import up as run_company
lazy from roboco_cli.output import fields, print_json, progress, show, styled


def up(
    no_agents: Annotated[bool, typer.Option("--no-agents", help="Serve everything, and start no agent.")] = False,
) -> None:
    """Run the company in the foreground, until Ctrl-C."""
    run_company(agents=not no_agents)


async def doctor(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Try git, the sandbox, Claude Code, the credential, Postgres and Kafka. The exit code is 0 if all is well."""
    findings = [finding async for finding in examine(Home.locate())]
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        marks = {True: styled("ok   ", "green"), False: styled("FIX  ", "red")}
        show(fields({finding.check: marks[finding.ok] + styled(finding.detail) for finding in findings}))
    if failed := [finding.check for finding in findings if not finding.ok]:
        raise SetupError(f"Fix as it says above: {', '.join(failed)}.")


async def backup(file: Annotated[Path, typer.Argument(help="The file to write, such as roboco.tar.gz.")]) -> None:
    """Save the database, unmerged work, keys and settings to one file. The company may be running."""
    file = file.expanduser().absolute()
    with progress("Backing up"):
        await back_up(Home.locate(), file)
    print(f"Backed up to {file} ({decimal(file.stat().st_size)}). It holds keys: keep it private.")


async def restore(file: Annotated[Path, typer.Argument(help="A file that `roboco backup` wrote.")]) -> None:
    """Restore a backup into an empty home."""
    home = Home.locate()
    await restore_home(home, file.expanduser())
    print(f"Restored into {home.path}. Start the company with `roboco up`.")
