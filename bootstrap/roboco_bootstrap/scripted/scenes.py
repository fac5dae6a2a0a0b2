"""Plays a part from what the model is sent alone. A part is a generator: `result = yield bash("ls")`."""

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass

from roboco_bootstrap.scripted.messages import Answer, ModelRequest, Reply, ToolResult
from roboco_orchestrator.opening import HEADING

type Steps = Generator[Answer, ToolResult]


@dataclass(frozen=True)
class Scene:
    """One run, as far as it has come."""

    opening: str
    results: list[ToolResult]
    # What RoboCo has told the model since the opening, such as a mention or a reminder.
    asides: list[str]

    @classmethod
    def of(cls, request: ModelRequest) -> Scene:
        scene = cls("", [], [])
        for told in request.history():
            if isinstance(told, ToolResult):
                scene.results.append(told)
            elif opening := re.search(f"^{HEADING}.*", told, re.MULTILINE | re.DOTALL):
                scene = cls(opening[0], [], [])
            else:
                scene.asides.append(told)
        return scene

    def _find(self, pattern: str) -> str:
        found = re.search(pattern, self.opening, re.MULTILINE)
        return found[1] if found else ""

    @property
    def agent(self) -> str:
        return self._find(rf"\A{HEADING}(\S+)")

    @property
    def task_id(self) -> str:
        return self._find(rf"\A{HEADING}\S+ on (\S+)")

    def fact(self, name: str) -> str:
        return self._find(rf"^{name}: (.*)")

    def section(self, title: str) -> str:
        return self._find(rf"^## {title}.*\n((?:.+\n)*.+)")


type Part = Callable[[Scene], Steps]


def play(part: Part, request: ModelRequest) -> Answer:
    """Replays the part with the tool results so far, and returns its next step."""
    scene = Scene.of(request)
    steps = part(scene)
    try:
        step = next(steps)
        for result in scene.results:
            step = steps.send(result)
    except StopIteration:
        return Reply("That is all.")
    return step
