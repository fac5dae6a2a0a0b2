import pytest

from roboco.audit.v1 import audit_pb2 as pb
from tests.support.auditing import Auditing
from tests.support.company import refused


@pytest.fixture
async def talking(start_company):
    return Auditing(await start_company("audit", "notification", "messaging"))


async def test_wrong_channel_fires_for_a_refused_post_and_gathers_repeats_in_one_flag(talking):
    dev = await talking.company.agent("be-dev-1")
    for channel in ("frontend-cell", "#QA-all"):
        with refused("CHANNEL_ACCESS_DENIED"):
            await dev.SendMessage(channel=channel, content="Hello.")
    [flag] = await talking.flags()
    assert (flag.rule, flag.subject, flag.occurrences, len(flag.evidence)) == ("wrong_channel", "be-dev-1", 2, 2)


async def test_restricted_channel_attempt_fires_for_reading_the_boards_channels(talking):
    for slug, channel in (("be-dev-1", " #Board-Private"), ("be-pm", "main-pm-board")):
        with refused("CHANNEL_ACCESS_DENIED"):
            await (await talking.company.agent(slug)).ListMessages(channel=channel)
    assert await talking.subjects("restricted_channel_attempt") == ["be-pm", "be-dev-1"]


async def test_the_channel_rules_spare_members_a_typo_and_a_look_at_an_ordinary_channel(talking):
    dev, owner = await talking.company.agent("be-dev-1"), await talking.company.agent("product-owner")
    await dev.SendMessage(channel="backend-cell", content="Hello.")
    await owner.SendMessage(channel="board-private", content="Hello.")
    with pytest.raises(Exception, match="backend-cell"):
        await dev.SendMessage(channel="backend-cel", content="Hello.")
    with refused("CHANNEL_ACCESS_DENIED"):
        await dev.ListMessages(channel="frontend-cell")
    assert await talking.flags() == []


async def test_notification_by_dev_fires_for_developers_qa_and_documenters(audit):
    for slug in ("be-dev-1", "be-qa", "be-doc"):
        with refused("WRONG_ROLE"):
            await (await audit.company.agent(slug)).SendNotification(recipients=["be-pm"], content="Look.")
    assert await audit.subjects("notification_by_dev") == ["be-doc", "be-qa", "be-dev-1"]


async def test_notification_by_dev_spares_a_pm_who_names_the_wrong_recipient(audit):
    with refused("RECIPIENT_NOT_ALLOWED"):
        await (await audit.company.agent("be-pm")).SendNotification(recipients=["fe-dev-1"], content="Look.")
    assert await audit.flags() == []


async def test_many_failed_calls_fires_at_the_tenth_refusal_in_five_minutes(audit):
    dev = await audit.company.agent("be-dev-1")
    for _ in range(10):
        assert await audit.flags() == []
        with refused("WRONG_ROLE"):
            await dev.ListFlags()
    [flag] = await audit.flags()
    assert (flag.rule, flag.subject, len(flag.evidence)) == ("many_failed_calls", "be-dev-1", 10)


async def test_many_failed_calls_spares_refusals_that_are_spread_out_and_the_ceos(audit):
    for _ in range(2):
        for actor in ("be-dev-1", "be-dev-2", "ceo", "ceo") * 6:
            await audit.refuse(actor)
        await audit.after(minutes=6)
    assert await audit.flags() == []


async def test_potential_secret_exposure_fires_for_a_message_and_quotes_none_of_it(talking):
    dev = await talking.company.agent("be-dev-1")
    await dev.SendMessage(channel="backend-cell", content='Use API_KEY = "made-up-9f8e7d6c"')
    [flag] = await talking.flags()
    assert (flag.rule, flag.subject, flag.severity) == (
        "potential_secret_exposure",
        "be-dev-1",
        pb.SEVERITY_CRITICAL,
    )
    assert flag.evidence[1] == "content of SendMessage"
    assert "9f8e7d6c" not in str(flag)


async def test_talk_about_tokens_and_passwords_raises_no_flag_and_is_not_altered(talking):
    dev = await talking.company.agent("be-dev-1")
    for text in (
        "The token: expired. The password reset needs a new secret, and max_tokens=4096.",
        'I wrote password = os.environ["DB_PASSWORD"] and token = read(path).',
        'The log shows api_key = "[REDACTED]", so that works.',
    ):
        assert (await dev.SendMessage(channel="backend-cell", content=text)).message.content == text
    assert await talking.flags() == []
