"""The list of commands. A command's module is imported only when it runs, which keeps start-up quick."""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any
lazy from importlib.metadata import version

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command

from roboco_cli.text import plain
from roboco_common.errors import Refused, SetupError
lazy from roboco_cli.connection import run_connected

# "module:function", or the commands of a group. A group that has `list` runs that by default.
type Target = str | Mapping[str, str]

TASK = {
    "list": "tasks:list_tasks",
    "show": "tasks:show",
    "why": "tasks:why",
    "history": "tasks:history",
    "create": "filing:create",
    "import": "forges:import_issue",
    "edit": "filing:edit",
    "activate": "filing:activate",
    "assign": "decisions:assign",
    "approve": "decisions:approve",
    "reject": "decisions:reject",
    "unblock": "decisions:unblock",
    "release": "decisions:release",
    "cancel": "decisions:cancel",
    "diff": "evidence:diff",
    "receipt": "evidence:receipt",
    "verify": "evidence:verify",
    "revert": "evidence:revert",
    "saved": "evidence:saved",
    "recover": "evidence:recover",
}
PROJECT = {
    "list": "projects:list_projects",
    "add": "projects:add",
    "show": "projects:show",
    "edit": "projects:edit",
}
FORGE = {"list": "forges:list_forges", "connect": "forges:connect", "disconnect": "forges:disconnect"}
INBOX = {
    "list": "inbox:list_items",
    "show": "inbox:show",
    "ack": "inbox:acknowledge",
    "approve": "inbox:approve",
    "reject": "inbox:reject",
}
AGENT = {
    "list": "agents:list_agents",
    "logs": "agents:logs",
    "steer": "agents:steer",
    "told": "agents:told",
    "spawn": "agents:spawn",
    "stop": "agents:stop",
    "restart": "agents:restart",
}
CHANNEL = {"list": "channels:list_channels", "read": "channels:read", "search": "channels:search"}
JOURNAL = {"list": "journals:list_entries", "search": "journals:search"}
BUDGET = {"list": "costs:budgets", "raise": "costs:raise_budget"}
FLAGS = {
    "list": "flags:list_flags",
    "show": "flags:show",
    "ack": "flags:acknowledge",
    "dismiss": "flags:dismiss",
    "investigate": "flags:investigate",
}
AUDIT = {
    "list": "audits:list_audits",
    "show": "audits:show_audit",
    "request": "audits:request_audit",
    "spot-check": "audits:spot_check",
    "spot-checks": "audits:list_spot_checks",
}
TRAIL = {"list": "audits:trail", "watch": "audits:watch_trail", "verify": "audits:verify_trail"}
HEALTH = {
    "list": "health:list_services",
    "parked": "health:parked",
    "replay": "health:replay",
    "discard": "health:discard",
}
TOKENS = {"list": "tokens:list_tokens", "revoke": "tokens:revoke"}

