import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roboco_common.redaction import MARK, redact
from roboco_orchestrator.claude.leaks import forget_if_secret

# Each is put together here, so that no scanner takes this file for a leak.
VALUE = "Zq8" + "madeUp41"
TAIL = "a1B2c3D4" * 5
SHAPES = [
    "sk-ant-" + "api03-" + TAIL,
    "sk-" + TAIL,
    "sk_" + "live_" + TAIL,
    "ghp" + "_" + TAIL,
    "github" + "_pat_" + TAIL,
    "glpat" + "-" + TAIL,
    "xoxb" + "-1234-" + TAIL,
    "AKIA" + "A1B2C3D4" * 2,
    "AIza" + TAIL[:35],
    "npm" + "_" + TAIL[:36],
    f"eyJ{TAIL}.eyJ{TAIL}.{TAIL}",
    "sk-" + "svcacct-" + TAIL,
    "whsec" + "_" + TAIL,
    f"SG.{TAIL[:22]}.{TAIL}abc",
    "hooks.slack.com/" + "services/T01/B01/" + TAIL,
]
FORMS = [
    'api_key = "@"',
    "API-KEY: '@'",
    'apikey="@"',
    "Password='@'",
    'client_secret : "@"',
    '{"token": "@", "next": 1}',
    "{'accessToken': '@'}",
    "'password' => '@'",
    'token := "@"',
    'password: str = "@"',
    "export DB_PASSWORD=@",
    "AWS_SECRET_ACCESS_KEY=@",
    "password: @",
    "passwd = @",
    "https://example.com/?token=@",
    "tool --api-key=@ run",
    "postgres://app:@AT/db",
    "Authorization: Bearer @@",
    '{"Authorization": "Basic @@"}',
    'os.environ["API_KEY"] = "@"',
    'secret = b"@"',
    "SECRET_KEY_BASE=@",
    "ENCRYPTION_KEY=@",
    "AccountKey=@;",
    "DB_PASS=@",
    'API_KEY_PROD="@"',
    "tool --password @ run",
    "tool --token '@' run",
    "MYSQL_PWD=@",
    "**Password:** @",
    "password: `@`",
    "<password>@</password>",
    "<server><db.apiKey>@</db.apiKey></server>",
    'secret = """@"""',
    "token = '''@'''",
]
ORDINARY = [
    "The token: expired, so the password reset failed. Keep the secret out of the logs.",
    "Use a bearer token, and read the API key from the environment.",
    "max_tokens=4096, input_tokens: 123456789, token=4096",
    'password = os.environ["DB_PASSWORD"]',
    "token = read_v2(path)",
    "self.token = oauth2_token",
    "token = tokens2[0]",
    "secret: bytes32",
    "private_key: ed25519.Ed25519PrivateKey",
    json.dumps(["the token': ", 'a "token": ', "next"]),
    'if token == "(" or token != ")":',
    'name = input("Password: ") or input("Again: ")',
    'print("token: " + token + "!")',
    'headers = {"Authorization": f"Bearer {token}"}',
    'url = f"https://x.test/?token={token}"',
    'password: "${DB_PASSWORD}"',
    'token: "${{ secrets.TOKEN }}"',
    'export API_KEY="$OTHER_KEY"',
    "API_KEY=your-key-here",
    "connect(API_KEY=DEFAULT_KEY)",
    'password = ""',
    "postgres://app:${PASSWORD}@db/app",
    "git@example.com:team/repo.git and http://localhost:8080/a@b",
    "the task-proj-overview page, and risk_test_coverage_of_everything",
    'if line == "-----BEGIN PRIVATE KEY-----" or line == "-----END PRIVATE KEY-----":',
    "commit 0123456789abcdef0123456789abcdef01234567",
    """<input type={hidden ? "password" : "text"} name={again ? 'new_password' : 'old'}>""",
    "Password: 8-character minimum. Token: 15-minute expiry. Secret: 32-byte value. Password: argon2id hash.",
    "Expired token: TASK-123. The token: 2031-05-17 at the latest, or token: 900000ms. See auth/token:120-145",
    "user.password = password1",
    "const API_KEY=process.env.API_KEY",
    "token: `oauth2_token`, and TOKEN=`openssl rand -hex 16`",
    "SECRET_KEY=changeme POSTGRES_PASSWORD=postgres",
    "postgres://user:password@host/db or postgres://postgres:postgres@localhost/app",
    'QA_PASS = "qa_pass"',
    "<x><token>a</token>plaintext</x> <b>Use <token>,then,go</b>",
    "<password>${env.DB_PASSWORD}</password> <secret>changeme</secret> <label for=password>Password</label>",
    '{"jsonwebtoken": "^9.0.2", "registry-auth-token": "5.1.0"}',
    'tiktoken = ">=0.7,<1" and jsonwebtoken = "9"',
    'token = "+"; eos_token = "</s>"; pad_token = "[PAD]"; csrf_token="<%= token %>"',
    "Pass --token first, or --password --retries=3, with PRIVATE_KEY=/home/Ann/key1.pem",
    '{"label": "Token:", "hint": "Your password=", "x": "y"}',
]


def filled(form, value):
    return form.replace("@@", value * 2 if value != MARK else MARK).replace("@", value).replace("AT/", "@host/")


def in_json(text, depth):
    for _ in range(depth):
        text = json.dumps({"output": f"line\n{text}\nline"})
    return text


