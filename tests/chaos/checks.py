"""What must hold after a trial. Each check yields its violations, in words."""

import asyncio
from collections import Counter
from itertools import pairwise

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.journal_events_pb2 import EntryWritten
from roboco.events.v1.messaging_events_pb2 import MessageSent
from roboco.events.v1.task_events_pb2 import TaskCreated, TaskMoved, TaskUpdated
from roboco.task.v1.task_pb2 import HistoryEntry
from roboco_common.home import SERVICES
from roboco_common.lifecycle import CANCELLED, COMPLETED
from tests.chaos.agents import TEST_COMMAND
from tests.support.company import eventually
from tests.support.team import git


async def catch_up(clients):
    """Returns once each event that is in an outbox or on the bus has been handled."""

    async def is_quiet():
        for name in (*SERVICES, "audit"):
            [service] = (await clients.call("GetServiceHealth", service=name)).services
            if service.outbox_backlog or service.consumer_lag:
                return False
        return True

    await eventually(is_quiet, seconds=240)


async def writes(clients, sql):
    """Each acknowledged write is stored once, and the event of each stored one is in the audit trail once."""
    await catch_up(clients)

    async def trail(kind):
        rows = await sql("SELECT event FROM audit.trail WHERE kind = $1", kind.DESCRIPTOR.name)
        return [kind.FromString(Event.FromString(row["event"]).payload.value) for row in rows]

    history = [HistoryEntry.FromString(row["entry"]) for row in await sql("SELECT entry FROM task.history")]
    changes = [*await trail(TaskUpdated), *await trail(TaskMoved)]
    entries = dict(await sql("SELECT id, content FROM journal.entries"))
    messages = dict(await sql("SELECT id, content FROM messaging.messages"))
    found = {
        "task": (
            [task.title for task in await clients.everything("ListTasks", "tasks")],
            [created.task.title for created in await trail(TaskCreated)],
        ),
        "entry": (entries.values(), [entries.get(it.entry.id) for it in await trail(EntryWritten)]),
        "message": (messages.values(), [messages.get(it.message.id) for it in await trail(MessageSent)]),
        **{
            action: (
                [it.note for it in history if it.action == action],
                [it.note for it in changes if it.action == action],
            )
            for action in ("progress", "approve")
        },
    }
    for kind, texts in found.items():
        stored, audited = map(Counter, texts)
        for text in clients.acknowledged[kind]:
            if stored[text] != 1:
                yield f"{text!r} was acknowledged, and is stored {stored[text]} times."
        for text in stored | audited:
            if stored[text] != audited[text]:
                yield f"{text!r} is stored {stored[text]} times, and is in the trail {audited[text]} times."
    for name in SERVICES:
        for row in await sql(f"SELECT error FROM {name}.parked_events"):
            yield f"The {name} service parked an event: {row['error']}"
    if not (await clients.call("VerifyTrail")).intact:
        yield "The audit trail is not intact."


def turns(tasks):
    for task in tasks:
        named = task.turn.description and (task.turn.actor or task.turn.wait) and task.turn.HasField("deadline")
        if task.status not in (COMPLETED, CANCELLED) and not named:
            yield f"{task.id} is open, and names no actor or wait."


async def landings(repo, completed, scratch):
    """Main has one merge for each completed task and no other, and each commit that it ever had passes the checks."""
    await git(repo, "clone", "-q", ".", scratch)
    merged = Counter()
    for commit in (await git(repo, "rev-list", "--first-parent", "main")).split():
        await git(scratch, "checkout", "-q", commit)
        if await (await asyncio.create_subprocess_shell(TEST_COMMAND, cwd=scratch)).wait():
            yield f"Main was red at {commit}."
        changed = await git(repo, "show", "--first-parent", "--name-only", "--format=", commit, "--", "*task-*")
        if tasks := {f"TASK-{name.split('-')[1].split('.')[0]}" for name in changed.split()}:
            merged.update(tasks)
        elif await git(repo, "show", "-s", "--format=%P", commit):
            yield f"{commit} is on main, and brings no task's work."
    for task in sorted({*merged, *completed}):
        if merged[task] != (task in completed):
            yield f"{task} is {'completed' if task in completed else 'open'}, and is in main {merged[task]} times."
    tips = (await git(repo, "reflog", "--format=%H", "main")).split()
    for lost in set(tips) - set((await git(repo, "rev-list", "--first-parent", "main")).split()):
        yield f"Main was once at {lost}, which it no longer holds."
    if changes := await git(repo, "status", "--porcelain"):
        yield f"The user's checkout was left with changes: {changes}"


def runs(records, together):
    """No agent ran twice at once: neither by the records, nor by the processes that were seen alive."""
    for earlier, later in pairwise(sorted(records, key=lambda run: (run["agent"], run["number"]))):
        over = earlier["ended_at"] and earlier["ended_at"] <= later["started_at"]
        if earlier["agent"] == later["agent"] and not over:
            yield f"{later['agent']}'s runs {earlier['number']} and {later['number']} overlap."
    agent_of = {run["conversation"]: run["agent"] for run in records}
    for conversations in together:
        for agent, processes in Counter(agent_of.get(it, it) for it in conversations).items():
            if processes > 1:
                yield f"{agent} had {processes} processes at once."
