"""GitLab's REST API, version 4."""

from starlette.responses import Response

from tests.support.mock_forge import PEOPLE, WRITERS, MockForge, refusal

PROJECT = "/api/v4/projects/acme%2Fshop"
SYSTEM_NOTES = {"approves": "approved this merge request", "objects": "requested changes"}
STATUSES = {"running": "running", "failed": "failed", "stalled": "canceled", "passed": "success"}
ROUTES = {
    "GET ": "get_project",
    "GET /repository/branches/main": "get_branch",
    r"GET /repository/commits/(\w+)": "get_commit",
    "GET /merge_requests": "list_requests",
    "POST /merge_requests": "create_request",
    r"GET /merge_requests/(\d+)": "get_request",
    r"PUT /(?:merge_requests|issues)/(\d+)": "edit",
    r"PUT /merge_requests/(\d+)/merge": "accept",
    r"GET /merge_requests/(\d+)/notes": "list_notes",
    r"GET /issues/(\d+)": "get_issue",
    r"POST /issues/(\d+)/notes": "create_note",
    r"GET /members/all/(\d+)": "get_member",
    r"GET /pipelines/(\d+)/jobs": "list_jobs",
    r"GET /jobs/(\d+)/trace": "get_trace",
}


def user(name):
    return {"username": name, "id": PEOPLE.get(name, 99)} if name else None


class MockGitLab(MockForge):
    kind, git_user = "gitlab", "oauth2"
    routes = {"GET /api/v4/user": "get_user"} | {
        route.replace(" ", f" {PROJECT}"): name for route, name in ROUTES.items()
    }

    def web_url(self, item):
        return f"{self.url}/acme/shop/-/{'merge_requests' if item.branch else 'issues'}/{item.number}"

    async def get_user(self, query):
        return user("robot")

    async def get_project(self, query):
        return {"squash_option": "default_off" if "merge" in self.methods else "always"}

    async def get_branch(self, query):
        return {"name": "main", "protected": True, "can_push": not self.protected}

    def _pipeline(self, sha):
        if outcomes := {check["outcome"] for check in self.ci.get(sha, {}).values()}:
            status = next(status for outcome, status in STATUSES.items() if outcome in outcomes)
            return {
                "id": list(self.ci).index(sha) + 1,
                "sha": sha,
                "ref": "branch",
                "status": status,
                "web_url": f"{self.url}/pipeline",
            }
        return None

    async def get_commit(self, query, sha):
        return {"id": sha, "last_pipeline": self._pipeline(sha)}

    async def get_request(self, query, number):
        item = await self.current(number)
        status = "mergeable" if item.state == "open" else "not_open"
        if self.protected and item.state == "open":
            status = (
                "need_rebase" if await self.is_behind(item) else status if item.is_approved else "not_approved"
            )
        return await self.get_issue(query, number) | {
            "sha": item.head,
            "source_branch": item.branch,
            "target_branch": "main",
            "draft": item.title.startswith("Draft:"),
            "source_project_id": 1,
            "target_project_id": 1,
            "detailed_merge_status": status,
            "merge_commit_sha": item.merge_sha or None,
            "squash_commit_sha": None,
            "merge_user": user(item.ended_by) if item.state == "merged" else None,
            "head_pipeline": self._pipeline(item.head),
        }

    async def list_requests(self, query):
        wanted = [it for it in self.items.values() if it.state == "open" and it.branch == query["source_branch"]]
        return [await self.get_request(query, item.number) for item in wanted]

    async def create_request(self, fields):
        if await self.list_requests(fields):
            return refusal(409, ["Another open merge request already exists for this source branch"])
        return await self.get_request(
            {}, self.add(fields["title"], fields["description"], fields["source_branch"])
        )

    async def edit(self, fields, number):
        item = self.items[number]
        item.title, item.body = fields.get("title", item.title), fields.get("description", item.body)
        item.state = "closed" if fields.get("state_event") == "close" else item.state
        return await self.get_issue({}, number)

    async def accept(self, fields, number):
        found = await self.get_request({}, number)
        if found["detailed_merge_status"] != "mergeable":
            return refusal(405, "405 Method Not Allowed")
        if fields["sha"] != found["sha"]:
            return refusal(409, "SHA does not match HEAD of source branch")
        return await self.merge_as_robot(
            number, "squash" if fields["squash"] else "merge", lambda: self.get_request({}, number)
        )

    async def get_issue(self, query, number):
        item = self.items[number]
        return {
            "iid": number,
            "web_url": self.web_url(item),
            "title": item.title,
            "description": item.body or None,
            "state": "opened" if item.state == "open" else item.state,
            "author": user("reader"),
            "labels": [],
            "closed_by": user(item.ended_by) if item.state == "closed" else None,
        }

    async def list_notes(self, query, number):
        pushed = {
            "id": 1,
            "body": "added 1 commit",
            "system": True,
            "author": user("writer"),
            "created_at": "2027-01-01T00:00:00Z",
        }
        return [pushed] + [
            {
                "id": note["id"],
                "author": user(note["by"]),
                "created_at": note["time"],
                "body": SYSTEM_NOTES.get(note["verdict"], note["text"]),
                "system": bool(note["verdict"]),
                **({"position": {"new_path": note["path"], "new_line": note["line"]}} if note["path"] else {}),
            }
            for note in self.items[number].notes
        ]

    async def create_note(self, fields, number):
        return {"id": self.note(number, "robot", fields["body"])["id"]}

    async def get_member(self, query, number):
        return {"access_level": {**{PEOPLE[name]: 30 for name in WRITERS}, PEOPLE["reader"]: 20}[number]}

    async def list_jobs(self, query, pipeline):
        return [
            {
                "id": it["id"],
                "name": it["name"],
                "allow_failure": False,
                "failure_reason": "script_failure",
                "web_url": f"{self.url}/job",
            }
            for it in list(self.ci.values())[pipeline - 1].values()
            if STATUSES[it["outcome"]] == query["scope"]
        ]

    async def get_trace(self, query, job):
        [words] = [
            check["words"] for checks in self.ci.values() for check in checks.values() if check["id"] == job
        ]
        return Response(f"\x1b[0KRunning\n{words}\n\x1b[31;1mERROR: Job failed: exit code 1\x1b[0;m\n")