@pytest.mark.parametrize("form", FORMS)
def test_a_named_secret_is_removed_and_nothing_else_also_inside_json(form):
    for depth in range(3):
        assert redact(in_json(filled(form, VALUE), depth)) == in_json(filled(form, MARK), depth)


@pytest.mark.parametrize("shape", SHAPES, ids=range(len(SHAPES)))
def test_a_well_known_shape_is_removed_wherever_it_stands(shape):
    for form in ("@", "It is @.", "\x1b[31m@\x1b[0m", "key%3D@", "C:\\keys\\@"):
        for depth in range(3):
            if "\\" not in form or shape[0] not in "nr":
                assert redact(in_json(filled(form, shape), depth)) == in_json(filled(form, MARK), depth)


@pytest.mark.parametrize(
    "value", ["two words", 'quo"te', "back\\slash", "it's", "ünï", ",odd", "x" * 5000 + "y"], ids=range(7)
)
def test_a_quoted_value_is_removed_whole_whatever_it_holds(value):
    for depth in range(2):
        assert redact(in_json(json.dumps({"password": value}), depth)) == in_json(
            f'{{"password": "{MARK}"}}', depth
        )


def test_a_variable_in_capitals_needs_no_digit_to_be_a_secret():
    assert redact("DB_PASSWORD=swordfish") == f"DB_PASSWORD={MARK}"


def test_a_key_that_begins_with_a_slash_is_not_taken_for_a_path():
    assert redact(f"AWS_SECRET_ACCESS_KEY=/{TAIL[1:]}") == f"AWS_SECRET_ACCESS_KEY={MARK}"


@pytest.mark.parametrize("start", ["", "+", "   7\t", '    "'])
@pytest.mark.parametrize("whole", [True, False])
def test_a_private_key_is_removed_from_a_file_a_diff_a_listing_and_source(start, whole):
    lines = ["-----BEGIN RSA PRIVATE" + " KEY-----", TAIL, TAIL, "a1B2c3==", "-----END RSA PRIVATE KEY-----"]
    for depth in range(2):
        assert "a1B2" not in redact(in_json("\n".join(start + line for line in lines[: 5 if whole else 3]), depth))


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_talk_and_code_are_not_altered(text):
    for depth in range(2):
        assert redact(in_json(text, depth)) == in_json(text, depth)


WORDS = ["the", "token", "Password", "secret", "api key", "API_KEY", "is", "expired", "bearer", "42", "reset"]


@given(st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from([" ", ", ", ". ", ": ", " = ", "? ", "\n"]))))
def test_no_sentence_about_secrets_is_altered(words):
    text = "".join(word + gap for word, gap in words)
    assert redact(text) == text


PIECES = [
    *(
        "token",
        "PASSWORD",
        "api_key",
        "=",
        ":",
        ": ",
        " = ",
        '"',
        "'",
        "\\",
        "\n",
        " ",
        ",",
        "}",
        "(",
        "@",
        "-",
        ".",
    ),
    *("token=", "token='", 'token="', '"token": "', "://", "://a:", "Bearer ", "-----BEGIN PRIVATE" + " KEY-----"),
    *("`", "** ", "b", "]", "? ", " : ", "--token "),
    *("abc", "n", "é", "7", VALUE, TAIL, MARK, "${A}", SHAPES[0], SHAPES[7], SHAPES[9]),
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
documents = st.recursive(
    texts | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3) | inner.map(json.dumps),
    max_leaves=6,
)


@settings(max_examples=1000)
@given(texts)
def test_redacting_twice_changes_nothing_more(text):
    assert redact(redact(text)) == redact(text)


@settings(max_examples=400)
@given(documents, st.sampled_from([None, 1]), st.booleans())
def test_json_stays_valid(document, indent, escaped):
    json.loads(redact(json.dumps(document, indent=indent, ensure_ascii=escaped)))


def test_no_repetition_takes_quadratic_time():
    """Linear time needs a few seconds of CPU for these in all. Quadratic time needs many minutes for a single one."""
    units = [
        *PIECES,
        "eyJ-",
        "1meyJ",
        'token=\\"',
        "token='\" ",
        "token=a.",
        "a1_",
        "bearer a",
        "PRIVATE KEY-----a",
    ]
    program = (
        "import json, resource, sys; from roboco_common.redaction import redact\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (60, 60))\n"
        "for start, unit in json.load(sys.stdin): redact(start + unit * (200_000 // len(unit)) + '~')"
    )
    starts = ("eyJ", 'token="', "token=", f"PRIVATE KEY-----{TAIL} ")
    cases = json.dumps([(start, unit) for start in starts for unit in units])
    assert subprocess.run([sys.executable, "-c", program], input=cases, text=True, check=False).returncode == 0


@pytest.mark.parametrize(("said", "kept"), [(ORDINARY[0], True), (SHAPES[0], False)], ids=["talk", "secret"])
def test_a_conversation_is_kept_for_the_next_run_unless_it_holds_a_secret(tmp_path, said, kept):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    (folder := home / ".claude" / "projects" / "sample").mkdir(parents=True)
    (folder / "conversation.jsonl").write_text(in_json(said, 1))
    elsewhere.write_text(SHAPES[1])
    (folder / "link").symlink_to(elsewhere)
    os.mkfifo(folder / "pipe")

    forget_if_secret(home)

    assert (home.exists(), elsewhere.exists()) == (kept, True)
