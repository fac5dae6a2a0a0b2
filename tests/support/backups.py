"""A company with open work, and its backup. `make fixture` keeps one for later versions to open."""

import asyncio
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from roboco_bootstrap.archive import FORMAT
from tests.support.running import Roboco
from tests.support.team import Team, commit

KEPT = Path(__file__).parents[1] / "stack" / "backups"


async def backed_up_company(folder):
    """It was backed up while it ran, with one task in review and one in mid-edit."""
    async with Roboco(folder).up("--no-agents") as roboco:
        team = await Team.create(roboco, folder)
        roboco.reviewed = await team.task_in("awaiting_qa", files={"reviewed.py": "DONE = True\n"})
        roboco.begun = await team.task_in("in_progress", "Add a farewell")
        workspace = await team.workspace(roboco.begun, team.dev)
        await commit(workspace, {"committed.py": "HALF = True\n"})
        (workspace / "uncommitted.py").write_text("STILL = 'typing'\n")
        roboco.backup, roboco.repo, roboco.dev_token = folder / "company backup.tar.gz", team.repo, team.dev.token
        await roboco.run("backup", roboco.backup)
    return roboco


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        KEPT.mkdir(exist_ok=True)
        shutil.copyfile(asyncio.run(backed_up_company(Path(scratch))).backup, KEPT / f"format-{FORMAT}.tar.gz")
