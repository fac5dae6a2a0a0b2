import asyncio
import os
import re
from pathlib import Path

import pytest
from google.protobuf.message_factory import GetMessageClass

from roboco_bootstrap.programs import program
from roboco_common.errors import Unauthenticated
from roboco_common.health import health_of
from roboco_common.home import SERVICES, cache_folder
from roboco_common.identity import SYSTEM_CALLER, Signer
from roboco_common.rpc.catalog import ALL_METHODS, call_of
from tests.support.auditing import Auditing
from tests.support.company import eventually, refused
from tests.support.parking import park_two
from tests.support.replay import caught_up, effects
from tests.support.running import SCRIPTS
from tests.support.team import repository

PAGE = Path(__file__).parents[2] / "docs" / "admin.md"


async def test_a_parked_event_is_shown_blocks_nothing_and_is_replayed_once(audit):
    company, ceo = audit.company, audit.company.ceo
    first, second = await park_two(company)
    assert (first.kind, second.kind) == ("CallRefused", "")
    assert "fault" in first.error
    await audit.refuse("be-doc")
    await eventually(lambda: company.sql("SELECT FROM audit.trail WHERE actor = 'be-doc'"))
    assert (await ceo.GetServiceHealth(service="audit")).services[0].parked_events == 2

    for _ in range(2):
        await ceo.ReplayParkedEvent(service="audit", id=first.id, request_id="once")
    assert [entry.event_id for entry in (await ceo.SearchTrail(agent="be-qa")).entries] == [first.event_id]
    with refused("NOT_PARKED"):
        await ceo.ReplayParkedEvent(service="audit", id=first.id)
    with refused("UNKNOWN_SERVICE"):
        await ceo.ListParkedEvents(service="audti")


async def test_a_discarded_record_does_not_come_back_with_another_delivery(audit):
    consumer, ceo = audit.company.service("audit").consumer, audit.company.ceo
    await consumer.handle([b"\xff"])
    await ceo.DiscardParkedEvent(service="audit", id=1)
    await consumer.handle([b"\xff"])
    assert list((await ceo.ListParkedEvents(service="audit")).parked_events) == []


async def test_health_shows_a_failing_loop_and_a_consumer_that_falls_behind(audit):
    company, faults = audit.company, ["The disk is on fire."]

    async def step():
        if faults:
            raise OSError(faults[0])

    async def health(condition):
        [health] = await health_of(company.ceo.clients, ["audit"])
        return condition(health) and health

    company.service("audit").every("sample", 60, step)
    failing = await eventually(lambda: health(lambda health: not health.healthy))
    assert failing.problem == "audit.sample fails: The disk is on fire."
    faults.clear()
    await eventually(lambda: health(lambda health: health.healthy and not health.consumer_lag))

    blocker = await company.service("audit").db.connections.dedicated()
    async with blocker.transaction():
        await blocker.execute("LOCK trail_head")
        await audit.refuse("be-qa")
        await eventually(lambda: health(lambda health: health.consumer_lag == 1))
    await blocker.close()


async def test_every_rpc_refuses_a_call_without_a_valid_token(company):
    issued = await company.ceo.IssueToken(agent="ceo")
    await company.ceo.RevokeToken(id=issued.token.id)
    forged = Signer(os.urandom(32), company.process.company).sign(SYSTEM_CALLER)
    reasons = {
        "": "MISSING_TOKEN",
        "nonsense": "INVALID_TOKEN",
        forged: "INVALID_TOKEN",
        issued.secret: "EXPIRED_TOKEN",
    }
    assert len(ALL_METHODS) > 100

    for token, reason in reasons.items():
        for method in ALL_METHODS:
            admin = "service" in method.input_type.fields_by_name
            request = GetMessageClass(method.input_type)(**{"service": "task"} if admin else {})
            call = call_of(company.holder_of(token).clients, method)(request)
            with pytest.raises(Unauthenticated) as refusal:
                await (anext(call) if method.server_streaming else call)
            assert refusal.value.reason == reason, method.full_name


async def test_replaying_every_topic_of_the_embedded_bus_makes_no_new_wake_notice_flag_or_merge(team):
    company = team.company
    await team.walk(await team.task_in("needs_revision"), "completed")
    await team.dev.SendMessage(channel="backend-cell", content='@be-pm is password = "made-up-1" right?')
    await team.pm.SendNotification(recipients=["be-dev-1"], content="Replace it.")
    await Auditing(company).flags()
    await eventually(lambda: company.sql("SELECT FROM audit.audits WHERE status = delivered_status"))
    await caught_up(team.ceo)
    before = await effects(team.ceo)
    assert all(before[kind] for kind in ("wakes", "notices", "flags", "audits", "moves"))

    await company.stop()
    assert await company.sql("UPDATE bus.offsets SET position = 0 RETURNING 1")
    await company.start()
    await caught_up(company.ceo)
    await Auditing(company).swept()
    assert await effects(company.ceo) == before


async def test_each_recipe_of_the_admin_page_works_with_grpcurl(start_company, tmp_path):
    company = await start_company(*SERVICES, "mcp", "gateway")
    with refused("CHANNEL_ACCESS_DENIED"):
        await (await company.agent("fe-dev-1")).SendMessage(channel="backend-cell", content="Hello.")
    await Auditing(company).flags()
    await park_two(company)
    environment = {
        "PATH": f"{(await program('grpcurl')).parent}:{SCRIPTS}:{os.defpath}",
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(cache_folder().parent),
        "ROBOCO_HOME": str(company.home.path),
        "REPO": str(await repository(tmp_path / "shop")),
    }
    recipes = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(), re.M | re.S))

    shell = await asyncio.create_subprocess_exec("sh", "-ec", recipes, env=environment, stdout=-1, stderr=-1)
    output, errors = (text.decode() for text in await shell.communicate())

    assert shell.returncode == 0, errors
    shown = (
        "roboco.task.v1.TaskService\n",
        "git diff --check",
        '"assigned_to": "be-dev-2"',
        '"paused": true',
        '"limit_usd": 150',
    )
    shown += (
        "FLAG_STATUS_ACKNOWLEDGED",
        '"channel": "backend-cell"',
        '"intact": true',
        '"SERVING"',
        "task.outbox",
    )
    assert [text for text in shown if text not in output] == []
    assert list((await company.ceo.ListParkedEvents(service="audit")).parked_events) == []
