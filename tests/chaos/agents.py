"""The scripted agents of a trial. Each task claims a port, and the checks fail if two files claim the same."""

from roboco_bootstrap.scripted.company import begin, commit, company, submit
from roboco_common.taskids import task_number

TEST_COMMAND = 'test -z "$(cat ports/* | sort | uniq -d)"'
FILES = {"README.md": "# Ports\n", "ports/first": "1\n"}
TRIES = 5


def title_of(number):
    """In each ten, one task takes its neighbour's port, and one takes the port that main has from the start."""
    port = {2: 1000 + number - 1, 7: 1}.get(number % 10, 1000 + number)
    return f"Serve number {number} on port {port}"


def developer(scene):
    name = scene.task_id.lower()

    def build(port):
        return commit({f"{name}.txt": f"{scene.task_id}\n", f"ports/{name}": f"{port}\n"}, f"Take port {port}")

    free_port = 20_000 + task_number(scene.task_id)
    yield from begin(scene)
    yield build(free_port if scene.section("Feedback") else scene.fact("Title").split()[-1])
    if (yield submit(scene)).is_error:
        yield build(free_port)
        yield submit(scene)


def agent(scene):
    """Like a real model, it makes a call again if an outage spoiled it."""
    steps = (developer if "-dev" in scene.agent and scene.task_id else company)(scene)
    result = None
    while True:
        try:
            step = steps.send(result)
        except StopIteration:
            return
        for _ in range(TRIES):
            result = yield step
            if not result.is_error or "CHECKS_FAILED" in result.text:
                break
