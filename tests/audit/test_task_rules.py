from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from roboco.audit.v1 import audit_pb2 as pb
from roboco.events.v1.orchestrator_events_pb2 import AlertRaised, HoldLifted, HoldPlaced, WaitEnded, WaitStarted
from roboco.orchestrator.v1.run_pb2 import HOLD_KIND_PROVIDER_LIMIT, Hold
from roboco_audit.waits import outside

BLOCKER = {"reason": "No schema.", "resolver": "be-pm"}


async def test_no_plan_fires_half_an_hour_after_the_claim_and_a_late_plan_resolves_it(audit):
    await audit.move("claim", "claimed")
    await audit.after(minutes=27)
    assert await audit.flags() == []

    await audit.after(minutes=4)
    [flag] = await audit.flags()
    assert (flag.rule, flag.subject, flag.agent) == ("no_plan", "TASK-1", "be-dev-1")
    assert (flag.severity, flag.category) == (pb.SEVERITY_WARNING, pb.CATEGORY_PROCESS)
    [claim] = (await audit.company.ceo.SearchTrail(kinds=["task_moved"])).entries
    assert flag.evidence == [f"event {claim.event_id}"]

    await audit.update("plan")
    assert await audit.resolved("no_plan") == ["TASK-1"]


async def test_no_plan_spares_a_planned_task_a_parent_and_one_that_was_given_back(audit):
    await audit.move("claim", "claimed")
    await audit.update("plan")
    await audit.move("claim", "claimed", task_id="TASK-2", is_parent=True)
    await audit.move("claim", "claimed", task_id="TASK-3")
    await audit.move("unclaim", "pending", task_id="TASK-3")
    await audit.after(hours=1)
    assert await audit.flags() == []


async def test_no_messages_fires_after_a_silent_hour_whatever_others_say(audit):
    await audit.move("start", "in_progress")
    await audit.after(minutes=40)
    await audit.say("be-dev-2", "I am done.")
    await audit.after(minutes=21)
    assert await audit.subjects("no_messages") == ["TASK-1"]

    await audit.say("be-dev-1", "Still at it.")
    assert await audit.resolved("no_messages") == ["TASK-1"]


async def test_no_messages_spares_an_author_who_posts_or_reports_progress(audit):
    await audit.move("start", "in_progress")
    await audit.after(minutes=50)
    await audit.say("be-dev-1", "Half done.")
    await audit.after(minutes=50)
    await audit.update("progress")
    await audit.after(minutes=50)
    assert await audit.flags("no_messages", with_closed=True) == []


async def test_an_authors_clock_stands_still_while_it_the_task_or_the_company_waits(audit):
    hold = Hold(kind=HOLD_KIND_PROVIDER_LIMIT)
    await audit.move("claim", "claimed")
    await audit.after(minutes=20)
    await audit.emit(WaitStarted(agent="be-dev-1"))
    await audit.after(hours=1)
    await audit.emit(HoldPlaced(hold=hold))
    await audit.emit(WaitEnded(agent="be-dev-1"))
    await audit.after(hours=1)
    await audit.move("pause", "paused")
    await audit.emit(HoldLifted(hold=hold))
    await audit.after(hours=1)
    await audit.move("resume", "claimed")
    await audit.emit(WaitStarted(agent="be-dev-2"))
    await audit.after(minutes=7)
    assert await audit.flags() == []

    await audit.after(minutes=4)
    assert await audit.subjects("no_plan") == ["TASK-1"]


async def test_the_time_in_which_roboco_was_off_does_not_count(audit):
    await audit.move("claim", "claimed")
    await audit.after(minutes=20)
    await audit.company.stop()
    audit.company.clock.advance(timedelta(days=3))
    await audit.company.start()
    assert await audit.flags() == []

    await audit.after(minutes=11)
    assert await audit.subjects("no_plan") == ["TASK-1"]


@given(st.lists(st.tuples(st.integers(-10, 70), st.integers(0, 30)), max_size=6))
def test_time_outside_of_waits_is_that_of_the_minutes_which_no_wait_covers(spans):
    def at(minute):
        return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)

    free = [minute for minute in range(60) if not any(0 <= minute - start < length for start, length in spans)]
    waits = [(at(start), at(start + length)) for start, length in spans]
    assert outside(waits, at(0), at(60)) == timedelta(minutes=len(free))


