"""What agents and users wrote, as safe HTML: Markdown with no raw HTML, no image and only plain links."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from roboco_common.redaction import clip

_NAMES = re.compile(r"\b(TASK-[1-9][0-9]{0,8})\b|(?<![\w@])(@[a-z][\w-]{0,39})")


def linked(text: str) -> Markup:
    """Plain text, with its tasks as links and its mentions marked."""

    def marked(found: re.Match[str]) -> str:
        if found[1]:
            return f'<a class="ref" href="/tasks/{found[1]}">{found[1]}</a>'
        return f'<span class="mention">{found[2]}</span>'

    return Markup(_NAMES.sub(marked, str(escape(text))))


def web_link(url: str) -> str:
    """The address if it is one that a browser only visits, else nothing."""
    return url if url.lower().startswith(("https://", "http://")) else ""


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(web_link(url))


def _text(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, Any]) -> str:
    return str(escape(tokens[index].content) if env.get("in_link") else linked(tokens[index].content))


def _link(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, Any]) -> Any:
    env["in_link"] = opens = tokens[index].nesting == 1
    if opens:
        address = tokens[index].attrs["href"]
        tokens[index].attrs |= {"title": address, "target": "_blank", "rel": "noopener noreferrer"}
    return renderer.renderToken(tokens, index, options, env)


def _cell(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, Any]) -> str:
    """Without the alignment, which is an inline style that the content security policy forbids."""
    return f"<{tokens[index].tag}>"


_markdown = _Markdown("js-default", {"breaks": True, "maxNesting": 20}).disable("image")
for _rules, _render in ((("text",), _text), (("link_open", "link_close"), _link), (("th_open", "td_open"), _cell)):
    for _rule in _rules:
        _markdown.add_render_rule(_rule, _render)


@lru_cache(maxsize=256)
def markdown(text: str) -> Markup:
    return Markup(f'<div class="prose">{_markdown.render(text)}</div>')


def first_line(text: str) -> str:
    return clip(text.strip().partition("\n")[0], 160)
