"""Every role, scripted. Each works through the same tools, in the same sandbox, as a real model would."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from roboco_bootstrap.scripted.messages import Answer, ModelRequest, Reply, bash, roboco
from roboco_bootstrap.scripted.scenes import Scene, Steps, play
from roboco_bootstrap.scripted.story import PARTS, WHOLE, Feature, feature_for


def commit(files: Mapping[str, str], message: str, then: str = "") -> Reply:
    steps = ["set -e"]
    for name, text in files.items():
        if "/" in name:
            steps.append(f"mkdir -p {shlex.quote(str(PurePosixPath(name).parent))}")
        steps.append(f"cat > {shlex.quote(name)} <<'END'\n{text}END")
    steps += [then, "git add -A", f"git commit -q --allow-empty -m {shlex.quote(message)}"]
    return bash("\n".join(filter(None, steps)))


def saying(text: str, reply: Reply) -> Reply:
    return replace(reply, text=text)


def _feature(scene: Scene) -> Feature:
    return feature_for(scene.fact("Title"), scene.task_id)


def begin(scene: Scene) -> Steps:
    if scene.fact("Status") == "claimed":
        plan = {"approach": "The smallest change that meets the criteria.", "sub_tasks": ["Write it, with a test"]}
        yield roboco("task_plan", task_id=scene.task_id, start=True, **plan)
    elif scene.fact("Status") == "needs_revision":
        yield roboco("task_start", task_id=scene.task_id)


def submit(scene: Scene) -> Reply:
    return roboco(
        "task_submit_qa",
        task_id=scene.task_id,
        dev_notes="Built as planned. The commit has the code and its test.",
        handoff="Say what it does, with an example.",
        journal=["I kept it to one module, as nothing else needs it yet.", "Empty input deserves its own test."],
    )


def developer(scene: Scene) -> Steps:
    feature = _feature(scene)
    yield from begin(scene)
    if scene.section("Feedback") and feature.fixed_files:
        yield commit(feature.fixed_files, "Fix what QA found")
    else:
        yield commit(feature.files, feature.title)
    yield saying("It is committed, so I am submitting it.", submit(scene))


def qa(scene: Scene) -> Steps:
    kind = "pr" if scene.fact("Status") == "awaiting_pr_review" else "qa"
    probe = _feature(scene).probe.strip()
    tried = yield bash(probe)
    if tried.is_error:
        issue = tried.text.strip().splitlines()[-1]
        yield saying(
            "A criterion does not hold.", roboco(f"task_{kind}_fail", task_id=scene.task_id, issues=[issue])
        )
        return
    numbers = re.findall(r"^> (\d+)\. ", scene.section("Acceptance criteria"), re.MULTILINE)
    evidence = [{"id": int(number), "evidence": f"This exited with 0: {probe}"} for number in numbers]
    verdict = roboco(
        f"task_{kind}_pass", task_id=scene.task_id, notes="I ran it, and it holds.", criteria=evidence
    )
    yield saying("Every criterion holds.", verdict)


def documenter(scene: Scene) -> Steps:
    docs = _feature(scene).docs
    yield commit(docs, f"Document: {scene.fact('Title')}")
    yield roboco("task_submit_docs", task_id=scene.task_id, documentation=f"Wrote {', '.join(docs)}.")


def planner(scene: Scene) -> Steps:
    parent = scene.task_id
    if scene.fact("Status") == "backlog":
        yield roboco("task_activate", task_id=parent, title=WHOLE.title, acceptance_criteria=[WHOLE.criterion])
        yield roboco("task_claim", task_id=parent)
    created: dict[str, str] = {}
    for part in PARTS:
        child = yield roboco(
            "task_create",
            parent_id=parent,
            title=part.title,
            team=part.team,
            acceptance_criteria=[part.criterion],
            depends_on=[created[title] for title in part.depends_on],
        )
        created[part.title] = child.json["task"]["id"]
    yield roboco("task_plan", task_id=parent, approach="One part for each cell.", sub_tasks=[*created], start=True)
    yield Reply("Each cell has its part.")


def company(scene: Scene) -> Steps:
    """Takes whichever turn the opening message gives."""
    status = scene.fact("Status")
    if not scene.task_id:
        yield roboco("agent_idle")
    elif status in ("awaiting_qa", "awaiting_pr_review"):
        yield from qa(scene)
    elif status == "awaiting_documentation":
        yield from documenter(scene)
    elif status == "awaiting_pm_review":
        yield roboco("task_complete", task_id=scene.task_id, notes="It does what was asked, and QA ran it.")
    elif status == "blocked":
        yield roboco("task_escalate", task_id=scene.task_id, reason="A scripted PM cannot resolve a blocker.")
    elif status == "backlog" or scene.fact("PM") == scene.agent:
        yield from planner(scene)
    else:
        yield from developer(scene)


def scripted_company(request: ModelRequest) -> Answer:
    return play(company, request)
