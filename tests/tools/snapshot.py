"""Each role's tool list, one tool a line. `make docs` rewrites the committed copies."""

import json
from pathlib import Path

from roboco_mcp.reference import EVERYONE
from roboco_mcp.tools import tools_of


def path_of(role):
    return Path(__file__).with_name("snapshots") / f"{role}.jsonl"


if __name__ == "__main__":
    for role in EVERYONE:
        path_of(role).write_text("".join(json.dumps(tool.listing(role)) + "\n" for tool in tools_of(role)))
