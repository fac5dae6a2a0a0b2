"""Claude Code's binary, arguments and environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from shutil import copyfile, which
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from roboco_common.errors import SetupError
from roboco_common.home import cache_folder
from roboco_common.sandbox import no_proxy
from roboco_common.settings.runtime import RuntimeSettings
from roboco_orchestrator.runner import Launch

SERVER = "roboco"
# Naming the tools also keeps RoboCo's own from being deferred behind a tool search.
TOOLS = "Bash,Read,Edit,Write,TodoWrite,WebFetch,WebSearch"
CREDENTIALS = {
    "ANTHROPIC_API_KEY": "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
    "CLAUDE_CODE_OAUTH_TOKEN": "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
}
EXTRA_CERTIFICATES = "NODE_EXTRA_CA_CERTS"
PASSED_ON = (
    "ANTHROPIC_BASE_URL",
    EXTRA_CERTIFICATES,
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
)
SWITCHES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # With --add-dir, this loads the repository's CLAUDE.md without its hooks, settings or MCP servers.
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    # Otherwise a killed run's last calls are missing from the conversation that resumes it.
    "CLAUDE_CODE_EAGER_FLUSH": "1",
    # A background task would start a turn, and so a model call, that nobody allowed.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    # TodoWrite in place of the four task tools, whose "tasks" a model would take for RoboCo's.
    "CLAUDE_CODE_ENABLE_TASKS": "0",
}


@dataclass(frozen=True)
class Credential:
    """A model credential, and the variable that tells Claude Code which pipe carries it."""

    pipe_variable: str
    secret: str = field(repr=False)

    @classmethod
    def find(cls, environ: Mapping[str, str]) -> Credential | None:
        for name, pipe_variable in CREDENTIALS.items():
            if secret := environ.get(name, "").strip():
                return cls(pipe_variable, secret)
        return None

    def pipe(self) -> int:
        """A descriptor that yields the secret once. In the environment, the agent's shell would have it too."""
        read, write = os.pipe()
        with os.fdopen(write, "w") as file:
            file.write(self.secret)
        return read


def find_binary(chosen: str | None) -> Path:
    if chosen:
        found = which(Path(chosen).expanduser())
        if found is None:
            raise SetupError(f"The setting claude_binary names {chosen}, which is no program. Fix or unset it.")
        return Path(found).resolve()
    # Importing the SDK would cost a second and tens of megabytes, and only its binary is used.
    package = find_spec("claude_agent_sdk")
    if package and package.origin and (bundled := Path(package.origin).with_name("_bundled") / "claude").exists():
        return bundled.resolve()
    raise SetupError("claude-agent-sdk has no Claude Code for this platform. Install it and set claude_binary.")


def sealed(binary: Path) -> Path:
    """A cached copy that can be run and not read.

    Linux lets no other process into the memory of such a program. The credential is in Claude Code's memory,
    and the agent's shell runs as the same user.
    """
    with binary.open("rb") as file:
        start = file.read(1 << 20)
    # A script cannot be run without reading it.
    if not start.startswith(b"\x7fELF"):
        return binary
    copy = cache_folder().resolve() / f"claude-{binary.stat().st_size}-{sha256(start).hexdigest()[:12]}" / "claude"
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=copy.parent) as drafts:
            draft = copyfile(binary, Path(drafts, "claude"))
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.chmod(0o100)
            draft.replace(copy)
    return copy


def arguments(launch: Launch) -> list[str]:
    return [
        *("-p", "--input-format", "stream-json", "--output-format", "stream-json"),
        *("--verbose", "--include-partial-messages"),
        *("--resume" if launch.resume else "--session-id", launch.conversation),
        f"--model={launch.model}",
        *("--tools", TOOLS, "--allowedTools", f"{TOOLS},mcp__{SERVER}", "--permission-mode", "dontAsk"),
        *("--setting-sources", "", "--strict-mcp-config", "--add-dir", str(launch.cwd)),
    ]


def environment(launch: Launch, settings: RuntimeSettings, environ: Mapping[str, str]) -> dict[str, str]:
    return {
        **launch.environment,
        # Otherwise the run's token would go to a proxy.
        **no_proxy(environ, urlsplit(launch.mcp_url).hostname),
        **{name: value for name in PASSED_ON if (value := environ.get(name, "").strip())},
        **SWITCHES,
        "CLAUDE_CONFIG_DIR": str(launch.home / ".claude"),
        "CLAUDE_CODE_MAX_RETRIES": str(settings.model_retries),
        "BASH_DEFAULT_TIMEOUT_MS": str(min(600, settings.tool_timeout_seconds) * 1000),
        "BASH_MAX_TIMEOUT_MS": str(settings.tool_timeout_seconds * 1000),
    }
