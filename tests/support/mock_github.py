"""GitHub's REST API, version 2022-11-28. The token is an administrator's, which a protection does not stop."""

from starlette.responses import RedirectResponse, Response

from tests.support.mock_forge import PEOPLE, WRITERS, MockForge, refusal

REPOSITORY = "/api/v3/repos/acme/shop"
VERDICTS = {"approves": "APPROVED", "objects": "CHANGES_REQUESTED"}
CONCLUSIONS = {"passed": "success", "failed": "failure", "stalled": "cancelled", "running": None}
ROUTES = {
    "GET ": "get_repository",
    "GET /branches/main": "get_branch",
    "GET /rules/branches/main": "list_rules",
    "GET /pulls": "list_pulls",
    "POST /pulls": "create_pull",
    r"GET /pulls/(\d+)": "get_pull",
    r"PATCH /(?:pulls|issues)/(\d+)": "edit",
    r"PUT /pulls/(\d+)/merge": "merge_pull",
    r"GET /pulls/(\d+)/reviews": "list_reviews",
    r"GET /pulls/(\d+)/comments": "list_line_comments",
    r"GET /issues/(\d+)": "get_issue",
    r"GET /issues/(\d+)/comments": "list_comments",
    r"POST /issues/(\d+)/comments": "create_comment",
    r"GET /collaborators/([^/]+)/permission": "get_permission",
    r"GET /commits/(\w+)/status": "get_status",
    r"GET /commits/(\w+)/check-runs": "list_check_runs",
    "GET /actions/runs": "list_workflow_runs",
    r"GET /actions/jobs/(\d+)/logs": "get_log",
}


def user(name):
    return (
        {"login": name, "id": PEOPLE.get(name, 99), "type": "Bot" if name.endswith("[bot]") else "User"}
        if name
        else None
    )


class MockGitHub(MockForge):
    kind, git_user = "github", "x-access-token"
    routes = {"GET /api/v3/user": "get_user", r"GET /logs/(\d+)": "download_log"} | {
        route.replace(" ", f" {REPOSITORY}"): name for route, name in ROUTES.items()
    }

    def web_url(self, item):
        return f"{self.url}/acme/shop/{'pull' if item.branch else 'issues'}/{item.number}"

    async def get_user(self, query):
        return user("robot")

    async def get_repository(self, query):
        names = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}
        return {name: method in self.methods for method, name in names.items()}

    async def get_branch(self, query):
        return {"name": "main", "protected": self.protected}

    async def list_rules(self, query):
        return refusal(403, "Upgrade to GitHub Pro or make this repository public to enable this feature.")

    async def get_pull(self, query, number):
        item = await self.current(number)
        readiness = "clean"
        if self.protected and item.state == "open":
            readiness = "behind" if await self.is_behind(item) else "clean" if item.is_approved else "blocked"
        return await self.get_issue(query, number) | {
            "head": {"ref": item.branch, "sha": item.head},
            "base": {"ref": "main"},
            "draft": False,
            "merged": item.state == "merged",
            "merged_by": user(item.ended_by) if item.state == "merged" else None,
            "merge_commit_sha": item.merge_sha or "f" * 40,
            "mergeable_state": readiness,
        }

    async def list_pulls(self, query):
        wanted = [
            it for it in self.items.values() if it.state == query["state"] and f"acme:{it.branch}" == query["head"]
        ]
        found = [await self.get_pull(query, item.number) for item in wanted]
        return [
            {key: pull[key] for key in pull.keys() - {"merged", "merged_by", "mergeable_state"}} for pull in found
        ]

    async def create_pull(self, fields):
        if (
            await self.list_pulls({"state": "open", "head": f"acme:{fields['head']}"})
            or len(fields["body"]) > 65_536
        ):
            return refusal(422, "Validation Failed")
        return await self.get_pull({}, self.add(fields["title"], fields["body"], fields["head"]))

    async def edit(self, fields, number):
        vars(self.items[number]).update(fields)
        return await self.get_issue({}, number)

    async def merge_pull(self, fields, number):
        item = await self.current(number)
        if item.state != "open" or fields["merge_method"] not in self.methods:
            return refusal(405, "Pull Request is not mergeable")
        if fields["sha"] != item.head:
            return refusal(409, "Head branch was modified. Review and try the merge again.")
        return await self.merge_as_robot(number, fields["merge_method"], lambda: self.get_pull({}, number))

    async def get_issue(self, query, number):
        item = self.items[number]
        return {
            "number": number,
            "html_url": self.web_url(item),
            "title": item.title,
            "body": item.body or None,
            "state": "open" if item.state == "open" else "closed",
            "user": user("reader"),
            "labels": [],
            "closed_by": user(item.ended_by),
            **({"pull_request": {"html_url": self.web_url(item)}} if item.branch else {}),
        }

    def _notes(self, number, wanted):
        return [
            (note, {"id": note["id"], "user": user(note["by"]), "body": note["text"]})
            for note in self.items[number].notes
            if wanted(note)
        ]

    async def list_comments(self, query, number):
        return [
            it | {"created_at": note["time"]}
            for note, it in self._notes(number, lambda n: not n["verdict"] + n["path"])
        ]

    async def list_line_comments(self, query, number):
        return [
            it
            | {
                "created_at": note["time"],
                "path": note["path"],
                "line": note["line"],
                "pull_request_review_id": note["id"] + 1,
            }
            for note, it in self._notes(number, lambda note: note["path"])
        ]

    async def list_reviews(self, query, number):
        return [
            it | {"submitted_at": note["time"], "state": VERDICTS[note["verdict"]]}
            for note, it in self._notes(number, lambda note: note["verdict"])
        ]

    async def create_comment(self, fields, number):
        return {"id": self.note(number, "robot", fields["body"])["id"]}

    async def get_permission(self, query, name):
        return {"permission": "write" if name in WRITERS else "read" if name == "reader" else "none"}

    async def get_status(self, query, sha):
        return "statuses", []

    async def list_check_runs(self, query, sha):
        return "check_runs", [
            {
                "id": check["id"],
                "name": check["name"],
                "html_url": f"{self.url}/runs/{check['id']}",
                "status": "in_progress" if check["outcome"] == "running" else "completed",
                "conclusion": CONCLUSIONS[check["outcome"]],
                "output": {"title": None, "summary": None},
                "app": {"slug": "github-actions"},
            }
            for check in self.ci.get(sha, {}).values()
        ]

    async def list_workflow_runs(self, query):
        _, runs = await self.list_check_runs(query, query["head_sha"])
        return "workflow_runs", [
            {key: run[key] for key in run.keys() - {"app", "output"}}
            | {"workflow_id": run["name"], "event": "pull_request"}
            for run in runs
        ]

    async def get_log(self, query, job):
        return RedirectResponse(f"{self.url}/logs/{job}", 302)

    async def download_log(self, query, job):
        [words] = [
            check["words"] for checks in self.ci.values() for check in checks.values() if check["id"] == job
        ]
        return Response(
            "Setting up\n" * 20_000
            + f"{words}\n##[error]Process completed with exit code 1.\n"
            + "Cleaning up\n" * 500
        )
