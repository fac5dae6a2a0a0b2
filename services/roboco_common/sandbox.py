"""The only place where code that agents wrote may run: the agent, project checks, and git in its checkout."""

import asyncio
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from roboco_common.errors import SetupError
from roboco_common.home import Home
from roboco_common.spawning import spawn
from roboco_common.toolchains import SYSTEM, Toolchains, find_toolchains, inside

ISOLATION = (
    "--die-with-parent",
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--new-session",
    *("--cap-drop", "ALL"),
)
PASSED_ON = (
    *("LANG", "LC_ALL", "TZ", "USER", "LOGNAME", "PYENV_VERSION", "RUSTUP_TOOLCHAIN"),
    *("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"),
    *("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "NPM_CONFIG_REGISTRY", "GOPROXY", "GOSUMDB"),
)


def no_proxy(environ: Mapping[str, str], *hosts: str | None) -> dict[str, str]:
    """Adds this machine, and `hosts`, to what is reached without a proxy. Few programs assume that by themselves."""
    theirs = environ.get("NO_PROXY") or environ.get("no_proxy")
    # A star means every host only if it stands alone.
    direct = theirs if theirs == "*" else ",".join(filter(None, (theirs, "localhost,127.0.0.1", *hosts)))
    return dict.fromkeys(("NO_PROXY", "no_proxy"), direct)


class Sandbox:
    """Bubblewrap with an allow-list of the disk. With no `bwrap` (`sandbox = "none"`) it confines nothing."""

    def __init__(self, bwrap: Path | None, home: Home, environ: Mapping[str, str] = os.environ) -> None:
        self._bwrap = bwrap
        self._home = home
        self._environ = environ

    def wrap(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path,
        writable: Iterable[Path] = (),
        readable: Iterable[Path] = (),
    ) -> list[str]:
        """The command that runs `argv` confined. Every named path must exist, and keeps its place inside.

        Start it with `cwd=cwd` and `env=environment(...)`, because the program can read the environment of
        bubblewrap itself. Start it from the event loop's thread: it dies when the thread that started it ends.
        """
        if self._bwrap is None:
            tied = ["setpriv", "--pdeathsig", "KILL", "--"] if shutil.which("setpriv") else []
            return [*tied, *map(str, argv)]
        named = dict.fromkeys(readable, "--ro-bind") | dict.fromkeys(writable, "--bind")
        # Sorted, so that a path inside another is mounted on top of it.
        binds = [*(named[path], str(path), str(path)) for path in sorted(named)]
        return [
            str(self._bwrap),
            *ISOLATION,
            *self._view,
            *binds,
            *("--remount-ro", "/", "--chdir", str(cwd), "--"),
            *map(str, argv),
        ]

    def environment(self, home: Path) -> dict[str, str]:
        """All the variables of a confined program whose own home, which must be writable, is `home`."""
        # An address with a login in it is a credential.
        passed = {name: value for name in PASSED_ON if (value := self._environ.get(name)) and "@" not in value}
        passed |= no_proxy(self._environ)
        return {"LANG": "C.UTF-8", **passed, **self.toolchains.variables, "HOME": str(home), "TERM": "dumb"}

    async def check(self) -> None:
        """Raises SetupError unless a confined program can run on this machine."""
        if self._bwrap is None:
            return
        try:
            probe = await spawn(
                *self.wrap(["/bin/sh", "-c", ":"], cwd=Path("/")),
                env=self.environment(Path("/tmp")),
                stdin=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.PIPE,
            )
            _, said = await probe.communicate()
            if probe.returncode == 0:
                return
            cause = said.decode(errors="replace").strip()
        except OSError as error:
            cause = str(error)
        raise SetupError(
            f"The sandbox does not work here, so no agent can start: {cause}\n"
            "Install your distribution's bubblewrap package and allow it to create user namespaces "
            "(in a container: seccomp=unconfined, apparmor=unconfined and systempaths=unconfined).\n"
            f'To run what agents write with all of your rights instead, put sandbox = "none" in '
            f"{self._home.settings_file}."
        )

    @cached_property
    def toolchains(self) -> Toolchains:
        return find_toolchains(self._environ, outside=self._home.path)

    @cached_property
    def _view(self) -> list[str]:
        """The mounts that every confined program gets."""
        words = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        # Empty stand-ins: Python complains at every start about an editable install whose folder is missing.
        for folder in self.toolchains.editable_folders():
            if folder.is_dir() and not (inside(folder, SYSTEM) or inside(folder.resolve(), SYSTEM)):
                words += ["--dir", str(folder)]
        shown = [folder for folder in SYSTEM if folder.exists() and not folder.is_symlink()]
        shown += self.toolchains.shown
        # With systemd-resolved or NetworkManager, this file is a link into /run.
        if not inside(resolver := Path("/etc/resolv.conf").resolve(), shown):
            shown.append(resolver)
        for path in shown:
            words += ["--ro-bind-try", str(path), str(path)]
        for link in filter(Path.is_symlink, SYSTEM):
            words += ["--symlink", str(link.readlink()), str(link)]
        for path in (*_private_files(Path("/etc")), *self.toolchains.hidden, self._home.path.resolve()):
            if inside(path, shown):
                words += ["--tmpfs", str(path)] if path.is_dir() else ["--dev-bind", os.devnull, str(path)]
        return words


def _private_files(folder: Path) -> Iterator[Path]:
    """What this user can read and others cannot. For root that is password hashes and host keys."""
    for path in folder.iterdir():
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode) or not os.access(path, os.R_OK):
            continue
        if not mode & stat.S_IROTH:
            yield path
        elif stat.S_ISDIR(mode):
            yield from _private_files(path)
