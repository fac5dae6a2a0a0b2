"""A real Gitea, and what its people do there. `tests.support.mock_forges` offers the same for the other two."""

import os
from contextlib import asynccontextmanager, suppress
from itertools import count

import httpx

from roboco_bootstrap.children import child, reserved_port, run
from roboco_bootstrap.programs import program
from tests.support.company import eventually

PASSWORD = "only-for-this-test"
SETTINGS = """
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 2
[actions]
ENABLED = false
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[repository.pull-request]
DELAY_CHECK_FOR_INACTIVE_DAYS = -1
[log]
LEVEL = Warn
"""


@asynccontextmanager
async def running_gitea(folder):
    """`owner` owns the repositories, `robot` and `writer` may write to them, and `reader` may only read."""
    command = [await program("gitea"), "--work-path", folder, "--config", folder / "app.ini"]
    env, log = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": "gitea"}, folder / "gitea.log"
    with reserved_port() as port:
        (folder / "app.ini").write_text(SETTINGS.format(port=port))
        await run([*command, "migrate"], log=log, env=env, failure="Gitea cannot make its database.")
        admin = ["--admin", "--username", "owner", "--password", PASSWORD, "--email", "owner@example.com"]
        await run([*command, "admin", "user", "create", *admin], log=log, env=env, failure="Gitea has no admin.")
        async with (
            child([*command, "web"], log=log, env=env, grace=0.1) as process,
            httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}/api/v1", timeout=120, trust_env=False) as client,
        ):

            async def serves():
                assert process.returncode is None, log.read_text()
                with suppress(httpx.TransportError):
                    return await client.get("/version")

            await eventually(serves)
            server = Server(f"http://127.0.0.1:{port}", client)
            await server.gather()
            yield server


class Server:
    def __init__(self, url, client):
        self.url, self._client, self.tokens, self._numbers = url, client, {}, count(1)

    async def gather(self):
        for name in ("owner", "robot", "writer", "reader"):
            if name != "owner":
                account = {"username": name, "password": PASSWORD, "email": f"{name}@example.com"}
                await self.call("POST", "/admin/users", **account, must_change_password=False)
            scopes = ["read:user", "write:repository", "write:issue"] if name == "robot" else ["all"]
            made = await self._client.post(
                f"/users/{name}/tokens", auth=(name, PASSWORD), json={"name": "test", "scopes": scopes}
            )
            self.tokens[name] = made.json()["sha1"]

    async def call(self, method, path, /, by="owner", unless=(), **content):
        headers = {"Authorization": f"token {self.tokens[by]}"}
        response = await self._client.request(method, path, headers=headers, json=content or None)
        if response.status_code in unless:
            return None
        assert response.is_success, response.text
        return response.json() if response.content else True

    async def new_site(self):
        name = f"shop-{next(self._numbers)}"
        await self.call("POST", "/user/repos", name=name, private=True, auto_init=True, default_branch="main")
        for person, permission in (("robot", "write"), ("writer", "write"), ("reader", "read")):
            await self.call("PUT", f"/repos/owner/{name}/collaborators/{person}", permission=permission)
        return GiteaSite(self, f"owner/{name}")


class GiteaSite:
    kind = "gitea"

    def __init__(self, server, repository):
        self._server, self._path = server, f"/repos/{repository}"
        self.url, self.token, self.git_url = server.url, server.tokens["robot"], f"{server.url}/{repository}.git"
        self.admins_token = server.tokens["owner"]
        self.persons_git_url = self.git_url.replace("://", f"://owner:{server.tokens['owner']}@")

    async def _call(self, method, path, /, **fields):
        return await self._server.call(method, self._path + path, **fields)

    async def pull(self, number):
        found = await self._call("GET", f"/pulls/{number}")
        state = "merged" if found["merged"] else found["state"]
        return {
            "state": state,
            "title": found["title"],
            "body": found["body"],
            "head": found["head"]["sha"],
            "branch": found["head"]["ref"],
        }

    async def comment(self, number, by, text):
        await self._call("POST", f"/issues/{number}/comments", by=by, body=text)

    async def request_changes(self, number, by, text, path, line):
        comments = [{"path": path, "new_position": line, "body": text}]
        await self._call(
            "POST",
            f"/pulls/{number}/reviews",
            by=by,
            event="REQUEST_CHANGES",
            body="See below.",
            comments=comments,
        )

    async def approve(self, number, by):
        await self._call("POST", f"/pulls/{number}/reviews", by=by, event="APPROVED", body="Rename it one day.")

    async def report(self, sha, name, outcome, words=""):
        state = {"passed": "success", "failed": "failure", "running": "pending"}[outcome]
        await self._call("POST", f"/statuses/{sha}", context=name, state=state, description=words)

    async def protect(self):
        """The default branch takes only pull requests that are approved and up to date."""
        await self._call(
            "POST", "/branch_protections", rule_name="main", required_approvals=1, block_on_outdated_branch=True
        )

    async def merge(self, number, method):
        # It answers 405 while it works out whether the pull request can be merged.
        await eventually(
            lambda: self._call("POST", f"/pulls/{number}/merge", by="writer", unless=[405], Do=method)
        )

    async def close(self, number):
        await self._call("PATCH", f"/pulls/{number}", by="writer", state="closed")

    async def file_issue(self, title, text):
        return (await self._call("POST", "/issues", by="reader", title=title, body=text))["html_url"]

    async def issue(self, number):
        comments = await self._call("GET", f"/issues/{number}/comments")
        return {
            "state": (await self._call("GET", f"/issues/{number}"))["state"],
            "comments": [it["body"] for it in comments],
        }
