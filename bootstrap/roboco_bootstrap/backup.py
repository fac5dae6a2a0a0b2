"""One file with all that a company cannot rebuild: its database, its git mirrors, its keys and settings.

Restoring unpacks the file into an empty home. The next start loads the database, wherever that start keeps it.
"""

import asyncio
import gzip
import json
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlsplit

from roboco_bootstrap.children import run
from roboco_bootstrap.database import owning, reachable
from roboco_bootstrap.programs import program
from roboco_bootstrap.schemas import connected, refuse_newer, revisions_in
from roboco_bootstrap.supervisor import say
from roboco_common.errors import Refused, SetupError
from roboco_common.home import Home
from roboco_common.settings import load_settings

FORMAT = 1
MANIFEST, DUMP = "backup.json", "restored.dump"
# The dump gets this name once the database is known to be empty, so that a load that is cut short can go on.
LOADING = "loading.dump"
COPIED = ("roboco.toml", "company.toml", "blueprints", "secrets/*", "projects/*/files")
# These belong to one database or broker, and a restored company makes its own.
LEFT_OUT = ("*.database", "kafka.password")
MIRRORS = "projects/*/mirror.git"
# Git reads a whole repository even while refs move and packs are replaced. The refs go first, so that their
# objects are all there. A clone would leave out the commits that only the database names.
COPY_MIRROR = """set -e
git --git-dir="$1" for-each-ref --format='%(objectname) %(refname)' >"$2/packed-refs"
git --git-dir="$1" cat-file --batch-all-objects --batch-check='%(objectname)' >"$2.objects"
git --git-dir="$1" pack-objects --quiet --stdout <"$2.objects" | git --git-dir="$2" index-pack --stdin
"""
KEPT_BEFORE_MIGRATIONS = 3


async def back_up(home: Home, file: Path) -> None:
    if not home.signing_key_file.exists() or (home.path / DUMP).exists() or (home.path / LOADING).exists():
        raise SetupError(f"No company has been started in {home.path}, so there is nothing to back up.")
    if file.is_dir() or not file.parent.is_dir():
        raise SetupError(f"Cannot write the backup to {file}. Name a file in a folder that exists.")
    if file.exists():
        raise SetupError(f"{file} exists already, and a backup replaces nothing. Choose another name.")
    async with reachable(home, load_settings(home)) as (admin_url, running):
        unsaved = await _save_checkouts(home, running)
        async with connected(admin_url) as admin:
            revisions = await revisions_in(admin)
        await _write(home, admin_url, revisions, file)
    if unsaved:
        raise SetupError(
            "\n- ".join([f"{file} was written, but may lack the latest edits in checkouts:", *unsaved])
        )


async def before_migration(home: Home, admin_url: str, revisions: Mapping[str, str]) -> Path:
    """Keeps one backup of each state, so a migration that fails at every start cannot push the good one out."""
    folder = home.path / "backups"
    folder.mkdir(mode=0o700, exist_ok=True)
    file = folder / f"before-migration-{datetime.now(UTC):%Y%m%d-%H%M%S}.tar.gz"
    say(f"The database needs a migration. Backing it up to {file} first.")
    await _write(home, admin_url, revisions, file)
    newest: dict[str, Path] = {}
    backups = sorted(folder.glob("before-migration-*.tar.gz"), reverse=True)
    for backup in backups:
        with tarfile.open(backup) as archive:
            newest.setdefault(json.dumps(_manifest(archive)["revisions"], sort_keys=True), backup)
    for backup in set(backups) - set(list(newest.values())[:KEPT_BEFORE_MIGRATIONS]):
        backup.unlink()
    return file


async def _save_checkouts(home: Home, running: bool) -> Sequence[str]:
    """Has what is in each checkout saved to its mirror, and returns what could not be."""
    if not running:
        # A company that stops in good order saves its agents' work, and takes this file away.
        killed = home.endpoints_file.exists()
        return (
            ["The company was killed before it could save them. Start it, then back up again."] if killed else []
        )
    from roboco.project.v1.evidence_pb2 import SaveAllWorkRequest
    from roboco.project.v1.evidence_pb2_grpc import EvidenceServiceStub
    from roboco_bootstrap.ceo import as_ceo

    try:
        async with as_ceo(home) as clients:
            return (await clients(EvidenceServiceStub).SaveAllWork(SaveAllWorkRequest(), timeout=600)).problems
    except Refused as refusal:
        return [str(refusal)]


async def _write(home: Home, admin_url: str, revisions: Mapping[str, str], file: Path) -> None:
    with TemporaryDirectory(dir=file.parent, prefix=".roboco-backup-") as scratch:
        folder = Path(scratch)
        (folder / MANIFEST).write_text(json.dumps({"format": FORMAT, "revisions": revisions}))
        schemas = [f"--schema={schema}" for schema in revisions]
        await _postgres_tool("pg_dump", admin_url, folder, "--format=custom", f"--file={folder / DUMP}", *schemas)
        # After the database, so that the commits which it names are there.
        mirrors = [mirror.relative_to(home.path) for mirror in home.path.glob(MIRRORS)]
        for mirror in mirrors:
            await _copy_mirror(home.path / mirror, folder / mirror)
        entries = {name: folder / name for name in (MANIFEST, DUMP, *map(str, mirrors))}
        entries |= {str(path.relative_to(home.path)): path for path in _copied(home)}
        await asyncio.to_thread(_pack, entries, folder / "archive")
        (folder / "archive").replace(file)


