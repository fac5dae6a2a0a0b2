"""The tool reference of the docs, from the tools themselves."""

from collections.abc import Collection

from roboco_common.company import Role
from roboco_common.rpc.contract import rule_of
from roboco_mcp.tool import Tool
from roboco_mcp.tools import GROUPS

EVERYONE = [role for role in Role if role != Role.SYSTEM]


def tool_reference() -> list[str]:
    lines = []
    for title, tools in GROUPS.items():
        lines += ["", f"## {title}"]
        for tool in tools:
            lines += ["", f"### {tool.name}", "", tool.description, ""]
            lines += [f"For {_roles(tool.roles)}. RPC: `{tool.method.name}`."]
            if tool.arguments:
                lines += ["", "| Argument | Value | Notes |", "|---|---|---|"]
                lines += [_row(tool, name) for name in tool.arguments]
    return [*lines, ""]


def _roles(roles: Collection[Role]) -> str:
    if len(others := [role for role in EVERYONE if role not in roles]) <= 1:
        return f"everyone but the {others[0]}" if others else "everyone"
    return ", ".join(role for role in EVERYONE if role in roles)


def _row(tool: Tool, name: str) -> str:
    argument = tool.arguments[name]
    item = argument.schema.get("items", argument.schema)
    value = ", ".join(item.get("enum", ())) or item.get("format") or item["type"]
    if fields := item.get("properties"):
        value = f"{{{', '.join(fields)}}}"
    if name in tool.paths:
        field = tool.field_of(name)
        rule = rule_of(field)
        if field.type == field.TYPE_STRING:
            value = "task" if rule.task else "agent" if rule.agent else f"text, up to {rule.max_length:,}"
        if field.is_repeated:
            value = f"up to {rule.max_items} of: {value}"
    label = f"`{name}`" + " (required)" * argument.required
    return f"| {label} | {'token' if name == 'page_token' else value} | {argument.schema.get('description', '')} |"
