"""`roboco backup`, and the backup that comes before each migration."""

import asyncio
import json
import tarfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from roboco.project.v1.evidence_pb2 import SaveAllWorkRequest
from roboco.project.v1.evidence_pb2_grpc import EvidenceServiceStub
from roboco_bootstrap.archive import manifest_of, write_archive
from roboco_bootstrap.ceo import as_ceo
from roboco_bootstrap.database import reachable
from roboco_bootstrap.restore import is_waiting
from roboco_bootstrap.schemas import Connection, connected, revisions_in
from roboco_bootstrap.supervisor import say
from roboco_common.errors import Refused, SetupError
from roboco_common.health import health_of
from roboco_common.home import SERVICES, Home
from roboco_common.outbox import hold_relays
from roboco_common.settings import load_settings

KEPT_BEFORE_MIGRATIONS = 3
# Under the time for which a relay waits for its turn.
SETTLE_SECONDS = 60


async def back_up(home: Home, file: Path) -> None:
    if not home.signing_key_file.exists() or is_waiting(home):
        raise SetupError(f"No company has been started in {home.path}, so there is nothing to back up.")
    if file.is_dir() or not file.parent.is_dir():
        raise SetupError(f"Cannot write the backup to {file}. Name a file in a folder that exists.")
    if file.exists():
        raise SetupError(f"{file} exists already, and a backup replaces nothing. Choose another name.")
    async with reachable(home, load_settings(home)) as (admin_url, running), connected(admin_url) as admin:
        gaps = await _settle(home, admin) if running else _left_unsaved(home)
        async with admin.transaction(isolation="repeatable_read", readonly=True):
            snapshot = await admin.fetchval("SELECT pg_export_snapshot()")
            await admin.execute("SELECT pg_advisory_unlock_all()")
            await write_archive(home, admin_url, await revisions_in(admin), file, snapshot)
    if gaps:
        raise SetupError("\n- ".join([f"{file} was written, but may lack the latest work:", *gaps]))


def _left_unsaved(home: Home) -> list[str]:
    """A company that stops in good order saves its agents' work, and takes its endpoints file away."""
    killed = home.endpoints_file.exists()
    return (
        ["The company was killed before it saved its checkouts. Start it, then back up again."] if killed else []
    )


async def _settle(home: Home, admin: Connection) -> list[str]:
    """Gets all work into the mirrors and the database, and returns what it could not.

    The relays are held until the consumers have caught up. Each event is then either handled or still in its
    outbox, so a snapshot of Postgres is whole without the bus.
    """
    gaps: list[str] = []
    async with as_ceo(home) as clients:
        try:
            gaps += (await clients(EvidenceServiceStub).SaveAllWork(SaveAllWorkRequest(), timeout=600)).problems
        except Refused as refusal:
            gaps.append(f"No checkout was saved: {refusal}")
        try:
            async with asyncio.timeout(SETTLE_SECONDS):
                await hold_relays(admin, SERVICES)
                while any(
                    service.consumer_lag or not service.healthy for service in await health_of(clients, SERVICES)
                ):
                    await asyncio.sleep(0.25)
        except TimeoutError, Refused:
            gaps.append("Some events may not have been handled yet. Run `roboco doctor`, then back up again.")
    return gaps


async def before_migration(home: Home, admin_url: str, revisions: Mapping[str, str]) -> Path:
    """Keeps one backup of each state, so a migration that fails at every start cannot push the good one out."""
    folder = home.path / "backups"
    folder.mkdir(mode=0o700, exist_ok=True)
    file = folder / f"before-migration-{datetime.now(UTC):%Y%m%d-%H%M%S}.tar.gz"
    say(f"The database needs a migration. Backing it up to {file} first.")
    await write_archive(home, admin_url, revisions, file)
    newest: dict[str, Path] = {}
    backups = sorted(folder.glob("before-migration-*.tar.gz"), reverse=True)
    for backup in backups:
        with tarfile.open(backup) as archive:
            newest.setdefault(json.dumps(manifest_of(archive)["revisions"], sort_keys=True), backup)
    for backup in set(backups) - set(list(newest.values())[:KEPT_BEFORE_MIGRATIONS]):
        backup.unlink()
    return file
