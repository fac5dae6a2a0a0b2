"""Whom a text names. No I/O."""

import re
from functools import cache

lazy from markdown_it import MarkdownIt

from roboco_common.company import Company, Role

PM = "pm"
# The first alternative passes over links. An address such as a@b and a package such as @scope/name name nobody.
MENTION = re.compile(r"://\S+|(?<![^\W_])@([\w-]++)(?!/\w)")
MAY_HOLD_CODE = re.compile(r"`|~~~|    |\t")


@cache
def _markdown() -> MarkdownIt:
    return MarkdownIt("zero").enable(["code", "fence", "backticks", "escape", "list", "blockquote"])


def prose_of(text: str) -> str:
    """The text without its Markdown code."""
    if not MAY_HOLD_CODE.search(text):
        return text
    pieces = (piece for block in _markdown().parse(text) for piece in block.children or ())
    return " ".join(piece.content for piece in pieces if piece.type == "text")


def mentioned_in(text: str, sender: str, channel: str, company: Company) -> list[str]:
    """The people whom the text names outside code, once each. The sender and the auditor are never among them."""
    if "@" not in text:
        return []
    found = []
    for typed in MENTION.findall(prose_of(text)):
        # A dash or an underscore after a name is punctuation.
        name = typed.lower() if typed.lower() in company.everyone else typed.lower().rstrip("-_")
        agent = company.everyone.get(_pm_of(sender, channel, company) if name == PM else name)
        if agent and agent.slug != sender and agent.role != Role.AUDITOR:
            found.append(agent.slug)
    return list(dict.fromkeys(found))


def _pm_of(sender: str, channel: str, company: Company) -> str:
    """The PM of the channel's cell, else of the sender's. For that PM, and outside all cells, the Main PM."""
    cell = company.channels[channel].cell or company.everyone[sender].cell
    cell_pm = cell and company.first(Role.CELL_PM, cell)
    return cell_pm if cell_pm and cell_pm != sender else company.first(Role.MAIN_PM) or ""
