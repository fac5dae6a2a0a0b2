"""Reads the TOML files that users type, with errors that name the file and the cause."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from roboco_common.errors import SetupError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (tomllib.TOMLDecodeError, OSError) as error:
        raise SetupError(f"Cannot read {path}: {error}") from None


def problems_of(error: ValidationError) -> list[str]:
    return [
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}".lstrip(": ")
        for problem in error.errors()
    ]
