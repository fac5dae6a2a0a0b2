"""What people and CI have said of a pull request, as issues for its author."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime

from roboco_common.quoting import quoted
from roboco_common.redaction import captured, clip
from roboco_project.forges.forge import CiCheck, Forge, Remark

# The task keeps this many issues. What is left over goes back in the next round.
MOST_ISSUES = 30
MOST_FAILED_CHECKS = 5
REMARK_CHARACTERS, LOG_CHARACTERS = 4000, 1500
# A command for a bot, or praise and nothing else.
ASKS_NOTHING = re.compile(
    r"/[\w-]+( [^\n]{0,60})?|(?:lgtm|looks good(?: to me)?|thanks|thank you|thx|nice(?: work)?|great|approved"
    r"|ship it|\+1|:\+1:|:shipit:|[\s.,!]|[👍🎉🚀✅❤️🙏\U0001f3fb-\U0001f3ff])*+",
    re.IGNORECASE,
)
COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}[A-Za-z]")


def requests_among(remarks: Sequence[Remark], seen: Collection[str]) -> list[Remark]:
    """The new remarks that ask for something. What a person wrote before approving counts as settled."""
    # Times are in whole seconds, and a verdict ends the review that its comments belong to.
    in_order = sorted(
        remarks, key=lambda remark: (datetime.fromisoformat(remark.time), remark.approves or remark.objects)
    )
    approved_at = {remark.author.name: index for index, remark in enumerate(in_order) if remark.approves}
    return [
        remark
        for index, remark in enumerate(in_order)
        if remark.id not in seen
        and remark.author.name
        and not remark.author.is_bot
        and index > approved_at.get(remark.author.name, -1)
        and (remark.objects or not ASKS_NOTHING.fullmatch(remark.text.strip()))
    ]


async def new_requests(forge: Forge, number: int, seen: Collection[str]) -> list[Remark]:
    """Only people with write access are heard."""
    requests = requests_among(await forge.remarks(number), seen)
    may_write = {author: await forge.may_write(author) for author in {remark.author for remark in requests}}
    return [remark for remark in requests if may_write[remark.author]][: MOST_ISSUES - MOST_FAILED_CHECKS - 1]


def pause_for(remarks: Sequence[Remark], now: datetime, quiet_seconds: float) -> float:
    """People comment a line at a time, and each return costs a round of work. A review is whole when it comes."""
    if not remarks or remarks[-1].objects:
        return 0
    return max(0, quiet_seconds - abs((now - datetime.fromisoformat(remarks[-1].time)).total_seconds()))


def issue_of_remark(remark: Remark) -> str:
    place = f", at {' '.join(remark.place.split())}" if remark.place else ""
    heading = (
        f"{remark.author.name} {'asks for changes' if remark.objects else 'writes'} on the pull request{place}"
    )
    text = quoted(clip(captured(remark.text), REMARK_CHARACTERS).strip())
    return captured(heading) + (f":\n{text}" if text else ".")


async def issue_of_check(forge: Forge, check: CiCheck) -> str:
    log = captured(COLOUR.sub("", await forge.log(check.job)))[-LOG_CHARACTERS:] if check.job else ""
    heading = captured(" ".join(f"The forge's CI check {check.name} fails. {check.url}".split()))
    summary = clip(captured(check.summary), 500)
    return "\n".join(filter(None, (clip(heading, 500), quoted(summary.strip()), quoted(log.strip()))))
