"""An MCP server on the same SDK and web server whose one tool does nothing: the limit for any gateway."""

import sys

import uvicorn
from mcp.server.lowlevel import Server
from mcp.types import CallToolResult, TextContent


async def call_tool(context, params):
    return CallToolResult(content=[TextContent(text="{}")])


if __name__ == "__main__":
    server = Server("bare", on_call_tool=call_tool)
    server.middleware.clear()
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    uvicorn.run(app, port=int(sys.argv[1]), log_level="info", access_log=False)
