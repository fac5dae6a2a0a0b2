"""The backup file: all that a company cannot rebuild, which is its database, git mirrors, keys and settings."""

import asyncio
import gzip
import json
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlsplit

from roboco_bootstrap.children import run
from roboco_bootstrap.programs import program
from roboco_bootstrap.schemas import refuse_newer
from roboco_common.errors import SetupError
from roboco_common.home import Home

FORMAT = 1
MANIFEST, DUMP = "backup.json", "restored.dump"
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


async def write_archive(
    home: Home, admin_url: str, revisions: Mapping[str, str], file: Path, snapshot: str = ""
) -> None:
    with TemporaryDirectory(dir=file.parent, prefix=".roboco-backup-") as scratch:
        folder = Path(scratch)
        (folder / MANIFEST).write_text(json.dumps({"format": FORMAT, "revisions": revisions}))
        options = [f"--schema={schema}" for schema in revisions] + ([f"--snapshot={snapshot}"] if snapshot else [])
        await postgres_tool("pg_dump", admin_url, folder, "--format=custom", f"--file={folder / DUMP}", *options)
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


def unpack(file: Path, folder: Path) -> None:
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            manifest = manifest_of(archive)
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


def manifest_of(archive: tarfile.TarFile) -> dict[str, Any]:
    first = archive.next()
    if not (first and first.name == MANIFEST and (content := archive.extractfile(first))):
        raise ValueError(f"it does not begin with {MANIFEST}")
    return dict(json.load(content))


async def postgres_tool(name: str, url: str, scratch: Path, *arguments: str) -> None:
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
