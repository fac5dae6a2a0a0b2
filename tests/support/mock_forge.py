"""A forge on loopback with real git behind it. Its subclasses speak GitHub's and GitLab's API, as those document it."""

import asyncio
import json
import os
import re
from base64 import b64encode
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from itertools import count

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from roboco_bootstrap.scripted.server import serve
from tests.support.team import git, repository

# Small, so that every list has several pages.
PAGE = 2
WRITERS = ("owner", "robot", "writer")
PEOPLE = {name: number for number, name in enumerate((*WRITERS, "reader", "stranger"), 1)}


@dataclass
class Item:
    """A pull request, if it has a branch, or else an issue."""

    number: int
    title: str
    body: str
    branch: str = ""
    head: str = ""
    state: str = "open"
    ended_by: str = ""
    merge_sha: str = ""
    notes: list = field(default_factory=list)

    @property
    def is_approved(self):
        return any(note["verdict"] == "approves" for note in self.notes)


class MockForge:
    """`routes` maps "METHOD /path" patterns to the names of handlers, which get the JSON or the query, and the groups."""

    token = "5d1c0a7be2f34c68b9a0d4e7f1c3b5a6"

    def __init__(self, folder):
        self.folder, self.bare = folder, folder / "acme" / "shop.git"
        self.items, self.ci, self.calls = {}, {}, []
        self.protected, self.methods = False, ["merge", "squash", "rebase"]
        # Called with each request to the API. A response that it returns is sent instead.
        self.intercept = lambda request: None
        self.loses_next_merge_answer = False
        self._ids = count(100)

    @asynccontextmanager
    async def serving(self):
        self.work = await repository(self.folder / "work")
        await git(self.folder, "clone", "-q", "--bare", self.work, self.bare)
        async with serve(self._app) as port:
            self.url = f"http://127.0.0.1:{port}"
            self.admins_token = self.token
            self.git_url, self.persons_git_url = f"{self.url}/acme/shop.git", str(self.bare)
            yield self

    async def _app(self, scope, receive, send):
        request = Request(scope, receive)
        path = scope["raw_path"].decode()
        response = await (self._git(request, path) if path.startswith("/acme/") else self._api(request, path))
        await response(scope, receive, send)

    async def _git(self, request, path):
        if (
            request.headers.get("authorization")
            != f"Basic {b64encode(f'{self.git_user}:{self.token}'.encode()).decode()}"
        ):
            return Response(status_code=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": request.url.query,
            "REQUEST_METHOD": request.method,
            "REMOTE_USER": "robot",
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        backend = await asyncio.create_subprocess_exec("git", "http-backend", env=env, stdin=-1, stdout=-1)
        head, _, body = (await backend.communicate(await request.body()))[0].partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Response(body, int(headers.pop("Status", "200")[:3]), headers)

    async def _api(self, request, path):
        response = self.intercept(request) or await self._answer(request, path)
        self.calls.append((request.method, path, response.status_code))
        return response

    async def _answer(self, request, path):
        for pattern, name in self.routes.items():
            if match := re.fullmatch(pattern, f"{request.method} {path}"):
                if request.headers.get("authorization") != f"Bearer {self.token}":
                    return refusal(401, "Bad credentials")
                fields = dict(request.query_params) if request.method == "GET" else await request.json()
                named = [int(group) if group.isdigit() and len(group) < 10 else group for group in match.groups()]
                try:
                    answer = await getattr(self, name)(fields, *named)
                except KeyError:
                    break
                return answer if isinstance(answer, Response) else self._page(request, answer)
        return refusal(404, "Not Found")

    def _page(self, request, answer):
        """A list, or a tuple of a key and the list that it wraps, is cut into pages."""
        headers = {}
        if isinstance(answer, list | tuple):
            key, items = answer if isinstance(answer, tuple) else (None, answer)
            page = int(request.query_params.get("page", 1))
            if len(items) > page * PAGE:
                headers["Link"] = f'<{request.url.include_query_params(page=page + 1)}>; rel="next"'
            shown = items[(page - 1) * PAGE : page * PAGE]
            answer = {"total_count": len(items), key: shown} if key else shown
        headers["ETag"] = f'W/"{sha256(json.dumps(answer).encode()).hexdigest()}"'
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return JSONResponse(answer, 201 if request.method == "POST" else 200, headers)

    async def current(self, number):
        item = self.items[number]
        if item.branch and item.state == "open":
            item.head = await git(self.bare, "rev-parse", item.branch)
        return item

    async def is_behind(self, item):
        return await git(self.bare, "merge-base", "main", item.head) != await git(self.bare, "rev-parse", "main")

    def add(self, title, body, branch=""):
        number = len(self.items) + 1
        self.items[number] = Item(number, title, body, branch)
        return number

    def note(self, number, by, text, verdict="", path="", line=0):
        key = next(self._ids)
        time = datetime.now(UTC).isoformat().replace("+00:00", "Z")
        self.items[number].notes.append(
            {"id": key, "time": time, "by": by, "text": text, "verdict": verdict, "path": path, "line": line}
        )
        return self.items[number].notes[-1]

    async def merge_as_robot(self, number, method, answer):
        await self.merge(number, method, by="robot")
        lost, self.loses_next_merge_answer = self.loses_next_merge_answer, False
        return refusal(502, "Bad Gateway") if lost else await answer()

    # What people do there, as in tests.support.gitea.

    async def pull(self, number):
        return vars(await self.current(number))

    async def comment(self, number, by, text):
        self.note(number, by, text)

    async def request_changes(self, number, by, text, path, line):
        self.note(number, by, text, path=path, line=line)
        self.note(number, by, "", "objects")

    async def approve(self, number, by):
        self.note(number, by, "Rename it one day.", "approves")

    async def report(self, sha, name, outcome, words=""):
        self.ci.setdefault(sha, {})[name] = {
            "id": next(self._ids),
            "name": name,
            "outcome": outcome,
            "words": words,
        }

    async def protect(self):
        self.protected = True

    async def merge(self, number, method, by="writer"):
        item = await self.current(number)
        await git(self.work, "fetch", "-q", self.bare, "+refs/heads/*:refs/remotes/forge/*")
        await git(self.work, "checkout", "-q", "--detach", item.head if method == "rebase" else "forge/main")
        if method == "rebase":
            await git(self.work, "rebase", "-q", "--force-rebase", "forge/main")
        else:
            await git(
                self.work, "merge", "-q", "--no-commit", "--squash" if method == "squash" else "--no-ff", item.head
            )
            await git(self.work, "commit", "-qm", item.title)
        await git(self.work, "push", "-q", self.bare, "HEAD:main")
        item.merge_sha = await git(self.work, "rev-parse", "HEAD")
        item.state, item.ended_by = "merged", by

    async def close(self, number):
        self.items[number].state, self.items[number].ended_by = "closed", "writer"

    async def file_issue(self, title, text):
        return self.web_url(self.items[self.add(title, text)])

    async def issue(self, number):
        return {"state": self.items[number].state, "comments": [note["text"] for note in self.items[number].notes]}


def refusal(status, message, **headers):
    return JSONResponse(
        {"message": message}, status, {name.replace("_", "-"): str(value) for name, value in headers.items()}
    )
