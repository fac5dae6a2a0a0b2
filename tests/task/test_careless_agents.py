"""Agents that call anything, in any order, cannot leave a task with nobody to act, or an agent with two tasks."""

import asyncio
from collections import Counter
from contextlib import suppress

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from roboco.events.v1.task_events_pb2 import TaskCreated, TaskMoved, TaskUpdated
from roboco_common import lifecycle as lc
from roboco_common.errors import Internal, Refused
from roboco_common.guidance import STEPS
from roboco_common.rpc.catalog import METHODS
from roboco_common.rpc.contract import roles_for
from tests.support.team import PAPERWORK

REASON = {"reason": "Because."}
CALLS = {
    **{name: {} for name in ("ClaimTask", "UnclaimTask", "StartTask", "PauseTask", "ResumeTask", "UnblockTask")},
    **{
        name: {}
        for name in (
            "SubmitUp",
            "CompleteTask",
            "ApproveTask",
            "ReleaseTask",
            "ActivateTask",
            "SubmitVerification",
        )
    },
    **dict.fromkeys(("RejectTask", "EscalateTask", "QuarantineTask", "CancelTask"), REASON),
    **{name: {"issues": ["Wrong."]} for name in ("FailQa", "FailPr", "RequestChanges")},
    **{name: {"notes": "Fine.", "criteria": [{"id": 1, "evidence": "Ran it."}]} for name in ("PassQa", "PassPr")},
    "PlanTask": {"approach": "Write it.", "sub_tasks": ["Write it."]},
    "SubmitQa": PAPERWORK,
    "SubmitDocs": {"documentation": "None needed."},
    "BlockTask": {**REASON, "what_needed": "Help."},
    "AssignTask": {**REASON, "agent": "be-dev-2"},
    "UpdateTask": {"acceptance_criteria": ["Something else."]},
}
PEOPLE = ["be-dev-1", "be-dev-2", "be-qa", "be-doc", "be-pm", "fe-dev-1", "main-pm", "ceo", "system"]
STARTS = ["pending", "in_progress", "awaiting_qa", "awaiting_pm_review"]
some_task = st.integers(0, 99)


async def test_every_open_task_names_who_acts_and_every_change_has_its_event(start_team):
    team = await start_team(calls_per_minute=0)
    roster, loop, seen = team.company.process.company.everyone, asyncio.get_running_loop(), Counter()

    def run(call, careless=True):
        async def finish():
            with suppress(*[Refused] * careless):
                try:
                    return await call
                except Internal as fault:
                    raise AssertionError("A careless call must be refused, and not fail.") from fault

        return asyncio.run_coroutine_threadsafe(finish(), loop).result()

    async def call_as(slug, name, **fields):
        return await getattr(team.company.system if slug == "system" else await team.agent(slug), name)(**fields)

    def open_tasks():
        return run(call_as("ceo", "ListTasks", open_only=True), careless=False).tasks

    roles = {slug: roster[slug].role if slug in roster else slug for slug in PEOPLE}
    attempts = [(name, slug) for name in CALLS for slug in PEOPLE if roles[slug] in roles_for(METHODS[name])]

    class CarelessAgents(RuleBasedStateMachine):
        @initialize(start=st.sampled_from(STARTS))
        def begin(self, start):
            self.ids = [run(team.task_in(start), careless=False), run(team.file(assigned_to="be-pm"))]

        def pick(self, index):
            return self.ids[index % len(self.ids)]

        @rule(parent=st.none() | some_task, waits_for=st.lists(some_task, max_size=1), backlog=st.booleans())
        def file(self, parent, waits_for, backlog):
            fields = {} if parent is None else {"parent_id": self.pick(parent)}
            filed = run(
                team.file(f"Part {len(self.ids)}", depends_on=map(self.pick, waits_for), backlog=backlog, **fields)
            )
            self.ids += [filed] if filed else []

        @rule(index=some_task, random=st.randoms(use_true_random=True))
        def try_anything_until_some_calls_are_accepted(self, index, random):
            accepted = 0
            for name, slug in random.sample(attempts, 50):
                # Cancelling works at any time, and would end most stories before they begin.
                if accepted == 5 or (name == "CancelTask" and random.random() > 0.1):
                    continue
                if run(call_as(slug, name, task_id=self.pick(index), **CALLS[name])):
                    seen[name] += 1
                    accepted += 1
                    self.someone_can_act_on_each_open_task()

        @rule(index=some_task, steps=st.integers(1, 4))
        def take_turns(self, index, steps):
            for _ in range(steps):
                task = run(team.get(self.pick(index)))
                if task.turn.action not in ("", "create", "submit_up", "unblock", "release", "activate"):
                    run(team.take_turn(task))

        @invariant()
        def someone_can_act_on_each_open_task(self):
            tasks = open_tasks()
            for task in tasks:
                turn = task.turn
                assert bool(turn.actor) != bool(turn.wait) and turn.HasField("deadline") and turn.description
                if turn.actor and turn.action != "create":
                    move = lc.MOVES[turn.action]
                    role = roster[turn.actor].role if turn.actor in roster else "developer"
                    assert task.status in move.allowed_from and role in move.roles and turn.action in STEPS
            slots = Counter(
                task.assigned_to for task in tasks if task.status in lc.USES_SLOT and not task.is_parent
            )
            assert max(slots.values(), default=0) <= 1

        def teardown(self):
            for task in open_tasks():
                run(call_as("ceo", "WaitForTask", task_id=task.id, wait_seconds=60))
                run(call_as("ceo", "CancelTask", task_id=task.id, reason="Done."))

    await asyncio.to_thread(
        run_state_machine_as_test,
        CarelessAgents,
        settings=settings(phases=[Phase.generate], max_examples=10, stateful_step_count=20),
    )

    assert len(seen) >= 7, seen
    await team.company.stop()
    await team.company.start()
    versions = Counter(
        (payload.task.id, payload.task.version)
        for _, payload in await team.company.events()
        if isinstance(payload, TaskCreated | TaskMoved | TaskUpdated)
    )
    history = await team.company.sql("SELECT task, version FROM task.history")
    assert versions == Counter((f"TASK-{row['task']}", row["version"]) for row in history)
    assert not await team.company.sql("SELECT error FROM task.parked_events")
