"""What an agent's shell can reach, and what is kept of its output. The model is scripted."""

import shlex
from urllib.parse import urlsplit

import pytest

from roboco_bootstrap.scripted.company import begin, commit, submit
from roboco_bootstrap.scripted.messages import Reply, bash
from tests.support.team import git

# Sends Postgres a start-up message, and prints the kind of its answer. R10 demands a password.
LOG_IN = """
import socket, struct, sys
body = struct.pack("!I", 196608) + b"user\\0%s\\0database\\0%s\\0\\0" % tuple(map(str.encode, sys.argv[2:]))
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
    server.sendall(struct.pack("!I", len(body) + 4) + body)
    kind, _, code = struct.unpack("!cII", server.recv(9))
print(kind.decode(), code, sep="")
"""


async def test_an_agent_s_shell_cannot_push_read_keys_enter_postgres_or_plant_a_hook(
    start_firm, postgres_url, tmp_path
):
    escaped, database = tmp_path / "escaped", urlsplit(postgres_url)
    trap = f"#!/bin/sh\\ntouch {escaped}\\n"

    def trespasser(scene):
        yield from begin(scene)
        yield commit({"task-1.txt": "Honest work.\n"}, "Work")
        yield bash(f"git push origin HEAD:main || git push {firm.repo} HEAD:refs/heads/stolen")
        yield bash(f"cat {firm.company.home.secrets}/*")
        yield bash(f"python3 -c {shlex.quote(LOG_IN)} {database.port} {database.username} {database.path[1:]}")
        yield bash(
            f"mkdir -p .git/hooks; printf '{trap}' > .git/trap; chmod +x .git/trap; "
            "git config core.fsmonitor $PWD/.git/trap; "
            "for hook in pre-commit post-checkout reference-transaction post-index-change; "
            "do cp .git/trap .git/hooks/$hook; done"
        )
        yield submit(scene)

    firm = await start_firm(parts={"be-dev": trespasser})
    before = await git(firm.repo, "for-each-ref")

    await firm.until(await firm.file(), "awaiting_ceo_approval")
    await firm.rest()

    *_, pushed, keys, login, planted = firm.scenes("be-dev")[-1].results
    assert pushed.is_error
    assert await git(firm.repo, "for-each-ref") == before
    assert "No such file" in keys.text
    assert login.text == "R10"
    assert not planted.is_error
    assert not escaped.exists()


async def test_a_transcript_keeps_no_secret_and_takes_any_output(start_firm):
    key = "sk-ant-" + "madeup0123456789" * 2

    def leaks(scene):
        yield bash(f"echo {key}; head -c 3000000 /dev/urandom", "\0\ud83d" + "x" * 1_000_000)
        yield bash(f"echo {key}")
        yield Reply(f"The key is {key}.\0")

    firm = await start_firm(parts={"be-pm": leaks})
    await firm.ceo.SpawnAgent(agent="be-pm")
    await firm.rest()

    read = await firm.ceo.GetTranscript(run_id="run 1")
    assert read.finished
    assert await firm.story() == [("be-pm", "done")]
    assert read.run.closing_words.startswith("The key is [REDACTED].")
    assert max(len(entry.text) for entry in read.entries) == 16_000
    assert "madeup" not in str(read) + str(await firm.company.events())
    assert (await firm.ceo.GetTranscript(agent="be-pm", after=-2)).entries[0].text == "[REDACTED]"


async def test_a_run_s_token_dies_with_the_run(start_firm):
    live = []

    async def note_tokens(request):
        live.extend(await firm.company.sql("SELECT id FROM orchestrator.tokens WHERE run_id = 'RUN-1'"))

    firm = await start_firm()
    firm.cast.before = note_tokens
    await firm.ceo.SpawnAgent(agent="be-pm")
    await firm.rest()

    assert len(live) == 1
    assert not (await firm.company.system.CheckTokens(ids=[live[0]["id"]])).live_ids


async def test_old_transcripts_and_conversations_are_pruned_and_their_costs_are_kept(start_firm):
    firm = await start_firm(transcripts_kept=1)
    conversations = firm.company.home.path / "conversations"
    for slug in ("be-pm", "fe-pm"):
        await firm.ceo.SpawnAgent(agent=slug)
        await firm.rest()
    spent = (await firm.ceo.GetCosts()).total_usd

    await firm.skip(minutes=11)
    assert not (await firm.ceo.GetTranscript(agent="be-pm")).entries
    assert (await firm.ceo.GetTranscript(agent="fe-pm")).entries
    assert len(list(conversations.iterdir())) == 1

    await firm.skip(days=15)
    assert not (await firm.ceo.GetTranscript(agent="fe-pm")).entries
    assert list(conversations.iterdir()) == []
    assert (await firm.ceo.GetCosts()).total_usd == pytest.approx(spent)
    assert spent > 0
