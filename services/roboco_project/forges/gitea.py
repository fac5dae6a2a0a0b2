"""Gitea, and Forgejo, which has the same API."""

from urllib.parse import quote

from roboco_project.forges.api import Rejected
from roboco_project.forges.forge import Behind, CiCheck, NotMerged, Person, Pull, Remark, Unsettled, name_of
from roboco_project.forges.hubstyle import HubStyle, pull_of, remark_of, status_of

# A server's default for the largest page.
PAGE = 50
STYLES = {
    "merge": "allow_merge_commits",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase",
    "rebase-merge": "allow_rebase_explicit",
    "fast-forward-only": "allow_fast_forward_only_merge",
}


class Gitea(HubStyle):
    API_PATH = "/api/v1"

    async def needs_pull_request(self, branch: str) -> bool:
        found = await self.api.get(f"{self.path}/branches/{quote(branch)}")
        return bool(found["protected"] and not found["user_can_push"])

    async def find_pull(self, branch: str, target: str) -> Pull | None:
        found = await self.api.all(f"{self.path}/pulls", state="open", limit=PAGE)
        ours = (
            it for it in found if it["head"]["ref"] == branch and it["head"]["repo_id"] == it["base"]["repo_id"]
        )
        return next(map(pull_of, ours), None)

    async def closed_by(self, number: int) -> str:
        events = await self.api.counted(f"{self.path}/issues/{number}/timeline", limit=PAGE)
        return next((name_of(event["user"]) for event in reversed(events) if event["type"] == "close"), "")

    async def merge(self, pull: Pull, message: str) -> None:
        repository = await self.api.get(self.path)
        style = next((name for name, allowed in STYLES.items() if repository.get(allowed)), "merge")
        try:
            path = f"{self.path}/pulls/{pull.number}/merge"
            await self.api.send("POST", path, Do=style, head_commit_id=pull.head, MergeTitleField=message)
        except Rejected as error:
            if error.status not in (403, 405, 409):
                raise
            words = error.words.lower()
            if "behind" in words or "diverg" in words:
                raise Behind from None
            if "try again later" in words or "out of date" in words:
                raise Unsettled from None
            raise NotMerged(error.words) from None

    async def remarks(self, number: int) -> list[Remark]:
        found = [remark_of("comment", it) for it in await self.api.all(f"{self.path}/issues/{number}/comments")]
        for review in await self.api.counted(f"{self.path}/pulls/{number}/reviews", limit=PAGE):
            if review["state"] in ("PENDING", "REQUEST_REVIEW") or review["dismissed"]:
                continue
            # Its `submitted_at` is when its first comment was drafted.
            sent = {"submitted_at": review["updated_at"]}
            found.append(remark_of("review", review | sent))
            if review["comments_count"]:
                for line in await self.api.all(f"{self.path}/pulls/{number}/reviews/{review['id']}/comments"):
                    place = f"{line['path']}:{line['position'] or line['original_position']}"
                    found.append(remark_of("line", line | sent, place))
        return found

    async def may_write(self, person: Person) -> bool:
        try:
            return await super().may_write(person)
        except Rejected as error:
            if error.status != 403:
                raise
        # Only an administrator may ask about someone else. Those who can be assigned are those who can write.
        return any(name_of(user) == person.name for user in await self.api.all(f"{self.path}/assignees"))

    async def checks(self, sha: str, number: int = 0) -> list[CiCheck]:
        statuses = await self.api.counted(f"{self.path}/commits/{sha}/statuses", limit=PAGE)
        newest = {status["context"]: status for status in sorted(statuses, key=lambda status: status["id"])}
        return [status_of(status, status["status"]) for status in newest.values()]
