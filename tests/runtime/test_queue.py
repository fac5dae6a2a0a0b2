"""The order in which agents start."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from roboco.task.v1.task_pb2 import Task
from roboco_orchestrator.queue import Bid, in_order

NOW = datetime(2030, 1, 1, tzinfo=UTC)
AGING = timedelta(minutes=30)


def bid(agent, reason="claim", priority=2, minutes=0, task=None):
    return Bid(agent, reason, priority, NOW - timedelta(minutes=minutes), Task(id=task or agent))


def order(*bids, waited_on=None):
    return [(bid.agent, bid.task and bid.task.id) for bid in in_order(bids, NOW, AGING, waited_on or {})]


def test_priority_comes_first_then_reviews_then_age():
    bids = bid("new"), bid("old", minutes=5), bid("review", "qa_pass"), bid("urgent", priority=1)

    assert [agent for agent, _ in order(*bids)] == ["urgent", "review", "old", "new"]


def test_old_work_overtakes_all_but_a_p0():
    bids = bid("p1", priority=1), bid("p0", priority=0), bid("starving", priority=3, minutes=6000)

    assert [agent for agent, _ in order(*bids)] == ["p0", "starving", "p1"]


def test_a_wake_rides_with_a_turn_and_brings_back_the_task_that_was_waited_on():
    turns, wake = (bid("qa", task="A", priority=1), bid("qa", task="B")), Bid.for_wake("qa", "steer", NOW)

    assert order(*turns, wake) == [("qa", "A")]
    assert order(*turns, waited_on={"qa": {"A"}}) == [("qa", "B")]
    assert order(*turns, wake, waited_on={"qa": {"B"}}) == [("qa", "B")]


agents, tasks = st.sampled_from("abcd"), st.sampled_from("WXYZ")
turns = st.builds(
    bid, agents, st.sampled_from(["claim", "qa_pass"]), st.integers(0, 3), st.integers(0, 200), tasks
)


@given(st.lists(turns | st.builds(Bid.for_wake, agents, st.just("mention"), st.just(NOW))))
def test_no_agent_or_task_starts_twice_and_no_bid_is_left_out_without_cause(bids):
    chosen = order(*bids)

    started, taken = [agent for agent, _ in chosen], [task for _, task in chosen if task]
    assert len(set(started)) == len(started)
    assert len(set(taken)) == len(taken)
    assert all(bid.agent in started or (bid.task and bid.task.id in taken) for bid in bids)
