"""GitHub, and GitHub Enterprise."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

from roboco_project.forges.api import Rejected
from roboco_project.forges.forge import Behind, CiCheck, NotMerged, Outcome, Pull, Remark, Unsettled, name_of
from roboco_project.forges.hubstyle import HubStyle, pull_of, remark_of, status_of

CONCLUSIONS = {
    **dict.fromkeys(("success", "neutral", "skipped"), Outcome.PASSED),
    **dict.fromkeys(("failure", "timed_out"), Outcome.FAILED),
}
# In order of preference: a merge commit keeps the reviewed commits as they are.
METHODS = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}
RULES_AGAINST_A_PUSH = (
    "pull_request",
    "required_status_checks",
    "merge_queue",
    "update",
    "required_linear_history",
)
OBSTACLES = {
    "blocked": "branch protection asks for more, such as a review",
    "draft": "it is a draft",
    "dirty": "it conflicts with its target",
}


class GitHub(HubStyle):
    API_PATH = "/api/v3"
    HEADERS: ClassVar[Mapping[str, str]] = {
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }
    GIT_USER = "x-access-token"

    @classmethod
    def api_url(cls, root: str) -> str:
        host = urlsplit(root).netloc
        return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else root + cls.API_PATH

    async def needs_pull_request(self, branch: str) -> bool:
        if (await self.api.get(f"{self.path}/branches/{quote(branch)}"))["protected"]:
            return True
        try:
            rules = await self.api.all(f"{self.path}/rules/branches/{quote(branch)}", per_page=100)
        except Rejected as error:
            # A private repository on a free plan, and an old server, have no rulesets.
            if error.status not in (403, 404):
                raise
            return False
        return any(rule["type"] in RULES_AGAINST_A_PUSH for rule in rules)

    async def find_pull(self, branch: str, target: str) -> Pull | None:
        owner = self.repository.partition("/")[0]
        found = await self.api.all(f"{self.path}/pulls", state="open", head=f"{owner}:{branch}", base=target)
        return next((pull_of(pull) for pull in found if pull["head"]["ref"] == branch), None)

    async def closed_by(self, number: int) -> str:
        return name_of((await self.api.get(f"{self.path}/issues/{number}")).get("closed_by"))

    async def merge(self, pull: Pull, message: str) -> None:
        # GitHub would let an administrator's token through a protection, so the call is not even made.
        if pull.readiness == "behind":
            raise Behind
        if pull.readiness in OBSTACLES:
            raise NotMerged(OBSTACLES[pull.readiness])
        if pull.readiness not in ("clean", "has_hooks", "unstable"):
            raise Unsettled
        repository, refusals = await self.api.get(self.path), []
        for method in (name for name, allowed in METHODS.items() if repository.get(allowed, True)):
            try:
                path = f"{self.path}/pulls/{pull.number}/merge"
                await self.api.send("PUT", path, sha=pull.head, merge_method=method, commit_title=message)
                return
            except Rejected as error:
                if error.status == 409 or "was modified" in error.words:
                    raise Unsettled from None
                if error.status not in (403, 405, 422):
                    raise
                # A branch's rules can forbid a method that the repository allows.
                refusals.append(error.words)
        raise NotMerged(" ".join(dict.fromkeys(refusals)))

    async def remarks(self, number: int) -> list[Remark]:
        comments = await self.api.all(f"{self.path}/issues/{number}/comments", per_page=100)
        reviews = {it["id"]: it for it in await self.api.all(f"{self.path}/pulls/{number}/reviews", per_page=100)}
        unsent = {key for key, review in reviews.items() if review["state"] in ("PENDING", "DISMISSED")}
        return [
            *(remark_of("comment", comment) for comment in comments),
            *(remark_of("review", review) for key, review in reviews.items() if key not in unsent),
            *(
                remark_of("line", it, f"{it['path']}:{it.get('line') or it.get('original_line') or 1}")
                for it in await self.api.all(f"{self.path}/pulls/{number}/comments", per_page=100)
                if it["pull_request_review_id"] not in unsent
            ),
        ]

    async def checks(self, sha: str, number: int = 0) -> list[CiCheck]:
        statuses = await self.api.all(f"{self.path}/commits/{sha}/status", "statuses", per_page=100)
        try:
            runs = await self.api.all(f"{self.path}/commits/{sha}/check-runs", "check_runs", per_page=100)
        except Rejected as error:
            if error.status != 403:
                raise
            # A token that may not read checks may still read the runs of Actions, which come newest first.
            found = await self.api.all(f"{self.path}/actions/runs", "workflow_runs", head_sha=sha, per_page=100)
            runs = list({(run["workflow_id"], run["event"]): run for run in reversed(found)}.values())
        return [*(status_of(status, status["state"]) for status in statuses), *map(_check_of, runs)]

    async def log(self, job: int) -> str:
        log = await self.api.end_of_log(f"{self.path}/actions/jobs/{job}/logs")
        # What follows the last error is the runner's clean-up.
        before, mark, after = log.rpartition("##[error]")
        return before + after.partition("\n")[0] if mark else log


def _check_of(run: Mapping[str, Any]) -> CiCheck:
    output = run.get("output") or {}
    outcome = (
        CONCLUSIONS.get(run["conclusion"], Outcome.STALLED) if run["status"] == "completed" else Outcome.RUNNING
    )
    summary = "\n".join(filter(None, (output.get("title"), output.get("summary"))))
    check = CiCheck(run["name"] or "", outcome, summary, run["html_url"] or "")
    # A job of Actions has the id of its check run.
    return replace(check, job=run["id"]) if (run.get("app") or {}).get("slug") == "github-actions" else check