async def test_blocked_too_long_fires_after_a_day_although_the_author_waits(audit):
    await audit.move("block", "blocked", blocker=BLOCKER)
    await audit.emit(WaitStarted(agent="be-dev-1"))
    await audit.after(hours=24, minutes=1)
    [flag] = await audit.flags("blocked_too_long")
    assert flag.description == "TASK-1 has been blocked for 24 hours: No schema."

    await audit.move("cancel", "cancelled")
    assert await audit.flags() == []


async def test_blocked_too_long_spares_a_task_that_was_unblocked_in_time(audit):
    for _ in range(2):
        await audit.move("block", "blocked", blocker=BLOCKER)
        await audit.after(hours=23)
        await audit.move("unblock", "pending", actor="be-pm")
    await audit.after(hours=23)
    assert await audit.flags("blocked_too_long", with_closed=True) == []


async def test_blocker_no_pm_response_fires_for_a_blocked_task_that_no_pm_has_touched(audit):
    for number in (1, 2, 3):
        await audit.move("block", "blocked", task_id=f"TASK-{number}", blocker=BLOCKER)
    await audit.move("block", "blocked", task_id="TASK-4", blocker=BLOCKER | {"blocking_task_id": "TASK-1"})
    await audit.update("escalate", actor="be-pm")
    await audit.say("be-pm", "I am on it.", task_id="TASK-2")
    await audit.after(minutes=61)
    assert await audit.subjects("blocker_no_pm_response") == ["TASK-3"]


async def test_multiple_qa_rejections_fires_at_the_third_and_not_for_other_rejections(audit):
    for action in ("qa_fail", "request_changes", "qa_fail", "bounce"):
        await audit.move(action, "needs_revision", actor="be-qa", note="It shouts.")
    await audit.move("qa_fail", "needs_revision", task_id="TASK-2")
    assert await audit.flags() == []

    await audit.move("qa_fail", "needs_revision", actor="be-qa", note="It still shouts.")
    [flag] = await audit.flags("multiple_qa_rejections")
    assert [line.partition(": ")[2] for line in flag.evidence] == ["It shouts.", "It shouts.", "It still shouts."]


async def test_skipped_qa_fires_for_a_leaf_that_is_completed_without_a_pass(audit):
    await audit.move("checks_pass", "awaiting_qa")
    await audit.move("land", "completed")
    [flag] = await audit.flags("skipped_qa")
    assert (flag.subject, flag.severity) == ("TASK-1", pb.SEVERITY_CRITICAL)


async def test_skipped_qa_spares_a_reviewed_task_and_a_parent(audit):
    await audit.move("qa_pass", "awaiting_documentation", actor="be-qa")
    await audit.move("land", "completed")
    await audit.move("land", "completed", task_id="TASK-2", is_parent=True)
    assert await audit.flags("skipped_qa") == []


async def test_reassign_without_reason_fires_for_a_silent_change_of_author(audit):
    await audit.move("assign", "pending", actor="be-pm", previous="be-dev-2")
    [flag] = await audit.flags("reassign_without_reason")
    assert (flag.subject, flag.agent) == ("TASK-1", "be-pm")


async def test_reassign_without_reason_spares_a_reason_a_first_author_and_giving_back(audit):
    await audit.move("assign", "pending", actor="be-pm")
    await audit.update("assign", actor="be-pm", previous="be-dev-2", note="It knows the parser.")
    await audit.move("unclaim", "pending", previous="be-dev-1", assigned_to="")
    assert await audit.flags() == []


async def test_a_systemic_failure_and_a_quarantine_are_flagged_until_the_task_is_released(audit):
    await audit.emit(AlertRaised(kind="task_systemic", subject="TASK-1", text="It failed three times."))
    await audit.emit(AlertRaised(kind="budget_warning", subject="TASK-1", text="It is dear."))
    await audit.move("quarantine", "quarantined", actor="system", blocker={"reason": "It failed again."})
    quarantined, systemic = await audit.flags()
    assert quarantined.description == "TASK-1 was quarantined: It failed again."
    assert (quarantined.severity, systemic.rule) == (pb.SEVERITY_CONCERN, "systemic_failure")

    await audit.move("release", "pending", actor="ceo")
    assert await audit.flags() == []
