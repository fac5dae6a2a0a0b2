import asyncio
import os
import signal
from pathlib import Path

import psutil
import pytest

from roboco_bootstrap.programs import program
from roboco_common.errors import SetupError
from roboco_common.home import Home
from roboco_common.sandbox import Sandbox
from tests.support.company import eventually

PROGRAM = "#!/bin/sh\necho works\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


async def confined(sandbox, work, script, readable=()):
    work.mkdir(parents=True, exist_ok=True)
    argv = sandbox.wrap(["sh", "-c", script], cwd=work, writable=[work], readable=readable)
    child = await asyncio.create_subprocess_exec(*argv, env=sandbox.environment(work), stdout=-1, stderr=-1)
    return (await child.communicate())[0].decode()


async def test_a_confined_program_gets_the_users_toolchains_and_none_of_their_secrets(tmp_path):
    user = tmp_path / "user"
    home = Home(user / ".nvm/roboco")
    secrets = [
        ".ssh/id_ed25519",
        ".cargo/credentials.toml",
        ".local/share/keyrings/login",
        "venv/pip.conf",
        "notes",
    ]
    for name in (*secrets, ".nvm/roboco/secrets/signing.key"):
        write(user / name, "SECRET")
    for name in (
        ".cargo/bin/cargo",
        ".nvm/versions/node/v22/bin/node",
        ".pyenv/versions/3/bin/python",
        "venv/data",
    ):
        write(user / name, PROGRAM)
    write(user / ".pyenv/shims/python", '#!/bin/sh\nexec "$PYENV_ROOT/versions/3/bin/python"\n')
    write(user / "venv/pyvenv.cfg", "")
    write(user / "venv/bin/pytest", f"#!/bin/sh\nexec {user}/venv/data\n")
    write(user / ".local/share/uv/tools/ruff/bin/ruff", PROGRAM)
    (user / ".local/bin").mkdir()
    (user / ".local/bin/ruff").symlink_to("../share/uv/tools/ruff/bin/ruff")
    folders = (".cargo/bin", ".nvm/versions/node/v22/bin", ".pyenv/shims", "venv/bin", ".local/bin", "")
    environ = {
        "HOME": str(user),
        "PATH": ":".join([*(str(user / folder) for folder in folders), ".", os.defpath]),
        "GITHUB_TOKEN": "SECRET",
        "PIP_INDEX_URL": "https://me:SECRET@example.com/simple",
    }
    sandbox = Sandbox(await program("bwrap"), home, environ)

    ran = await confined(sandbox, home.path / "work", "cargo; node; python; pytest; ruff")
    found = await confined(sandbox, home.path / "work", f"grep -rs SECRET {user}; env | grep SECRET")

    assert (ran, found) == ("works\n" * 5, "")


async def test_a_confined_program_writes_only_what_is_named_and_sees_no_other_process(tmp_path):
    sandbox = Sandbox(await program("bwrap"), Home(tmp_path / "home"))
    write(tmp_path / "shown/file", "kept")
    script = "touch mine ../beside ../shown/new; rm ../shown/file; ls -d /proc/[0-9]* | wc -l"

    seen = await confined(sandbox, tmp_path / "work", script, readable=[tmp_path / "shown"])

    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "mine", "shown", "work"]
    assert int(seen) <= 4


async def test_a_confined_program_and_its_children_die_with_whoever_started_it(tmp_path):
    sandbox = Sandbox(await program("bwrap"), Home(tmp_path / "home"))
    argv = sandbox.wrap(["sh", "-c", "setsid sleep 600 & echo up; sleep 600"], cwd=Path("/"))
    parent = await asyncio.create_subprocess_exec("sh", "-c", '"$@" & wait', "sh", *argv, stdout=-1)
    await parent.stdout.readline()
    family = psutil.Process(parent.pid).children(recursive=True)

    parent.send_signal(signal.SIGKILL)
    await parent.communicate()

    await eventually(lambda: not any(it.is_running() and it.status() != psutil.STATUS_ZOMBIE for it in family))


async def test_where_no_sandbox_works_the_message_names_the_cause_and_the_fix(tmp_path):
    write(tmp_path / "bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")

    with pytest.raises(SetupError, match=r'(?s)uid map: Permission denied.*user namespaces.*sandbox = "none"'):
        await Sandbox(tmp_path / "bwrap", Home(tmp_path)).check()
