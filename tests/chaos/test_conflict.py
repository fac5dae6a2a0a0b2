"""A conflict that nobody is running to see. The agents are real Claude Code, and the model is scripted."""

from roboco_bootstrap.scripted.company import begin, commit, submit
from roboco_bootstrap.scripted.messages import bash


async def test_an_author_who_is_not_running_is_woken_with_the_files_that_conflict(start_firm):
    def renames(scene):
        yield from begin(scene)
        if scene.section("Feedback"):
            yield bash("git pull --no-rebase --no-edit -Xours origin main")
        else:
            yield commit(
                {"app.py": f"NAME = '{scene.task_id}'\n", f"{scene.task_id.lower()}.txt": "Done.\n"}, "Rename"
            )
        yield submit(scene)

    firm = await start_firm(parts={"be-dev": renames})
    first, second = [await firm.file(title) for title in ("One", "Two")]
    for task in (first, second):
        author = (await firm.until(task, "awaiting_ceo_approval")).assigned_to
    await firm.rest()
    assert await firm.state(author) == "offline"

    for task in (first, second):
        await firm.ceo.ApproveTask(task_id=task)
        await firm.until(task, lambda task: task.end_time.seconds or task.feedback.issues)
    await firm.until(second, "awaiting_ceo_approval")
    await firm.ceo.ApproveTask(task_id=second)
    await firm.until(second, "completed")

    assert "conflicts with main in: app.py" in firm.scenes(author)[-1].section("Feedback")
    assert (firm.repo / "app.py").read_text() == f"NAME = '{second}'\n"
