"""Every tool, in the order in which they are listed."""

from roboco_common.company import Role
from roboco_mcp.tool import Tool
from roboco_mcp.tools import agents, building, finding, managing, projects, reviewing

GROUPS = {
    "Finding work": finding.TOOLS,
    "Building": building.TOOLS,
    "Reviewing": reviewing.TOOLS,
    "Managing": managing.TOOLS,
    "Projects": projects.TOOLS,
    "Waiting": agents.TOOLS,
}
TOOLS = {tool.name: tool for group in GROUPS.values() for tool in group}


def tools_of(role: Role) -> list[Tool]:
    return [tool for tool in TOOLS.values() if role in tool.roles]
