import json

from roboco_bootstrap.children import reserved_port
from tests.support.running import Roboco


async def findings_of(roboco):
    result = await roboco.attempt("doctor", "--json")
    assert "Traceback" not in result.err, result.err
    findings = json.loads(result.out)
    assert (result.code == 0) == all(finding["ok"] for finding in findings)
    return {f["check"]: f["detail"] for f in findings}, [f["check"] for f in findings if not f["ok"]]


async def test_a_sound_machine_passes_before_the_first_run_and_no_company_is_made(tmp_path, kafka):
    roboco = Roboco(tmp_path, {"ANTHROPIC_API_KEY": "made-up-model-key"}, kafka=kafka, min_free_disk_mb=1)

    details, failed = await findings_of(roboco)

    assert failed == []
    assert "Claude Code" in details["claude_code"]
    assert "PostgreSQL 18" in details["postgres"]
    assert kafka in details["kafka"]
    assert "made-up-model-key" not in str(details)
    assert not roboco.home.path.exists()


async def test_every_problem_is_named_at_once_with_its_fix(tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name, script in {"git": "echo git version 2.20.1", "bwrap": "echo No permissions >&2; exit 1"}.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    with reserved_port() as silent:
        roboco = Roboco(
            tmp_path,
            {"PATH": str(programs)},
            database_url=f"postgresql://me:secret-word@127.0.0.1:{silent}/roboco",
            kafka=f"127.0.0.1:{silent}",
            claude_binary="no-such-claude",
            min_free_disk_mb=10**12,
        )
        details, failed = await findings_of(roboco)

    fixes = {
        "git": "2.38",
        "sandbox": "bubblewrap",
        "claude_code": "claude_binary",
        "credential": "ANTHROPIC_API_KEY",
        "postgres": "database_url",
        "kafka": "kafka_password",
        "disk": "Make room",
    }
    assert failed == list(fixes)
    assert [check for check, fix in fixes.items() if fix not in details[check]] == []
    assert "secret-word" not in str(details)
