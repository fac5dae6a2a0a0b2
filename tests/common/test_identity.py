from datetime import timedelta

import jwt

from roboco.events.v1.event_pb2 import CallRefused
from roboco_common.errors import Unauthenticated
from tests.support.company import eventually, refused


async def is_refused(person):
    try:
        await person.ListTokens()
    except Unauthenticated as refusal:
        return refusal.reason
    return None


async def test_a_missing_or_forged_token_is_refused_with_the_fix(start_company):
    company = await start_company("orchestrator")
    claims = jwt.decode(company.ceo.token, options={"verify_signature": False})
    forgeries = [
        "nonsense",
        jwt.encode(claims, jwt.Key.from_secret("another key" * 4)),
        jwt.encode(claims, None, "none"),
    ]

    with refused("MISSING_TOKEN") as refusal:
        await company.holder_of("").ListTokens()

    assert "roboco token" in refusal.value.guidance
    assert [await is_refused(company.holder_of(token)) for token in forgeries] == ["INVALID_TOKEN"] * 3


async def test_a_revoked_token_dies(start_company):
    company = await start_company("orchestrator")
    issued = await company.ceo.IssueToken(agent=" @CEO ")
    holder = company.holder_of(issued.secret)
    assert issued.token.id in [token.id for token in (await holder.ListTokens()).tokens]

    await company.ceo.RevokeToken(id=issued.token.id)

    assert await eventually(lambda: is_refused(holder)) == "EXPIRED_TOKEN"


async def test_a_token_expires_and_the_commands_own_is_renewed(start_company):
    company = await start_company("orchestrator")
    first = company.ceo

    company.clock.advance(timedelta(days=31))

    assert await eventually(lambda: is_refused(first)) == "EXPIRED_TOKEN"
    await eventually(lambda: company.ceo is not first)
    assert len((await company.ceo.ListTokens()).tokens) == 1


async def test_an_agent_cannot_issue_itself_a_token_and_the_attempt_is_recorded(start_company):
    company = await start_company("orchestrator")
    developer = await company.agent("be-dev-1")

    with refused("WRONG_ROLE"):
        await developer.IssueToken(agent="ceo")

    [(event, refusal)] = await company.events(CallRefused)
    assert (event.actor, refusal.method) == ("be-dev-1", "roboco.orchestrator.v1.IdentityService/IssueToken")


async def test_a_retried_write_gets_its_first_answer(start_company):
    company = await start_company("orchestrator")
    token = (await company.ceo.IssueToken(agent="be-qa")).token

    await company.ceo.RevokeToken(id=token.id, request_id="first-try")
    await company.ceo.RevokeToken(id=token.id, request_id="first-try")

    with refused("UNKNOWN_TOKEN"):
        await company.ceo.RevokeToken(id=token.id, request_id="another")


async def test_an_unknown_agent_is_refused_with_the_nearest_name(start_company):
    company = await start_company("orchestrator")

    with refused("INVALID_ARGUMENT") as refusal:
        await company.ceo.IssueToken(agent="be-dev1")

    assert refusal.value.missing == ["agent: Nobody is called 'be-dev1'. Did you mean be-dev-1?"]
