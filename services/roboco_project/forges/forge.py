"""What RoboCo needs of a forge, for one repository on it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar

from roboco_project.forges.api import Api


class State(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    state: State
    head: str
    target: str
    merge_sha: str = ""
    """Once it is merged: the target's tip just afterwards, whether by merge, squash or rebase."""
    merged_by: str = ""
    readiness: str = ""
    """In the forge's own words, for its `merge` to read."""


@dataclass(frozen=True)
class Person:
    name: str
    id: int = 0
    is_bot: bool = False


@dataclass(frozen=True)
class Remark:
    """A comment, a comment on a line, or a review."""

    id: str
    author: Person
    time: str
    """ISO 8601."""
    text: str
    place: str = ""
    approves: bool = False
    objects: bool = False


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    RUNNING = "running"
    # Cancelled, or waiting for a person. It says nothing of the commit.
    STALLED = "stalled"


@dataclass(frozen=True)
class CiCheck:
    name: str
    outcome: Outcome
    summary: str = ""
    url: str = ""
    job: int = 0
    """Set if the forge keeps a log of it."""


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    title: str
    text: str
    author: str
    is_open: bool
    labels: tuple[str, ...]
    is_pull: bool = False


class NotMerged(Exception):
    """It is certain that the forge did not merge. The argument is its reason."""


class Behind(NotMerged):
    """The branch must hold the target's tip first."""


class Unsettled(NotMerged):
    """The forge has not made up its mind yet."""


class Forge(ABC):
    API_PATH: ClassVar[str]
    HEADERS: ClassVar[Mapping[str, str]] = {}
    GIT_USER: ClassVar[str] = "oauth2"

    def __init__(self, api: Api, repository: str) -> None:
        self.api = api
        self.repository = repository

    @classmethod
    def api_url(cls, root: str) -> str:
        return root + cls.API_PATH

    @abstractmethod
    async def needs_pull_request(self, branch: str) -> bool:
        """Whether the branch's protection is against a plain push."""

    @abstractmethod
    async def find_pull(self, branch: str, target: str) -> Pull | None:
        """The open pull request of a branch."""

    @abstractmethod
    async def open_pull(self, branch: str, target: str, title: str, body: str) -> Pull: ...

    @abstractmethod
    async def pull(self, number: int) -> Pull: ...

    @abstractmethod
    async def edit_pull(self, number: int, title: str, body: str) -> None: ...

    @abstractmethod
    async def close_pull(self, number: int) -> None: ...

    @abstractmethod
    async def closed_by(self, number: int) -> str: ...

    @abstractmethod
    async def merge(self, pull: Pull, message: str) -> None:
        """Merges exactly `pull.head`, and uses no right to override a protection. Else it raises NotMerged."""

    @abstractmethod
    async def remarks(self, number: int) -> list[Remark]: ...

    @abstractmethod
    async def may_write(self, person: Person) -> bool: ...

    @abstractmethod
    async def checks(self, sha: str, number: int = 0) -> list[CiCheck]:
        """CI's newest results for a commit, which is the head of the pull request `number` if that is given."""

    async def log(self, job: int) -> str:
        return ""

    @abstractmethod
    async def issue(self, number: int) -> Issue: ...

    @abstractmethod
    async def close_issue(self, number: int, comment: str) -> None: ...


def name_of(user: Mapping[str, Any] | None) -> str:
    """A deleted account has none."""
    return str((user or {}).get("login") or (user or {}).get("username") or "")
