"""Records whom a message wakes, and how long the chain of wake-ups behind it is. The orchestrator caps that."""

from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.messaging_events_pb2 import WakeUp
from roboco.events.v1.task_events_pb2 import TaskMoved
from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_common.company import CEO
from roboco_common.database import Transaction
from roboco_messaging.tables import chains, wake_ups

# The moves that hand finished work on. Rework is capped, so agents cannot repeat them to keep a chain short.
PROGRESS = ("checks_pass", "qa_pass", "pr_pass", "submit_docs", "land")

_WAKE = insert(wake_ups).values(unread=True).on_conflict_do_nothing()
_NEW_CHAIN = insert(chains)
_JOIN_CHAIN = _NEW_CHAIN.on_conflict_do_update(index_elements=[chains.c.agent], set_=dict(_NEW_CHAIN.excluded))


async def wake(tx: Transaction, message: pb.Message, agents: Iterable[str], window: timedelta) -> WakeUp | None:
    """Wakes those of the agents whom this message has not woken before."""
    # One order for all, or two messages that name the same agents could deadlock.
    woken = [agent for agent in sorted(agents) if await tx.execute(_WAKE, message_id=message.id, agent=agent)]
    if not woken:
        return None
    behind = await tx.row(
        select(chains).where(chains.c.agent == message.sender, chains.c.woken_at > tx.now - window)
    )
    chain_id, length = (behind.chain_id, behind.length + 1) if behind else (message.id, 1)
    for agent in woken:
        if agent != CEO:
            await tx.execute(_JOIN_CHAIN, agent=agent, chain_id=chain_id, length=length, woken_at=tx.now)
    return WakeUp(agents=woken, chain_length=length, chain_id=chain_id)


async def mark_read(tx: Transaction, agent: str, message_ids: Iterable[int]) -> None:
    read = (wake_ups.c.agent == agent, wake_ups.c.message_id.in_(message_ids))
    await tx.execute(update(wake_ups).where(*read).values(unread=False))


async def end_chains_on_progress(tx: Transaction, moved: TaskMoved) -> None:
    # A trial run of the checks leaves the task with its author, who may repeat it at will.
    if moved.action in PROGRESS and moved.task.turn.actor != moved.task.assigned_to:
        await tx.execute(
            delete(chains).where(chains.c.agent.in_([moved.task.assigned_to, *moved.task.participants]))
        )
