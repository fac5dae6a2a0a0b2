"""Every tool, in the order in which they are listed."""

from roboco_common.company import Role
from roboco_mcp.tool import Tool
from roboco_mcp.tools import (
    agents,
    audits,
    building,
    finding,
    journals,
    managing,
    messages,
    notifications,
    projects,
    reviewing,
)

GROUPS = {
    "Finding work": finding.TOOLS,
    "Building": building.TOOLS,
    "Reviewing": reviewing.TOOLS,
    "Managing": managing.TOOLS,
    "Projects": projects.TOOLS,
    "Messages": messages.TOOLS,
    "Notifications": notifications.TOOLS,
    "Journals": journals.TOOLS,
    "Agents and money": agents.TOOLS,
    "Audit": audits.TOOLS,
}
TOOLS = {tool.name: tool for group in GROUPS.values() for tool in group}


def tools_of(role: Role) -> list[Tool]:
    return [tool for tool in TOOLS.values() if role in tool.roles]
