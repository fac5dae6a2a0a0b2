"""Programs from conda-forge, installed once into the cache that all homes share."""

import asyncio
import shutil
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

lazy import rattler

from roboco_bootstrap.children import PYTHON, locked, run
from roboco_common.home import cache_folder


@dataclass(frozen=True)
class Package:
    folder: str
    specs: tuple[str, ...]
    # Take the machine's own copy where there is one.
    prefer_system: bool = False


POSTGRES = Package("postgresql-18", ("postgresql 18.*",))
JAVA = Package("java-25", ("openjdk 25.*", "maven 3.*"), prefer_system=True)
PACKAGES = {
    **dict.fromkeys(("postgres", "initdb", "pg_dump", "pg_restore", "pg_isready", "psql"), POSTGRES),
    "java": JAVA,
    "mvn": JAVA,
    # Some distributions let only their own bubblewrap make user namespaces.
    "bwrap": Package("bubblewrap", ("bubblewrap",), prefer_system=True),
    "node": Package("nodejs-26", ("nodejs 26.*",)),
    "gitea": Package("gitea", ("gitea",)),
    "grpcurl": Package("grpcurl", ("grpcurl",)),
    "jaeger-all-in-one": Package("jaeger", ("jaeger",)),
    "docker-compose": Package("docker-compose", ("docker-compose",)),
}


async def program(name: str, *, system: bool = True) -> Path:
    """The path of an executable, which is installed first if need be. `system=False` ignores the machine's."""
    package = PACKAGES[name]
    if system and package.prefer_system and (found := shutil.which(name)):
        return Path(found)

    async def install(prefix: Path, lock: int) -> None:
        # In a process of its own, so that the solver's memory is given back.
        await run(
            [*PYTHON, __name__, prefix, *package.specs],
            log=prefix / "install.log",
            holding=[lock],
            failure=f"Could not install {name} from conda-forge. Check the network and the disk, then try again.",
        )

    return await cached(package.folder, install) / "bin" / name


async def cached(name: str, fill: Callable[[Path, int], Awaitable[None]]) -> Path:
    """A folder in the cache that `fill` has completed. Conda packages cannot move, so a mark says that it has."""
    folder = cache_folder() / "programs" / name
    complete = folder / "complete"
    if not complete.exists():
        async with locked(folder.with_name(f"{name}.lock")) as lock:
            if not complete.exists():
                print(f"Downloading {name} into {folder}. This happens once.", file=sys.stderr, flush=True)
                if folder.exists():
                    shutil.rmtree(folder)
                folder.mkdir()
                await fill(folder, lock)
                complete.touch()
    return folder


async def _install(prefix: str, specs: list[str]) -> None:
    try:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # rattler's errors have no common base
        sys.exit(str(error))


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1], sys.argv[2:]))
