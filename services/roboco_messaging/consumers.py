"""Follows tasks, and tells an agent's cell of its closing words and that it is idle."""

from roboco.events.v1.event_pb2 import Event
from roboco.events.v1.orchestrator_events_pb2 import AgentWentIdle, RunEnded
from roboco.events.v1.task_events_pb2 import TaskMoved
from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_common.consumer import Consumer
from roboco_common.database import Transaction
from roboco_messaging.posting import Posting
from roboco_messaging.tables import current_tasks
from roboco_messaging.wakeups import end_chains_on_progress


class Consumers:
    def __init__(self, posting: Posting, consumer: Consumer) -> None:
        self._posting = posting
        consumer.on(TaskMoved, self.on_task_moved)
        consumer.on(RunEnded, self.on_run_ended, when=lambda ended: bool(ended.run.closing_words))
        consumer.on(AgentWentIdle, self.on_agent_went_idle)

    async def on_task_moved(self, tx: Transaction, event: Event, moved: TaskMoved) -> None:
        await current_tasks.follow(tx, moved.task)
        await end_chains_on_progress(tx, moved)

    async def on_run_ended(self, tx: Transaction, event: Event, ended: RunEnded) -> None:
        run = ended.run
        words = pb.Message(
            sender=run.agent, type=pb.MESSAGE_TYPE_REASONING, content=run.closing_words, task_id=run.task_id
        )
        await self._posting.tell_cell(tx, words)

    async def on_agent_went_idle(self, tx: Transaction, event: Event, idle: AgentWentIdle) -> None:
        note = pb.Message(sender=idle.agent, type=pb.MESSAGE_TYPE_ACTION, content="Available for work.")
        await self._posting.tell_cell(tx, note)
