"""Finds the user's compilers and interpreters, so that a sandbox can show them and nothing else of the user's."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SYSTEM = tuple(map(Path, ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")))

# Version managers look under HOME, which a sandbox replaces, so each is told where its folder is.
MANAGERS = {
    "PYENV_ROOT": ".pyenv",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "RUSTUP_HOME": ".rustup",
    "RBENV_ROOT": ".rbenv",
    "SDKMAN_DIR": ".sdkman",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
}
NAMED_FOLDERS = ("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "SSL_CERT_DIR")
NAMED_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")

# A folder that holds one of these is one installation: a virtualenv, conda, Homebrew, Node, Go, a JDK, Maven.
INSTALLATION_MARKS = ("pyvenv.cfg", "conda-meta", "Cellar", "lib/node_modules", "pkg/tool", "jmods", "bin/m2.conf")
# Of any other folder with a bin/, only these parts are shown. ~/.cargo keeps its registry token beside bin/.
PROGRAM_PARTS = ("lib", "lib64", "libexec", "include")
# Where an installation keeps the password of a package index.
INDEX_LOGINS = ("pip.conf", ".condarc", "etc/npmrc", "conf/settings.xml")
# No folder that holds one of these, in the user's home, is ever shown whole.
PERSONAL = (".ssh", ".aws", ".gnupg", ".config/gh", ".local/share/keyrings", ".cargo/credentials.toml", ".claude")

SITE_PACKAGES = "lib*/python*/*-packages"
# Where setuptools' finder for an editable install says that each package is.
MAPPED_PACKAGE = re.compile(r"""['"]: ['"](/.*?)['"][,}]""")


@dataclass(frozen=True)
class Toolchains:
    shown: list[Path]
    hidden: list[Path]
    variables: dict[str, str]
    site_packages: list[Path]

    def editable_folders(self) -> Iterator[Path]:
        """Where the user's Pythons import from, because of a `pip install -e` or the like."""
        for site in self.site_packages:
            for file in sorted([*site.glob("*.pth"), *site.glob("__editable__*finder.py")]):
                with suppress(OSError):
                    text = os.fsdecode(file.read_bytes())
                    yield from (Path(line.rstrip()) for line in text.splitlines() if line.startswith("/"))
                    yield from (Path(package).parent for package in MAPPED_PACKAGE.findall(text))


def find_toolchains(environ: Mapping[str, str], *, outside: Path) -> Toolchains:
    """What the programs on PATH need in order to run. Nothing in the folder `outside` is part of it."""
    user = Path(environ.get("HOME") or Path.home())
    personal = [(user / name).resolve() for name in PERSONAL]

    def may_show(path: Path) -> bool:
        real = path.resolve()
        return (
            path.is_absolute()
            and os.access(real, os.R_OK)
            and real != Path("/tmp")
            and not real.is_relative_to(outside.resolve())
            and not any(secret.is_relative_to(real) for secret in personal)
        )

    named = {name: Path(environ.get(name) or user / folder) for name, folder in MANAGERS.items()}
    named |= {name: Path(environ[name]) for name in NAMED_FOLDERS + NAMED_FILES if environ.get(name)}
    named = {name: path for name, path in named.items() if may_show(path)}
    on_path = [folder for folder in map(Path, environ.get("PATH", os.defpath).split(":")) if may_show(folder)]

    wanted = set(named.values())
    # Python looks for what `pip install --user` has installed under HOME too.
    user_base = Path(environ.get("PYTHONUSERBASE") or user / ".local")
    if sites := set(filter(may_show, user_base.glob(SITE_PACKAGES))):
        named["PYTHONUSERBASE"] = user_base
        wanted |= sites
    for folder in set(on_path).union(*map(_linked_folders, on_path)):
        wanted.add(folder)
        if folder.name in ("bin", "sbin") and not inside(folder, SYSTEM):
            wanted.update(folder.parent / part for part in PROGRAM_PARTS)
            if any(os.access(folder.parent / mark, os.F_OK) for mark in INSTALLATION_MARKS):
                wanted.add(folder.parent)
    wanted |= {path.resolve() for path in wanted}

    shown: list[Path] = []
    for path in sorted(wanted):
        if may_show(path) and not inside(path, [*SYSTEM, *shown]):
            shown.append(path)
    logins = {root / name for root in wanted for name in INDEX_LOGINS if os.access(root / name, os.R_OK)}
    variables = {name: str(path) for name, path in named.items()}
    variables["PATH"] = ":".join(dict.fromkeys(map(str, on_path)))
    pythons = [folder.parent for folder in on_path if folder.name == "bin"]
    pythons += named["PYENV_ROOT"].glob("versions/*") if "PYENV_ROOT" in named else []
    sites.update(*(python.glob(SITE_PACKAGES) for python in pythons))
    return Toolchains(shown, sorted(path for path in logins if inside(path, shown)), variables, sorted(sites))


def inside(path: Path, folders: Iterable[Path]) -> bool:
    return not {path, *path.parents}.isdisjoint(folders)


def _linked_folders(folder: Path) -> Iterator[Path]:
    """Where the links in a folder of programs lead: a virtualenv's interpreter, a tool of pipx or uv."""
    if folder.is_dir() and (not inside(folder, SYSTEM) or folder == Path("/usr/local/bin")):
        for program in folder.iterdir():
            # Every hop must be visible. The bound ends a loop of links.
            for _ in range(8):
                if not program.is_symlink():
                    break
                program = Path(os.path.normpath(program.parent / program.readlink()))
                yield program.parent
