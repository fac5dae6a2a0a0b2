"""Claude Code keeps its own copy of a conversation, as the model saw it. One that holds a secret is deleted.

Redacting it instead would have a resumed model take the mark for the content of its files.
"""

import os
import shutil
from pathlib import Path

from roboco_common.redaction import redact


def forget_if_secret(home: Path) -> None:
    """Call it once the process has ended. The agent could write here, so no link is followed."""
    kept = home.resolve() / ".claude" / "projects"
    files = (Path(folder, name) for folder, _, names in os.walk(kept) for name in names)
    if kept.resolve() != kept or any(map(_holds_secret, files)):
        shutil.rmtree(home, ignore_errors=True)


def _holds_secret(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open(encoding="utf-8", errors="replace") as lines:
            return any(redact(line) != line for line in lines)
    except PermissionError:
        return True
