"""A task's names: TASK-7, task-007, 7 and its UUID."""

import re

from roboco_common.errors import Invalid

NUMBERED = re.compile(r"(?:task[\s_-]?|#)?0*([1-9][0-9]{0,8})", re.IGNORECASE | re.ASCII)
UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE | re.ASCII)


def task_id(number: int) -> str:
    return f"TASK-{number}"


def task_number(typed: str) -> int:
    if match := NUMBERED.fullmatch(typed.strip()):
        return int(match[1])
    raise Invalid("INVALID_ARGUMENT", f"{typed[:60]!r} names no task. Write it like TASK-7, or give its UUID.")
