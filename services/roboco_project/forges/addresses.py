"""Where a forge is, and which repositories are on it. No I/O."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from roboco_common.errors import Invalid

SCP_STYLE = re.compile(r"[\w.-]+@([\w.-]+):(.*)|([\w.-]+):(?!\d+(?:/|$)|//)(.*)")
HOST = re.compile(r"[a-z0-9._-]+|[0-9a-f:]+")
DEFAULT_PORTS = {"https": 443, "http": 80}


@dataclass(frozen=True)
class Address:
    scheme: str
    """https, http or ssh."""
    host: str
    port: int | None
    path: tuple[str, ...]

    @classmethod
    def parse(cls, typed: str) -> Address:
        """A URL, a git address or a bare host, which is then reached by https."""
        text = typed.strip()
        if scp := SCP_STYLE.fullmatch(text):
            text = f"ssh://{scp[1] or scp[3]}/{scp[2] or scp[4] or ''}"
        try:
            url = urlsplit(text if "://" in text else f"https://{text}")
            host, port = (url.hostname or "").removeprefix("www."), url.port
        except ValueError:
            host, port = "", None
        if not HOST.fullmatch(host) or url.scheme not in ("https", "http", "ssh") or not text.isprintable():
            raise Invalid("NOT_A_FORGE", f"{typed[:100]!r} is no address. Write it like https://github.com/acme.")
        path = tuple(filter(None, unquote(url.path).rstrip("/").removesuffix(".git").split("/")))
        host = host if host in PUBLIC_HOSTS else url.hostname or ""
        return cls(url.scheme, host, None if port == DEFAULT_PORTS.get(url.scheme) else port, path)

    @property
    def origin(self) -> str:
        """Where its API is looked for. An SSH address names no port for that."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        if self.scheme == "ssh":
            return f"https://{host}"
        return f"{self.scheme}://{host}" + (f":{self.port}" if self.port else "")

    def url(self, depth: int | None = None) -> str:
        return "/".join((self.origin, *self.path[:depth]))


PUBLIC_HOSTS = {"github.com": "github", "gitlab.com": "gitlab", "codeberg.org": "gitea", "gitea.com": "gitea"}


def repository_under(url: str, root: str, git_url: str) -> str | None:
    """The repository's name on the forge at `root`, such as acme/shop, if it is under the connected `url`."""
    try:
        scope, repository = Address.parse(url), Address.parse(git_url)
    except Invalid:
        return None
    folder = len(Address.parse(root).path)
    if repository.scheme == "ssh":
        # SSH knows nothing of the web server's port or folder.
        same_place, path = repository.host == scope.host, (*scope.path[:folder], *repository.path)
    else:
        same_place, path = repository.origin == scope.origin, repository.path
    within = [part.lower() for part in path[: len(scope.path)]] == [part.lower() for part in scope.path]
    named = path[folder:]
    return "/".join(named) if same_place and within and len(named) >= 2 and not {".", ".."} & set(named) else None
