"""Takes secrets out of text before it is stored, logged or shown. Ordinary talk about secrets is left alone.

Redacting twice changes nothing more, JSON stays valid, and the time is linear: no pattern goes back over text.
"""

import re

MARK = "[REDACTED]"

_NAME = (
    r"(?:secret_key_base|(?:api|access|account|encryption|master|private|secret|signing)[_-]?key"
    r"|secret|passw(?:or)?d|passphrase|token|(?:admin|db|mail|mysql|redis|smtp)_(?:pass|pwd))"
    r"(?:_(?:prod(?:uction)?|live|staging))?"
)
_SPACE = r"[ \t]{0,40}+"
_IS = rf"{_SPACE}(?:=>|:=|(?::[ ]?\w{{1,20}}[ ])?=|:){_SPACE}"
# After these, a quote does not open a value. It ends a string, as in input("Password: ") or {"label": "Token:"}.
_AFTER_STRING = r"""\s*+(?:\\[nrt]\s*+)*+[,:;)}\]]|\s*+[+%.]\s|\+\w{1,40}\+|\.\w{1,40}\(|\s*+/?>"""
_VALUES = (
    *((quote * 3, r"""[^'"\\\n]++""", quote * 3) for quote in ("'", '"', r'\\"', r'\\\\\\"')),
    ('"', r'(?:[^"\\\n]|\\.)++', '"'),
    # Inside a JSON string, and inside JSON that is itself in one.
    (r'\\"', r'(?:[^"\\\n]|\\\\\\["\\]|\\[^"\n])++', r'\\"'),
    (r'\\\\\\"', r'[^"\\\n]++', r'\\\\\\"'),
    (r"\\?'", r"""(?:[^'"\\\n]|\\[^'\n]|"(?!\s*+[,:}\]]))++""", r"\\?'"),
)
_QUOTED = "|".join(
    rf"(?:(?=(?P=key)){opens}|{opens}(?!{_AFTER_STRING}))({inside})(?={closes})"
    for opens, inside, closes in _VALUES
)
_BARE = r"[\w+/~!@#%^*-][\w+/=.~!@#$%^&*-]*+"
_ASSIGNED = re.compile(
    rf"""(?=[ademprst])(?P<option>(?<=--))?(?P<name>{_NAME})(?:(?P<key>\\{{0,3}}["'])\]?)?"""
    rf"(?P<sign>{_IS}|(?(key)(?!))(?(option)[ ](?!-)|(?!)))"
    rf"(?:b?(?:{_QUOTED})|(?(key)(?!))(?P<markdown>\*\* `?|`)?(?P<bare>{_BARE})(?P<call>(?=[(\[]))?)",
    re.I,
)
# What stands for a secret, and is none.
_PLACEHOLDER = re.compile(
    r"\$\{[^{}]*\}|\$?\{\{[^{}]*\}\}|\{[\w.]*\}|\$[A-Z_][A-Z\d_]*|\$\(.*\)|%[sr]|<[\w -]*>"
    r"|[*xX.…]+|(?i:your[_ -][a-z_ -]*)"
    # A template's tag, and the tokens of a lexer or a language model: "+", "</s>", "[PAD]".
    r"|<%[^%]*%>|\W{1,3}|<[/|]\w+\|?>|\[[A-Z]+\]"
    # The version of a package such as jsonwebtoken.
    r"|[\^~=<>]{0,2}\d{1,2}(?:\.(?:\d{1,3}|[x*])){0,2}(?:, ?<[\d.]+)?"
)
# What examples and local set-ups use. A quoted value is taken for a secret even if it is one of these.
_STOCK = re.compile(
    r"pass(?:word)?|secret|postgres|example|change[_-]?me|(?:process|import\.meta)\.env\.\w+", re.I
)
# The first branch of `hidden ? "password" : "text"`.
_BRANCH = re.compile(r"""\? \\{0,3}["']\w{0,30}\Z""")
# Names and types that hold a digit: oauth2_token, self.v2.key, uint64, password2.
_CODE = re.compile(
    r"_*[A-Za-z]+\d{0,3}(?:[._]+[A-Za-z]+\d{0,3})+"
    r"|[\w.]+(?:Key|Token)|(?i:u?int|float|bytes|base|sha|utf|oauth|argon|pbkdf)\d+\w*|password[12]"
)
_BASE64 = re.compile(r"(?=[^A-Z]*+[A-Z])[A-Za-z0-9+/]{40,}+=*")
# Tasks, dates, ranges and amounts: TASK-12, 2031-05-17, 120-145, 15-minute, 900000ms.
_PROSE = re.compile(r"(?:(?:TASK|RUN)-\d+|\d{4}-\d\d-\d\d|\d{1,4}-(?:\d{1,4}|[a-z]+)|\d+ms)\.?")

