"""GitLab, whose merge requests are RoboCo's pull requests."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from roboco_project.forges.api import Rejected
from roboco_project.forges.forge import (
    Behind,
    CiCheck,
    Forge,
    Issue,
    NotMerged,
    Outcome,
    Person,
    Pull,
    Remark,
    State,
    Unsettled,
    name_of,
)

DEVELOPER = 30
BOT = re.compile(r"(project|group)_\d+_bot|service_account_")
STATES = {"merged": State.MERGED, "closed": State.CLOSED}
UNSETTLED = ("checking", "unchecked", "preparing", "approvals_syncing", "ci_still_running")
PIPELINES = {
    **dict.fromkeys(("success", "skipped"), Outcome.PASSED),
    **dict.fromkeys(("canceled", "manual"), Outcome.STALLED),
    "failed": Outcome.FAILED,
}
APPROVED, OBJECTED = "approved this merge request", "requested changes"


class GitLab(Forge):
    API_PATH = "/api/v4"

    @property
    def path(self) -> str:
        return f"/projects/{quote(self.repository, safe='')}"

    async def needs_pull_request(self, branch: str) -> bool:
        return not (await self.api.get(f"{self.path}/repository/branches/{quote(branch, safe='')}"))["can_push"]

    async def find_pull(self, branch: str, target: str) -> Pull | None:
        found = await self.api.all(
            f"{self.path}/merge_requests", state="opened", source_branch=branch, target_branch=target
        )
        return next((_pull_of(it) for it in found if it["source_project_id"] == it["target_project_id"]), None)

    async def open_pull(self, branch: str, target: str, title: str, body: str) -> Pull:
        wanted = {"source_branch": branch, "target_branch": target, "title": title, "description": body}
        return _pull_of(await self.api.send("POST", f"{self.path}/merge_requests", **wanted))

    async def pull(self, number: int) -> Pull:
        return _pull_of(await self._request(number))

    async def _request(self, number: int) -> Any:
        return await self.api.get(f"{self.path}/merge_requests/{number}")

    async def edit_pull(self, number: int, title: str, body: str) -> None:
        # GitLab knows a draft by its title, so a new title would make it ready to merge.
        draft = "Draft: " if (await self._request(number))["draft"] else ""
        await self.api.send("PUT", f"{self.path}/merge_requests/{number}", title=draft + title, description=body)

    async def close_pull(self, number: int) -> None:
        await self.api.send("PUT", f"{self.path}/merge_requests/{number}", state_event="close")

    async def closed_by(self, number: int) -> str:
        return name_of((await self._request(number))["closed_by"])

    async def merge(self, pull: Pull, message: str) -> None:
        if pull.readiness == "need_rebase":
            raise Behind
        if pull.readiness in UNSETTLED:
            raise Unsettled
        if pull.readiness != "mergeable":
            raise NotMerged(f"its status is {pull.readiness}")
        squash = (await self.api.get(self.path)).get("squash_option") == "always"
        try:
            path = f"{self.path}/merge_requests/{pull.number}/merge"
            await self.api.send("PUT", path, sha=pull.head, merge_commit_message=message, squash=squash)
        except Rejected as error:
            if error.status == 409:
                raise Unsettled from None
            if error.status not in (401, 403, 405, 406, 422):
                raise
            # Here a 401 is about the account's role, and not about the token.
            raise NotMerged("RoboCo's account may not merge it" if error.status == 401 else error.words) from None

    async def remarks(self, number: int) -> list[Remark]:
        notes = await self.api.all(f"{self.path}/merge_requests/{number}/notes", per_page=100, sort="asc")
        return [_remark_of(note) for note in notes if not note["system"] or note["body"] in (APPROVED, OBJECTED)]

    async def may_write(self, person: Person) -> bool:
        try:
            return bool((await self.api.get(f"{self.path}/members/all/{person.id}"))["access_level"] >= DEVELOPER)
        except Rejected as error:
            if error.status != 404:
                raise
            return False

    async def checks(self, sha: str, number: int = 0) -> list[CiCheck]:
        if number:
            pipeline = (await self._request(number)).get("head_pipeline")
            # A pipeline on merged results has a commit of its own. One of an older push may linger for a moment.
            if pipeline and pipeline["sha"] != sha and not pipeline["ref"].endswith(("/merge", "/train")):
                return []
        else:
            pipeline = (await self.api.get(f"{self.path}/repository/commits/{sha}")).get("last_pipeline")
        if not pipeline:
            return []
        outcome = PIPELINES.get(pipeline["status"], Outcome.RUNNING)
        jobs = []
        if outcome == Outcome.FAILED:
            jobs = await self.api.all(f"{self.path}/pipelines/{pipeline['id']}/jobs", scope="failed", per_page=100)
        failed = [
            CiCheck(job["name"], outcome, job.get("failure_reason") or "", job["web_url"], job["id"])
            for job in jobs
            if not job["allow_failure"]
        ]
        return failed or [
            CiCheck("pipeline", outcome, pipeline.get("yaml_errors") or "", pipeline.get("web_url", ""))
        ]

    async def log(self, job: int) -> str:
        return await self.api.end_of_log(f"{self.path}/jobs/{job}/trace")

    async def issue(self, number: int) -> Issue:
        found = await self.api.get(f"{self.path}/issues/{number}")
        return Issue(
            found["iid"],
            found["web_url"],
            found["title"],
            found["description"] or "",
            name_of(found["author"]),
            is_open=found["state"] == "opened",
            labels=tuple(found["labels"]),
        )

    async def close_issue(self, number: int, comment: str) -> None:
        await self.api.send("PUT", f"{self.path}/issues/{number}", state_event="close")
        await self.api.send("POST", f"{self.path}/issues/{number}/notes", body=comment)


def _pull_of(found: Mapping[str, Any]) -> Pull:
    state = STATES.get(found["state"], State.OPEN)
    # A fast-forward makes no commit of its own.
    landed = found["merge_commit_sha"] or found["squash_commit_sha"] or found["sha"]
    return Pull(
        found["iid"],
        found["web_url"],
        state,
        found["sha"] or "",
        found["target_branch"],
        merge_sha=landed if state == State.MERGED else "",
        merged_by=name_of(found.get("merge_user")),
        # It is locked while a merge is under way.
        readiness="checking" if found["state"] == "locked" else found["detailed_merge_status"],
    )


def _remark_of(note: Mapping[str, Any]) -> Remark:
    author, position, verdict = note["author"], note.get("position") or {}, note["body"] if note["system"] else ""
    line = position.get("new_line") or position.get("old_line") or 1
    return Remark(
        f"note {note['id']}",
        Person(author["username"], author["id"], is_bot=bool(BOT.match(author["username"]))),
        note["created_at"],
        "" if verdict else note["body"],
        f"{position['new_path']}:{line}" if position.get("new_path") else "",
        approves=verdict == APPROVED,
        objects=verdict == OBJECTED,
    )
