"""A unified diff as files and highlighted lines."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath

from markupsafe import Markup, escape
from pygments import format as format_tokens
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename

# Highlighting is slow, and slowest on minified or generated text, which nobody reads.
LONGEST_HIGHLIGHTED_LINE, MOST_HIGHLIGHTED = 400, 60_000

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_KINDS = {"+": "added", "-": "removed", " ": "same"}
_NOTES = ("new file", "deleted file", "rename from", "Binary files", "new mode")
# What would move or hide the text around it: a reviewer must see the code in the order that a compiler reads it.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\u202a-\u202e\u2066-\u2069\ufeff]")
_FORMATTER = HtmlFormatter(nowrap=True)


@dataclass
class Line:
    # added, removed, same or hunk.
    kind: str
    text: str
    old: int | None = None
    new: int | None = None


@dataclass
class File:
    path: str
    notes: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)

    def highlighted(self) -> list[tuple[Line, Markup]]:
        texts = [_visible(line.text.removesuffix("\r")) for line in self.lines]
        marked = [escape(text) for text in texts]
        code = [
            index
            for index, line in enumerate(self.lines)
            if line.kind != "hunk" and len(line.text) <= LONGEST_HIGHLIGHTED_LINE
        ]
        source = "".join(f"{texts[index]}\n" for index in code)
        lexer = _lexer_for(PurePosixPath(self.path).name)
        tokens = list(lexer.get_tokens(source)) if lexer and len(source) <= MOST_HIGHLIGHTED else []
        # Some lexers drop or change text, and the file's author chooses the lexer by the file's name.
        if "".join(text for _, text in tokens) == source:
            for index, html in zip(code, format_tokens(tokens, _FORMATTER).split("\n"), strict=False):
                marked[index] = Markup(html)
        return list(zip(self.lines, marked, strict=True))


def _visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)


@lru_cache(maxsize=512)
def _lexer_for(name: str) -> Lexer | None:
    kind = find_lexer_class_for_filename(name)
    return kind(stripnl=False) if kind else None


def parse(patch: str) -> list[File]:
    files: list[File] = []
    old = new = 0
    for text in patch.split("\n"):
        if text.startswith("diff --git "):
            # "a/PATH b/PATH". Where the two differ, a "rename to" line follows.
            names = text.removeprefix("diff --git ")
            files.append(File(_visible(names[len(names) // 2 + 1 :].strip('"').removeprefix("b/"))))
        elif not files:
            continue
        elif hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            files[-1].lines.append(Line("hunk", text))
        elif not files[-1].lines:
            if text.startswith("rename to "):
                files[-1].path = _visible(text.removeprefix("rename to ").strip('"'))
            elif text.startswith(_NOTES):
                files[-1].notes.append(re.sub(r" mode 100644$|(?<=^Binary) files.*", "", text))
        elif kind := _KINDS.get(text[:1]):
            line = Line(kind, text[1:], old if kind != "added" else None, new if kind != "removed" else None)
            files[-1].lines.append(line)
            old, new = old + (kind != "added"), new + (kind != "removed")
    return files
