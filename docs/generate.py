"""Rewrites the parts of the docs that come from the code. With --check, fails if the committed ones differ."""

import re
import sys
from pathlib import Path

from roboco_common import lifecycle
from roboco_common.settings import Settings
from roboco_mcp.reference import tool_reference

BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
# Moves that can start almost anywhere would hide the path in the diagram. The table has them.
MOST_ARROWS = 3


def labels(statuses):
    return (
        "any open status"
        if len(statuses) >= len(lifecycle.OPEN) - 1
        else ", ".join(map(lifecycle.status_label, statuses))
    )


def diagram():
    arrows = {}
    for action, move in lifecycle.MOVES.items():
        for start in move.allowed_from if len(move.allowed_from) <= MOST_ARROWS and not move.back else ():
            for end in move.to if action != "void_verdict" else ():
                arrows.setdefault((start, end), []).append(action)
    lines = [
        f"    {labels([start])} --> {labels([end])}: {', '.join(actions)}"
        for (start, end), actions in arrows.items()
    ]
    return ["```mermaid", "stateDiagram-v2", *lines, "```"]


def moves():
    lines = ["| Move | From | To | By |", "|---|---|---|---|"]
    for action, move in lifecycle.MOVES.items():
        to = ", ".join(filter(None, ["where it was" * move.back, labels(move.to)]))
        kind = {None: "", True: " (parents)", False: " (leaves)"}[move.parents]
        lines.append(f"| `{action}`{kind} | {labels(move.allowed_from)} | {to} | {', '.join(move.by)} |")
    return lines


def settings():
    lines = []
    for section in reversed(Settings.__bases__[1:]):
        lines += [
            "",
            f"### {section.__name__.removesuffix('Settings')}",
            "",
            "| Setting | Default | Meaning |",
            "|---|---|---|",
        ]
        for name, field in section.model_fields.items():
            default = field.get_default(call_default_factory=True)
            shown = (
                "unset"
                if default in (None, "")
                else f"`{str(default).lower() if isinstance(default, bool) else default}`"
            )
            lines.append(f"| `{name}` | {shown} | {field.description} |")
    return [*lines, ""]


PARTS = {"diagram": diagram, "moves": moves, "settings": settings, "tools": tool_reference}


def main():
    for page in sorted(Path(__file__).parent.glob("*.md")):
        committed = page.read_text(encoding="utf-8")
        fresh = BLOCK.sub(lambda block: block[1] + "\n".join([*PARTS[block[2]](), block[3]]), committed)
        if fresh != committed:
            if "--check" in sys.argv:
                sys.exit(f"{page.name} differs from the code. Run `make docs`.")
            page.write_text(fresh, encoding="utf-8")


if __name__ == "__main__":
    main()
