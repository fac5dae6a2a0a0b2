"""The MCP gateway: each role's tools, translated to gRPC."""
