"""Submodules are mirrored with the user's credentials, and checked out from those mirrors with none.

Only what the default branch names is mirrored. Otherwise an edit to .gitmodules could have RoboCo fetch, and show
to the agent, any repository that the user can read.
"""

import os
import posixpath
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from roboco_common.errors import Invalid
from roboco_project.git.checkout import Checkout
from roboco_project.git.mirror import Mirror
from roboco_project.git.remote import Remote, Unreachable

MAX_DEPTH = 8
HOST_AND_PATH = re.compile(r"^(\w+://[^/]*|[^/:]+:|)(.*)")


@dataclass(frozen=True)
class Submodule:
    parent: str
    """The path of the repository that holds it, from the top of the checkout."""
    name: str
    path: str
    mirror: Path


async def mirror_submodules(
    mirror: Mirror, remote: Remote, commit: str, store: Path, fresh: bool, parent: str = ".", depth: int = 0
) -> AsyncIterator[Submodule]:
    """Yields each submodule of a trusted commit, parents first, once its mirror has what the commit needs.

    With `fresh`, it also gets what has been published since, to which an author may move the submodule.
    """
    listed = await mirror.attempt("config", "-z", "--blob", f"{commit}:.gitmodules", "--list")
    values = dict(entry.partition("\n")[::2] for entry in listed.stdout.split("\0"))
    for key, url in values.items():
        name = key.removeprefix("submodule.").removesuffix(".url")
        path = values.get(f"submodule.{name}.path")
        if not key.endswith(".url") or not path or values.get(f"submodule.{name}.update") == "none":
            continue
        entry = (await mirror.git("ls-tree", commit, "--", path)).split()
        if entry[:1] != ["160000"] or depth >= MAX_DEPTH:
            continue
        source = await _locate(url, remote)
        copy = Mirror(store / f"{sha256(source.url.encode()).hexdigest()[:16]}.git")
        if not (copy.path / "HEAD").exists():
            await copy.create()
        if not await copy.resolve(f"{entry[2]}^{{commit}}"):
            await source.fetch_all(copy)
        elif fresh:
            with suppress(Unreachable):
                await source.fetch_all(copy)
        yield Submodule(parent, name, path, copy.path)
        async for nested in mirror_submodules(copy, source, entry[2], store, fresh, f"{parent}/{path}", depth + 1):
            yield nested


async def check_out_submodules(checkout: Checkout, submodules: list[Submodule]) -> None:
    for module in submodules:
        await checkout.shell(
            """
            cd -- "$1" 2>/dev/null && [ -e .git ] && git ls-files --stage -- "$3" | grep -q ^160000 || exit 0
            git config "submodule.$2.url" "$4"
            git -c protocol.file.allow=always submodule --quiet update --init -- "$3"
            """,
            *(module.parent, module.name, module.path, module.mirror),
        )
    if os.path.lexists(checkout.path / ".gitmodules"):
        # One that the task itself added is fetched from inside the sandbox, as anyone could fetch it.
        await checkout.shell("git submodule --quiet update --init --recursive")


async def _locate(url: str, holder: Remote) -> Remote:
    if url.startswith(("./", "../")):
        # As in git, a relative URL starts from where the holder was cloned from.
        host, path = HOST_AND_PATH.findall(await holder.origin() or holder.url)[0]
        url = host + posixpath.normpath(posixpath.join(path, url))
    found = Remote.parse(url)
    if found.folder and not holder.folder:
        raise Invalid("BAD_SUBMODULE", f"{holder.url} names a folder of this machine, {url}, as a submodule.")
    return Remote(found.url, holder.credentials)
