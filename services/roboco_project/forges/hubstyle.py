"""The calls that Gitea's API has in common with GitHub's, on which it is modelled."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from roboco_project.forges.api import Rejected
from roboco_project.forges.forge import CiCheck, Forge, Issue, Outcome, Person, Pull, Remark, State, name_of

STATUSES = {"pending": Outcome.RUNNING, "failure": Outcome.FAILED, "error": Outcome.FAILED}


class HubStyle(Forge):
    @property
    def path(self) -> str:
        return f"/repos/{quote(self.repository)}"

    async def open_pull(self, branch: str, target: str, title: str, body: str) -> Pull:
        return pull_of(
            await self.api.send("POST", f"{self.path}/pulls", head=branch, base=target, title=title, body=body)
        )

    async def pull(self, number: int) -> Pull:
        return pull_of(await self.api.get(f"{self.path}/pulls/{number}"))

    async def edit_pull(self, number: int, title: str, body: str) -> None:
        await self.api.send("PATCH", f"{self.path}/pulls/{number}", title=title, body=body)

    async def close_pull(self, number: int) -> None:
        await self.api.send("PATCH", f"{self.path}/pulls/{number}", state="closed")

    async def may_write(self, person: Person) -> bool:
        try:
            found = await self.api.get(f"{self.path}/collaborators/{quote(person.name, safe='')}/permission")
        except Rejected as error:
            if error.status != 404:
                raise
            return False
        return found["permission"] in ("owner", "admin", "write")

    async def issue(self, number: int) -> Issue:
        found = await self.api.get(f"{self.path}/issues/{number}")
        return Issue(
            found["number"],
            found["html_url"],
            found["title"],
            found.get("body") or "",
            name_of(found["user"]),
            is_open=found["state"] == "open",
            labels=tuple(label["name"] for label in found["labels"] or []),
            is_pull=bool(found.get("pull_request")),
        )

    async def close_issue(self, number: int, comment: str) -> None:
        await self.api.send("PATCH", f"{self.path}/issues/{number}", state="closed")
        await self.api.send("POST", f"{self.path}/issues/{number}/comments", body=comment)


def pull_of(found: Mapping[str, Any]) -> Pull:
    merged = bool(found.get("merged"))
    return Pull(
        found["number"],
        found["html_url"],
        State.MERGED if merged else State(found["state"]),
        found["head"]["sha"],
        found["base"]["ref"],
        # Before the merge, GitHub has a trial merge here.
        merge_sha=found["merge_commit_sha"] or "" if merged else "",
        merged_by=name_of(found.get("merged_by")),
        readiness="draft" if found.get("draft") else found.get("mergeable_state", ""),
    )


def remark_of(kind: str, found: Mapping[str, Any], place: str = "") -> Remark:
    user, verdict = found["user"] or {}, found.get("state")
    return Remark(
        f"{kind} {found['id']}",
        # Gitea's own accounts, such as that of its Actions, have ids below 0.
        Person(name_of(user), is_bot=user.get("type") == "Bot" or user.get("id", -1) < 0),
        found.get("submitted_at") or found["created_at"],
        found.get("body") or "",
        place,
        approves=verdict == "APPROVED",
        objects=verdict in ("CHANGES_REQUESTED", "REQUEST_CHANGES"),
    )


def status_of(found: Mapping[str, Any], state: str) -> CiCheck:
    outcome = STATUSES.get(
        state, Outcome.PASSED if state in ("success", "skipped", "warning") else Outcome.STALLED
    )
    return CiCheck(found["context"], outcome, found["description"] or "", found["target_url"] or "")
