"""Takes secrets out of text before it is stored, logged or shown. Ordinary talk about secrets is left alone."""

import re

MARK = "[REDACTED]"

_NAME = r"(?:api[_-]?key|access[_-]?key|private[_-]?key|secret(?:[_-]?key)?|passw(?:or)?d|token)"
# A quoted value is a secret whatever it holds. Quotes are escaped where the text is JSON inside JSON.
_QUOTED = re.compile(
    rf"""({_NAME}\\?["']?[ \t]{{0,8}}[=:][ \t]{{0,8}}(\\?["']))(?:(?!\2)[^\n]){{1,4096}}(?=\2)""", re.I
)
# A bare value must look like one: prose ("token: expired") and code ("token = read(path)") do not.
_BARE = re.compile(
    rf"({_NAME}[ \t]{{0,8}}[=:][ \t]{{0,8}})(?=[^\s\"'\\]{{0,64}}\d)(?!\d{{1,7}}\b)"
    r"[\w+/~!@#%^*-][\w+/=.~!@#$%^*-]{5,4096}+(?![(\[])",
    re.I,
)
_SHAPES = re.compile(
    r"\b(?:sk-(?:ant|proj)-[\w-]{8,}|sk-[A-Za-z0-9]{20,}|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"
    r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[abprs]-[\w-]{10,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{30,}|hf_[A-Za-z0-9]{30,}"
    r"|(?<!-)eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,})"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\sA-Za-z0-9+/=\\]*+(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
)
_HEADER = re.compile(r"(\bbearer |\bauthorization: basic )(?=[\w+/=.~-]{0,64}[\d=])[\w+/=.~-]{16,}", re.I)
_IN_URL = re.compile(r"(://[^\s:/@]{0,200}:)[^\s/@]{1,500}(?=@)")
# Substring tests are far quicker than the patterns, and most text passes them all.
_NAME_HINTS = ("key", "secret", "passw", "token")
_SHAPE_HINTS = re.compile(r"[_-]|AKIA|ASIA|AIza|eyJ")


def redact(text: str) -> str:
    if _SHAPE_HINTS.search(text):
        text = _SHAPES.sub(MARK, text)
    lowered = text.lower()
    if any(hint in lowered for hint in _NAME_HINTS):
        text = _BARE.sub(rf"\1{MARK}", _QUOTED.sub(rf"\1{MARK}", text))
    if "bearer " in lowered or "basic " in lowered:
        text = _HEADER.sub(rf"\1{MARK}", text)
    return _IN_URL.sub(rf"\1{MARK}", text) if "://" in text else text


def captured(output: bytes | str) -> str:
    """A program's output as text that Postgres can store and people may see."""
    text = output if isinstance(output, str) else output.decode(errors="replace")
    return redact(text.encode(errors="replace").decode().replace("\0", "\N{REPLACEMENT CHARACTER}"))


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