SECTIONS: dict[str, dict[str, tuple[Target, str]]] = {
    "Start": {
        "demo": ("demo:demo", "Watch a sample task reach a merged commit, with a scripted model."),
        "up": ("stack:up", "Run the company, until Ctrl-C."),
        "status": ("status:status", "Say whether the company is ready, and where it listens."),
        "open": ("browser:open_dashboard", "Open the dashboard, logged in."),
    },
    "Work": {
        "inbox": (INBOX, "See and settle all that needs you."),
        "project": (PROJECT, "Add and edit the repositories that the company works on."),
        "forge": (FORGE, "Connect GitHub, Gitea, Forgejo or GitLab, for pull requests."),
        "task": (TASK, "File, follow, approve and verify tasks."),
        "initiative": ("filing:initiative", "Ask for something large, for the PMs to plan and split."),
    },
    "Agents": {
        "agent": (AGENT, "List, follow, steer, start and stop agents."),
        "pause": ("agents:pause", "Start no more runs, of one agent or of all."),
        "resume": ("agents:resume", "Let one agent or all go on."),
        "say": ("channels:say", "Post in a channel."),
        "notify": ("inbox:notify", "Send agents a formal notice."),
        "channel": (CHANNEL, "Read and search the channels."),
        "journal": (JOURNAL, "Read and search the journals."),
        "board": ({"meeting": "agents:meeting"}, "Call a meeting of the Board."),
    },
    "Money and audit": {
        "runs": ("costs:runs", "List runs, with the reason, outcome and cost of each."),
        "costs": ("costs:costs", "Show the spending by day, agent, team and task."),
        "budget": (BUDGET, "Show and raise the budgets."),
        "flags": (FLAGS, "Review what the audit has flagged."),
        "audit": (AUDIT, "Ask for audits, and read their reports."),
        "trail": (TRAIL, "Search, follow and verify all that happened."),
    },
    "Look after": {
        "health": (HEALTH, "Show each service's health, and its parked events."),
        "doctor": ("stack:doctor", "Try all that the company needs, and name each fix."),
        "backup": ("stack:backup", "Save the company to a file."),
        "restore": ("stack:restore", "Bring a company back from a backup."),
        "mcp": ("bridge:bridge", "Serve the company's MCP tools on stdio."),
        "blueprint": ("blueprint:blueprint", "Print the standing instructions that an agent gets."),
        "token": ("tokens:token", "Print a bearer token for MCP, gRPC and HTTP."),
        "tokens": (TOKENS, "List and revoke the tokens that people hold."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}
SETTINGS = {"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower, "max_content_width": 110}


def load(name: str, target: Target, summary: str = "") -> Any:
    if not isinstance(target, str):
        return Group(name, target, help=summary)
    module, function = target.split(":")
    command = getattr(import_module(f"roboco_cli.{module}"), function)
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, cls=Command)(blocking(command) if iscoroutinefunction(command) else command)
    return get_command(app)


def blocking(command: Callable[..., Any]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        run_connected(command(**options))

    return run


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """No option's name has a space, so "--force is broken" is text. The services trim the space put before it."""
        is_text = (arg.startswith("-") and " " in arg.partition("=")[0] for arg in args)
        return super().parse_args(ctx, [" " * text + arg for arg, text in zip(args, is_text, strict=True)])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """`TITLE`, where Typer would write `{TITLE}`, and no hidden argument."""
        shown = [param for param in self.params if not getattr(param, "hidden", False)]
        return ["[OPTIONS]", *(piece.strip("{}") for param in shown for piece in param.get_usage_pieces(ctx))]


class Group(TyperGroup):
    def __init__(self, name: str, targets: Mapping[str, str], **options: Any) -> None:
        names = [TyperCommand(command) for command in targets]
        super().__init__(name=name, commands=names, rich_markup_mode=None, no_args_is_help=True, **options)
        self._targets = targets

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return load(cmd_name, self._targets[cmd_name]) if cmd_name in self._targets else None

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        names_no_command = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        if names_no_command and "list" in self._targets and not ctx.resilient_parsing:
            args = ["list", *args]
        return super().parse_args(ctx, args)


class Root(TyperGroup):
    """Help and completion see only each command's name and summary."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load(name, *COMMANDS[name]) if name else None, rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in section.items()])


def print_version(wanted: bool) -> None:
    if wanted:
        print(f"roboco {version('roboco')}")
        raise typer.Exit


def company(
    version: bool = typer.Option(False, "--version", callback=print_version, help="Show the version."),
) -> None:
    """Run a software company of Claude Code agents on your own repositories."""


def root() -> Any:
    app = typer.Typer(
        cls=Root, callback=company, no_args_is_help=True, rich_markup_mode=None, context_settings=SETTINGS
    )
    group: Any = get_command(app)
    for name, (_, summary) in COMMANDS.items():
        group.add_command(TyperCommand(name, help=summary))
    return group


def main() -> None:
    try:
        root().main(prog_name="roboco")
    except (Refused, SetupError, OSError) as error:
        sys.exit(f"Error: {plain(str(error))}")
    except UnicodeEncodeError as error:
        sys.exit(
            f"Error: {error.object[:60]!a} cannot be written as {error.encoding.upper()}. Use UTF-8 text and a UTF-8 locale."
        )
