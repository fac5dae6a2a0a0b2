"""The user's repository, at a URL or a local path: reading from it, and landing on it without harm."""

import asyncio
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from roboco_common.errors import Invalid, Refused, Unavailable
from roboco_project.git.command import PLAIN, SECONDS, complaint, git, output_of
from roboco_project.git.folders import locked
from roboco_project.git.mirror import Mirror
from roboco_project.git.process import Finished

PROTOCOLS = ("https", "http", "ssh", "git", "file")
SCP_STYLE = re.compile(r"(\w[\w.-]*@)?\w[\w.-]*:(?![:-])")
PROBE_SECONDS = 45
PUSH_SECONDS = 600
# Inherited from a hook or a script, these would point git at some other repository.
OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
NOT_ALLOWED = re.compile(r"error: 40[13]|Authentication failed|could not read Username|denied|not allowed", re.I)


class Unreachable(Unavailable):
    """The remote did not answer. If this was a push, it may have arrived."""


class Moved(Exception):
    """Nothing was pushed, because the branch has moved since the merge was built."""


class PushRefused(Refused):
    """Nothing was pushed, and only a person can change that."""


@dataclass(frozen=True)
class Remote:
    url: str
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables that log git in, beyond the user's own helpers and keys. They must name the host they are for."""

    @classmethod
    def parse(cls, typed: str) -> Remote:
        text = typed.strip()
        if not text.isprintable():
            raise Invalid("NOT_A_REPOSITORY", "A repository's address cannot hold control characters.")
        if text.startswith(("/", "~")):
            path = os.path.realpath(os.path.expanduser(text))  # noqa: PTH111 (pathlib raises for ~nobody)
            return cls(path.removesuffix("/.git") or "/")
        if "://" not in text and SCP_STYLE.match(text):
            return cls(text)
        try:
            url = urlsplit(text)
        except ValueError as error:
            raise Invalid("NOT_A_REPOSITORY", f"That is not a valid URL: {error}.") from None
        if url.password or (url.username and url.scheme.startswith("http") and len(url.username) >= 20):
            raise Invalid(
                "CREDENTIAL_IN_URL",
                "Leave the login out of the URL, where it would be stored and shown. "
                "Use SSH, a git credential helper or a forge token.",
            )
        if url.scheme == "file" and url.path.startswith("/"):
            return cls.parse(unquote(url.path))
        if url.scheme not in PROTOCOLS or not url.hostname or url.netloc.startswith("-"):
            raise Invalid("NOT_A_REPOSITORY", f"{text!r} is neither an absolute path nor an https or ssh URL.")
        return cls(url.geturl().rstrip("/"))

    @property
    def folder(self) -> Path | None:
        return Path(self.url) if self.url.startswith("/") else None

    @property
    def name(self) -> str:
        return re.split(r"[/:]", self.url.removesuffix(".git").rstrip("/"))[-1]

    async def origin(self) -> str | None:
        """Where a local repository was cloned from."""
        if self.folder is None or not self.folder.is_dir():
            return None
        return (await self._git(self.folder, "config", "--get", "remote.origin.url")).stdout.strip() or None

    async def branches(self) -> tuple[str | None, dict[str, str]]:
        """The default branch, if it can be told, and the tip of every branch."""
        listed = await self._git(
            Path("/"), "ls-remote", "--symref", "--", self.url, "HEAD", "refs/heads/*", seconds=PROBE_SECONDS
        )
        if not listed.ok:
            raise self._unreachable(listed)
        rows = [line.split("\t", 1) for line in listed.stdout.splitlines()]
        tips = {ref.removeprefix("refs/heads/"): sha for sha, ref in rows if ref.startswith("refs/heads/")}
        head = next((sha for sha, ref in rows if ref == "HEAD" and sha.startswith("ref: ")), None)
        head = head and head.removeprefix("ref: refs/heads/")
        usual = sorted(("main", "master"), key=lambda name: name != head)
        if self.folder and not tips:
            return await self._symbolic_ref("HEAD", "refs/heads/"), tips
        if self.folder and (self.folder / ".git").exists():
            # A person's clone may be on any branch today, so its HEAD counts least.
            candidates = [
                await self._symbolic_ref("refs/remotes/origin/HEAD", "refs/remotes/origin/"),
                *usual,
                head,
            ]
        else:
            candidates = [head, *usual]
        return next(
            (name for name in candidates if name in tips), next(iter(tips)) if len(tips) == 1 else None
        ), tips

    async def _symbolic_ref(self, ref: str, prefix: str) -> str | None:
        named = await self._git(Path(self.url), "symbolic-ref", "--quiet", ref)
        return named.stdout.strip().removeprefix(prefix) or None

    async def fetch(self, mirror: Mirror, branch: str) -> str | None:
        """Copies a branch, and the tags on it, into the mirror. Returns its tip, or None if there is none."""
        ref = f"refs/heads/{branch}"
        async with locked(mirror.path.with_suffix(".lock")):
            fetched = await self._fetch(mirror, f"+refs/heads/{branch}:{ref}")
            if fetched.ok:
                return await mirror.resolve(ref)
        if "couldn't find remote ref" in fetched.stderr:
            return None
        raise self._unreachable(fetched)

    async def fetch_all(self, mirror: Mirror) -> None:
        async with locked(mirror.path.with_suffix(".lock")):
            fetched = await self._fetch(mirror, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        if not fetched.ok:
            raise self._unreachable(fetched)

    async def advance(self, mirror: Mirror, branch: str, commit: str, *, expected: str | None) -> None:
        """Fast-forwards a branch that is still at `expected`. None expects that there is no such branch yet."""
        if expected and not await mirror.contains(commit, expected):
            raise PushRefused("NOT_A_FAST_FORWARD", f"{commit[:12]} would drop commits from {branch}.")
        if checkout := await self._checkout_of(branch):
            forwarding = asyncio.ensure_future(self._fast_forward(checkout, mirror, branch, commit, expected))
            try:
                await asyncio.shield(forwarding)
            finally:
                # Stopping half way, even to shut down, would leave the user's files half updated.
                await asyncio.gather(forwarding, return_exceptions=True)
            return
        # After the test above, the lease can only narrow what a plain push allows: it also notices a rewind.
        await self.push(mirror, branch, commit, expected=expected)

    async def push(self, mirror: Mirror, branch: str, commit: str, *, expected: str | None) -> None:
        """Replaces `expected` and nothing else. For RoboCo's own branches; no commit removes the branch."""
        ref = f"refs/heads/{branch}"
        pushed = await self._git(
            mirror.path,
            *("--git-dir=.", "push", "--porcelain", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"),
            *(f"--force-with-lease={ref}:{expected or ''}", "--", self.url, f"{commit}:{ref}"),
            seconds=PUSH_SECONDS,
        )
        if pushed.ok:
            return
        rejection = next((line for line in pushed.stdout.splitlines() if "rejected]" in line), None)
        if rejection and (await self.branches())[1].get(branch) != expected:
            raise Moved
        if rejection or NOT_ALLOWED.search(pushed.stderr):
            why = rejection.rpartition("\t")[2] if rejection else ""
            raise PushRefused(
                "PUSH_REFUSED", f"{self.url} refused the push to {branch}. {why}\n{complaint(pushed)}"
            )
        raise self._unreachable(pushed)

    async def _checkout_of(self, branch: str) -> Path | None:
        """The user's working tree that has this branch checked out, if there is one."""
        if self.folder is None or not self.folder.is_dir():
            return None
        for entry in (await self._git(self.folder, "worktree", "list", "--porcelain", "-z")).stdout.split("\0\0"):
            lines = entry.split("\0")
            if (
                f"branch refs/heads/{branch}" in lines
                and (path := Path(lines[0].removeprefix("worktree "))).is_dir()
            ):
                return path
        return None

    async def _fast_forward(
        self, checkout: Path, mirror: Mirror, branch: str, commit: str, expected: str | None
    ) -> None:
        def busy(why: str) -> PushRefused:
            return PushRefused(
                "CHECKOUT_IN_THE_WAY",
                f"{branch} is checked out in {checkout}, and landing would disturb it. "
                f"Commit or stash what is there, or switch to another branch.\n{why}",
            )

        fetched = await self._git(
            checkout,
            *("-c", "protocol.version=2", "fetch", "--quiet", "--no-tags", "--no-write-fetch-head"),
            *("--no-recurse-submodules", "--", mirror.path, commit),
        )
        if not fetched.ok:
            raise PushRefused("PUSH_REFUSED", f"Cannot write to {checkout}: {complaint(fetched)}")
        state = Path(output_of(await self._git(checkout, "rev-parse", "--absolute-git-dir")))
        if any((state / mark).exists() for mark in ("MERGE_HEAD", "REVERT_HEAD", "sequencer", "rebase-apply")):
            raise busy("A merge, revert or patch series is in progress there.")
        now = await self._git(checkout, "rev-parse", "--quiet", "--verify", "HEAD")
        if (now.stdout.strip() or None) != expected or await self._checkout_of(branch) != checkout:
            raise Moved
        merged = await self._git(
            checkout,
            *("-c", f"branch.{branch}.mergeOptions=", "-c", "submodule.recurse=false"),
            *("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", commit),
            # Even if RoboCo is killed, this short step runs to its end.
            farewell=None,
        )
        if not merged.ok:
            raise busy(complaint(merged))

    async def _fetch(self, mirror: Mirror, *refspecs: str) -> Finished:
        options = ("--quiet", "--update-shallow", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune")
        return await mirror.past_stale_locks(
            lambda: self._git(mirror.path, "--git-dir=.", "fetch", *options, "--", self.url, *refspecs)
        )

    async def _git(
        self, cwd: Path, *args: str | Path, seconds: float = SECONDS, farewell: str | None = "TERM"
    ) -> Finished:
        """Runs git as the user would, with their credential helpers, SSH keys and proxy."""
        env = {name: value for name, value in os.environ.items() if name not in OF_ANOTHER_REPOSITORY}
        env |= {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120", "SSH_ASKPASS_REQUIRE": "never"}
        env |= {**PLAIN, "GIT_ALLOW_PROTOCOL": ":".join(PROTOCOLS), **self.credentials}
        return await git(cwd, *args, env=env, seconds=seconds, farewell=farewell)

    def _unreachable(self, finished: Finished) -> Unreachable:
        return Unreachable("REMOTE_UNREACHABLE", f"Cannot reach {self.url}: {complaint(finished)}")
