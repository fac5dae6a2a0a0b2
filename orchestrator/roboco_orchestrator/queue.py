"""Who starts next. No I/O."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from roboco.task.v1.task_pb2 import PRIORITY_P0, Task
from roboco_common.protodata import moment

# As P0 to P3. Someone usually waits for the answer to any other wake, which makes it a P1.
WAKE_PRIORITIES = {"steer": 0, "spawn": 0, "scan": 2, "audit": 2, "report": 3, "schedule": 3}
NEW_WORK = ("claim", "activate")


@dataclass(frozen=True)
class Bid:
    """A reason to start an agent: a task's turn, or else a wake."""

    agent: str
    reason: str
    priority: int
    since: datetime
    task: Task | None = None

    @classmethod
    def for_turn(cls, agent: str, task: Task) -> Bid:
        return cls(agent, task.turn.action, task.priority - PRIORITY_P0, moment(task.turn.start_time), task)

    @classmethod
    def for_wake(cls, agent: str, reason: str, since: datetime) -> Bid:
        return cls(agent, reason, WAKE_PRIORITIES.get(reason, 1), since)

    def rank(self, now: datetime, aging: timedelta) -> tuple[int, bool, datetime]:
        """Age lifts anything as far as P1. Among equals, work under way comes before new work, then the oldest."""
        aged = self.priority - max(0, (now - self.since) // aging)
        return max(aged, min(self.priority, 1)), self.reason in NEW_WORK, self.since


def in_order(
    bids: Sequence[Bid], now: datetime, aging: timedelta, waited_on: Mapping[str, Collection[str]]
) -> Iterator[Bid]:
    """At most one bid for each agent and for each task, the most pressing first.

    A wake rides along with its agent's best turn, so simultaneous reasons make one run. The turn of a task
    that its agent has `waited_on` counts only with a wake, and is then that agent's first choice.
    """
    ranked = sorted(bids, key=lambda bid: bid.rank(now, aging))
    agents: set[str] = set()
    tasks: set[str] = set()
    for bid in ranked:
        waits = waited_on.get(bid.agent, ())
        if bid.agent in agents or (bid.task and (bid.task.id in tasks or bid.task.id in waits)):
            continue
        if bid.task is None:
            turns = [
                turn for turn in ranked if turn.agent == bid.agent and turn.task and turn.task.id not in tasks
            ]
            bid = next((turn for turn in turns if turn.task and turn.task.id in waits), turns[0] if turns else bid)
        agents.add(bid.agent)
        if bid.task:
            tasks.add(bid.task.id)
        yield bid
