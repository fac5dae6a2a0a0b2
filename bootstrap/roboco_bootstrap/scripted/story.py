"""The sample repository, and the work that the scripted company knows how to do in it."""

from dataclasses import dataclass, field

TEST_COMMAND = "python3 -m unittest"
SAMPLE = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# Hello\n\nA small library of greetings.\n",
    "hello.py": 'VERSION = "1.0"\n',
    "test_version.py": """\
import unittest

import hello


class Version(unittest.TestCase):
    def test_it_has_one(self):
        self.assertTrue(hello.VERSION)
""",
}


@dataclass(frozen=True)
class Feature:
    title: str
    criterion: str
    files: dict[str, str]
    # What QA runs. The verdict follows from its exit code.
    probe: str
    docs: dict[str, str]
    # What the developer writes when the task comes back.
    fixed_files: dict[str, str] = field(default_factory=dict)
    team: str = ""
    depends_on: tuple[str, ...] = ()


def _expect(module: str, call: str, wanted: str) -> str:
    message = f"'{call.replace(chr(39), '')} gave ' + repr(got)"
    return f"""python3 -c "from {module} import *; got = {call}; exit(0 if got == {wanted!r} else {message})" """


_GREETING_TEST = """\
import unittest

from greeting import greet


class Greet(unittest.TestCase):
    def test_it_names_the_person(self):
        self.assertEqual(greet("Ada"), "Hello, Ada!")
"""

GREETING = Feature(
    title="Greet people by name",
    criterion='greet("Ada") returns "Hello, Ada!", and with no name it greets the world',
    files={
        "greeting.py": 'def greet(name=""):\n    return f"Hello, {name}!"\n',
        "test_greeting.py": _GREETING_TEST,
    },
    probe=_expect("greeting", "greet()", "Hello, world!"),
    fixed_files={
        "greeting.py": 'def greet(name=""):\n    return f"Hello, {name.strip() or \'world\'}!"\n',
        "test_greeting.py": _GREETING_TEST
        + '\n    def test_it_needs_no_name(self):\n        self.assertEqual(greet(), "Hello, world!")\n',
    },
    docs={
        "docs/greeting.md": '# Greeting\n\n`greet("Ada")` returns `Hello, Ada!`, and `greet()` greets the world.\n'
    },
)

INITIATIVE = "Show visitors a welcome card in their own language."
CARD = '<p style="color: teal">Bonjour</p>'
WHOLE = Feature(
    title="A welcome card in the visitor's language",
    criterion=f'card("fr") returns {CARD}',
    files={},
    probe="""python3 -c "from card import card; print(card('fr')); exit('Bonjour' not in card('fr'))" """,
    docs={},
)
_WORDS = Feature(
    title="Translate the welcome",
    team="backend",
    criterion='welcome("fr") returns "Bonjour", and an unknown language gets English',
    files={
        "words.py": 'WORDS = {"en": "Hello", "fr": "Bonjour"}\n\n\n'
        'def welcome(language):\n    return WORDS.get(language, WORDS["en"])\n'
    },
    probe=_expect("words", "welcome('fr') + welcome('xx')", "BonjourHello"),
    docs={"docs/languages.md": "# Languages\n\nEnglish and French. Any other gets English.\n"},
)
_STYLE = Feature(
    title="Choose the card's style",
    team="ux_ui",
    criterion='STYLE is "color: teal"',
    files={"style.py": 'STYLE = "color: teal"\n'},
    probe=_expect("style", "STYLE", "color: teal"),
    docs={"docs/style.md": "# Style\n\nCards are teal.\n"},
)
_CARD = Feature(
    title="Render the welcome card",
    team="frontend",
    depends_on=(_WORDS.title, _STYLE.title),
    criterion=WHOLE.criterion,
    files={
        "card.py": "from style import STYLE\nfrom words import welcome\n\n\n"
        "def card(language):\n    return f'<p style=\"{STYLE}\">{welcome(language)}</p>'\n"
    },
    probe=WHOLE.probe,
    docs={"docs/card.md": "# The welcome card\n\n`card(language)` returns the card as HTML.\n"},
)
PARTS = (_WORDS, _STYLE, _CARD)


def feature_for(title: str, task_id: str) -> Feature:
    """Any task outside the story gets a file that says what it is."""
    for feature in (GREETING, WHOLE, *PARTS):
        if feature.title == title:
            return feature
    name = task_id.lower()
    return Feature(
        title=title,
        criterion="",
        files={f"{name}.txt": f"The scripted developer wrote this for {task_id}.\n"},
        probe=f"test -s {name}.txt",
        docs={f"docs/{name}.md": f"The scripted documenter wrote this for {task_id}.\n"},
    )
