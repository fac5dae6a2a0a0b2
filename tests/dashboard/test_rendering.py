import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roboco.task.v1.task_pb2 import Task
from roboco_gateway import diffs
from roboco_gateway.graph import lay_out
from roboco_gateway.prose import markdown
from tests.support.dashboard import Html
from tests.support.team import commit, git, repository

PIECES = [
    *(
        "<script>",
        "<img src=x onerror=y>",
        "![a](http://elsewhere.test/a.png)",
        "![a][r]",
        "\n[r]: data:image/png,x\n",
    ),
    *(
        "[a](",
        "javascript:x()",
        "JaVaScRiPt&colon;x",
        "//elsewhere.test",
        "https://example.org/",
        ")",
        "<",
        ">",
        '"',
    ),
    *(
        "\n|a|b|\n|:-|-:|\n|1|2|\n",
        "\n```x onclick=y\n",
        "`",
        "*",
        "# ",
        "> ",
        "- ",
        "\n",
        "TASK-7",
        "@pm",
        "&#34;",
    ),
]
SAFE_TAG = re.compile(r"div|p|br|a|span|em|strong|s|code|pre|blockquote|[uo]l|li|h[r1-6]|t(able|head|body|[rhd])")


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=12).map("".join))
def test_markdown_gives_only_plain_elements_and_web_links(text):
    for tag, attributes in Html(markdown(text)).elements:
        assert SAFE_TAG.fullmatch(tag)
        assert set(attributes) <= {"class", "href", "title", "target", "rel", "start"}
        assert attributes.get("href", "/tasks/").lower().startswith(("/tasks/", "https://", "http://"))


def test_markdown_links_tasks_outside_code_and_shows_an_image_as_a_link():
    page = Html(markdown("**See** TASK-7, not `TASK-8`. ![chart](https://example.org/TASK-9.png)"))

    assert page.values_of("href") == ["/tasks/TASK-7", "https://example.org/TASK-9.png"]
    assert [tag for tag, _ in page.elements] == ["div", "p", "strong", "a", "code", "a"]


async def test_a_diff_from_git_gives_each_file_with_its_numbered_lines(tmp_path):
    before = {"a b.py": "one\n-- two\nthree\n", "gone.txt": "bye\n", "old.md": "# Kept\n", "logo.png": "\0a"}
    repo = await repository(tmp_path / "repo", before)
    after = {"a b.py": "one\n++ diff --git x\nthree", "gone.txt": None, "old.md": None, "new/ü.md": "# Kept\n"}
    await commit(repo, after | {"logo.png": "\0b"})

    files = diffs.parse(await git(repo, "-c", "core.quotePath=false", "diff", "-M", "HEAD~", "HEAD"))

    assert [(file.path, file.notes) for file in files] == [
        ("a b.py", []),
        ("gone.txt", ["deleted file"]),
        ("logo.png", ["Binary"]),
        ("new/ü.md", ["rename from old.md"]),
    ]
    assert [(line.kind, line.old, line.new, line.text) for line in files[0].lines[1:]] == [
        ("same", 1, 1, "one"),
        ("removed", 2, None, "-- two"),
        ("removed", 3, None, "three"),
        ("added", None, 2, "++ diff --git x"),
        ("added", None, 3, "three"),
    ]


@pytest.mark.parametrize("name", ["a.py", "a.html", "a.md", "a.robot", "a.sh-session", "unknown.zzz"])
@given(st.lists(st.text("ab \t'\"`#<>&{}/*\\=\u2028\x85é", max_size=20), max_size=8))
def test_highlighting_changes_no_line_of_the_code(name, lines):
    file = diffs.File(name, lines=[diffs.Line("added", text) for text in lines])

    assert [Html(html).text for _, html in file.highlighted()] == lines


def test_characters_that_would_disguise_code_are_spelled_out():
    file = diffs.File("a.py", lines=[diffs.Line("added", "ok = 1 # \u202e\rrun()\r")])

    [(_, html)] = file.highlighted()

    assert Html(html).text == "ok = 1 # <U+202E><U+000D>run()"
    assert "<span" in html


@given(st.lists(st.sets(st.integers(0, 7)), min_size=2, max_size=8))
def test_the_graph_puts_each_task_right_of_what_it_needs_and_none_on_another(wishes):
    needs = [[f"TASK-{other}" for other in wish if other < number] for number, wish in enumerate(wishes)]
    tasks = [
        Task(id=f"TASK-{n}", dependencies=[{"task_id": name} for name in each]) for n, each in enumerate(needs)
    ]

    graph = lay_out(tasks[::-1])

    assert bool(graph) == any(needs)
    nodes = {node.task.id: node for node in graph.nodes} if graph else {}
    assert len({(node.x, node.y) for node in nodes.values()}) == len(nodes)
    assert all(nodes[name].x < nodes[task.id].x for task, each in zip(tasks, needs, strict=True) for name in each)
