"""Commands for the stack itself. Each imports what it needs when it runs, which keeps `--help` quick."""

from pathlib import Path
from typing import Annotated

import typer

from roboco_common.home import Home


def up(
    no_agents: Annotated[bool, typer.Option("--no-agents", help="Serve everything, and start no agent.")] = False,
) -> None:
    """Run the company in the foreground, until Ctrl-C."""
    from roboco_bootstrap.up import up

    up(agents=not no_agents)


def backup(file: Annotated[Path, typer.Argument(help="The file to write, such as roboco.tar.gz.")]) -> None:
    """Save the database, unmerged work, keys and settings to one file. The company may be running."""
    import asyncio

    from roboco_bootstrap.backup import back_up

    asyncio.run(back_up(Home.locate(), file.expanduser().absolute()))
    print(
        f"Backed up to {file} ({file.expanduser().stat().st_size / 1e6:.1f} MB). It holds keys: keep it private."
    )


def restore(file: Annotated[Path, typer.Argument(help="A file that `roboco backup` wrote.")]) -> None:
    """Restore a backup into an empty home."""
    import asyncio

    from roboco_bootstrap.backup import restore

    home = Home.locate()
    asyncio.run(restore(home, file.expanduser()))
    print(f"Restored into {home.path}. Start the company with `roboco up`.")