def _copied(home: Home) -> Iterator[Path]:
    for pattern in COPIED:
        yield from (path for path in home.path.glob(pattern) if not any(map(path.match, LEFT_OUT)))


async def _copy_mirror(mirror: Path, copy: Path) -> None:
    for folder in ("refs", "objects/pack"):
        (copy / folder).mkdir(parents=True)
    for name in ("config", "HEAD"):
        shutil.copyfile(mirror / name, copy / name)
    await run(
        ["/bin/sh", "-c", COPY_MIRROR, "sh", mirror, copy],
        log=copy.with_name("git.log"),
        env={"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"},
        failure=f"Could not copy {mirror}.",
    )


def _pack(entries: Mapping[str, Path], file: Path) -> None:
    file.touch(mode=0o600)
    with file.open("wb") as output:
        with tarfile.open(fileobj=output, mode="w:gz", compresslevel=1, dereference=True) as archive:
            for name, path in entries.items():
                archive.add(path, name)
        output.flush()
        os.fsync(output.fileno())


async def restore(home: Home, file: Path) -> None:
    if not file.is_file():
        raise SetupError(f"There is no file {file}. Name one that `roboco backup` wrote.")
    async with owning(home):
        if any((home.path / name).exists() for name in ("secrets", "postgres", "projects", DUMP)):
            raise SetupError(
                f"{home.path} holds a company already, and restoring replaces nothing. "
                "Move that folder away, or set ROBOCO_HOME to an empty one."
            )
        with TemporaryDirectory(dir=home.path) as scratch:
            unpacked = Home(Path(scratch))
            _unpack(file, unpacked.path)
            unpacked.secrets.chmod(0o700)
            (unpacked.path / DUMP).chmod(0o600)
            os.sync()
            for entry in sorted(unpacked.path.iterdir(), key=lambda entry: entry.name == DUMP):
                # Settings that were written for this home win over those of the old one.
                if entry.name != MANIFEST and not (home.path / entry.name).exists():
                    entry.rename(home.path / entry.name)


def _unpack(file: Path, folder: Path) -> None:
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            manifest = _manifest(archive)
            if manifest["format"] > FORMAT:
                raise SetupError(f"{file} was written by a newer RoboCo. Upgrade RoboCo, then restore it.")
            refuse_newer(manifest["revisions"], str(file))
            archive.extractall(folder, iter(archive.next, None), filter="data")
            # The checksum is compared at the end of the stream.
            while stream.read(1 << 20):
                pass
        if not ((folder / DUMP).exists() and Home(folder).signing_key_file.exists()):
            raise ValueError("it lacks the database or the key")
    except (gzip.BadGzipFile, zlib.error, EOFError, tarfile.TarError, ValueError, KeyError, TypeError) as error:
        raise SetupError(f"{file} is damaged, or is no RoboCo backup ({error}). Nothing was restored.") from None


def _manifest(archive: tarfile.TarFile) -> dict[str, Any]:
    first = archive.next()
    if not (first and first.name == MANIFEST and (content := archive.extractfile(first))):
        raise ValueError(f"it does not begin with {MANIFEST}")
    return dict(json.load(content))


def begin_loading(home: Home, database_is_empty: bool) -> bool:
    """Tells whether a restored database waits to be loaded."""
    if (home.path / DUMP).exists():
        if not database_is_empty:
            raise SetupError(
                f"A restored backup waits in {home.path}, but its database holds a company already. "
                "Nothing was changed. Point database_url at an empty database, or unset it."
            )
        (home.path / DUMP).rename(home.path / LOADING)
    return (home.path / LOADING).exists()


async def load(home: Home, schemas: Sequence[str]) -> None:
    """Each schema is loaded whole or not at all, by the role that is to own it."""
    say("Loading the restored database.")
    with TemporaryDirectory(dir=home.path) as scratch:
        for schema in schemas:
            options = ["--single-transaction", "--no-owner", "--no-privileges", f"--schema={schema}"]
            await _postgres_tool(
                "pg_restore", home.database_url(schema), Path(scratch), *options, str(home.path / LOADING)
            )
    (home.path / LOADING).unlink()


async def _postgres_tool(name: str, url: str, scratch: Path, *arguments: str) -> None:
    """The password goes by the environment, since every user can read a command line."""
    parts = urlsplit(url)
    public = url.replace(f":{parts.password}@", "@", 1)
    password = {"PGPASSWORD": unquote(parts.password)} if parts.password else {}
    await run(
        [await program(name), "--no-password", f"--dbname={public}", *arguments],
        log=scratch / f"{name}.log",
        env={**os.environ, **password},
        failure=f"{name} failed.",
    )