# A word's start, also right after an escape such as \n, a terminal's colour code or an encoded "=".
_START = r"(?:(?<![A-Za-z\\])|(?<=\\[nrtbf])|(?<=[\d\[]m)|(?<=%3D)|(?<=\\)(?!n|r))"
_SHAPES = re.compile(
    rf"(?=[sgrxAnphewS]){_START}(?:sk-(?:ant|proj|or|svcacct|admin)-[\w-]{{8,}}"
    r"|sk-[A-Za-z0-9]{20,}|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"
    r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[abprs]-[\w-]{10,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{30,}|hf_[A-Za-z0-9]{30,}"
    r"|whsec_[A-Za-z0-9+/]{24,}|SG\.[\w-]{22}\.[\w-]{43}|hooks\.slack\.com/services/T\w+/B\w+/\w{20,}"
    r"|eyJ[\w-]{8,400}+\.eyJ[\w-]{8,}+\.[\w-]{8,})"
)
_SHAPE_HINT = re.compile(
    r"sk-|k_[lt]|gh[pousr]_|b_pat_|glpat-|xox|A[KS]IA|AIza|npm_|pypi-|hf_|eyJ|whsec_|SG\.|hooks\.slack"
)
_PRIVATE_KEY = re.compile(r"(?<=PRIVATE KEY-----)(?=[\s\S]{0,200}?[A-Za-z0-9+/]{40})(?:[^-]|-(?!----))*+")
_KEY_LINE = re.compile(
    r"(\\u....|\\.)|(?=[\d+/]{0,30}[A-DF-Za-df-z])(?:[A-Za-z0-9+/]{20,}+=*|[A-Za-z0-9+/]{2,}+=+)"
)
_HEADER = re.compile(
    r"""(bearer |authorization\\{0,3}["']?: \\{0,3}["']?(?:basic|token) )(?=[\w+/=.~-]{0,64}[\d=])[\w+/=.~-]{16,}""",
    re.I,
)
_IN_URL = re.compile(r"""://[^\s:/@"\\]{0,200}+:(?P<value>[^\s/@"'\\]{1,500}+)(?=@)""")
_IN_XML = re.compile(rf"""<([\w.:-]{{0,40}}?{_NAME})>(?P<value>[^\s<>"'\\]{{6,500}}+)(?=</\1>)""", re.I)
_NAME_HINTS = ("key", "secret", "passw", "passphrase", "token", "_pass", "_pwd")


def redact(text: str) -> str:
    # The hints are far quicker than the patterns, and most text has none.
    if "PRIVATE KEY-----" in text:
        text = _PRIVATE_KEY.sub(lambda key: _KEY_LINE.sub(lambda line: line[1] or MARK, key[0]), text)
    if _SHAPE_HINT.search(text):
        text = _SHAPES.sub(MARK, text)
    lowered = text.lower()
    if "bearer " in lowered or "authorization" in lowered:
        text = _HEADER.sub(rf"\1{MARK}", text)
    if "://" in text:
        text = _IN_URL.sub(_unless_stock, text)
    if not any(hint in lowered for hint in _NAME_HINTS):
        return text
    return _ASSIGNED.sub(_assignment, _IN_XML.sub(_unless_stock, text) if "</" in text else text)


def _unless_stock(found: re.Match[str]) -> str:
    return found[0] if _STOCK.fullmatch(found["value"]) else _without(found, "value")


def _assignment(found: re.Match[str]) -> str:
    """A quoted value is a secret whatever it holds. A bare one must look like one, which prose and code do not."""
    if (bare := found["bare"]) is None:
        is_branch = found["sign"] == " : " and _BRANCH.search(
            found.string, max(0, found.start() - 40), found.start()
        )
        return found[0] if is_branch else _without(found, found.lastindex or 0)
    if found["call"] is not None or len(bare) < 6 or _STOCK.fullmatch(bare):
        return found[0]
    if found["name"].isupper() and found["sign"] == "=" and not found["markdown"]:
        is_path = bare[0] == "/" and not _BASE64.fullmatch(bare)
        is_secret = not (bare.replace("_", "").isalpha() and bare.isupper()) and not is_path
    else:
        is_word = (bare.isdigit() and len(bare) < 8) or _CODE.fullmatch(bare) or _PROSE.fullmatch(bare)
        is_secret = any(map(str.isdigit, bare)) and not is_word
    return _without(found, "bare") if is_secret else found[0]


def _without(found: re.Match[str], value: int | str) -> str:
    """The match, whose last part is the value, with the mark in its place."""
    if _PLACEHOLDER.fullmatch(found[value]):
        return found[0]
    return found.string[found.start() : found.start(value)] + MARK


def captured(output: bytes | str) -> str:
    """A program's output as text that Postgres can store and people may see."""
    text = output if isinstance(output, str) else output.decode(errors="replace")
    return redact(text.encode(errors="replace").decode().replace("\0", "\N{REPLACEMENT CHARACTER}"))


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
