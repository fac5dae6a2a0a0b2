"""The MCP gateway: each role's tools, translated to gRPC."""

import sys
from importlib import import_module

# The SDK's two packages import all that they offer. Its client and its high-level server would take 7 MiB, unused.
sys.set_lazy_imports_filter(lambda importer, *_: importer in ("mcp", "mcp.server"))
sys.set_lazy_imports("all")
import_module("mcp.server")
sys.set_lazy_imports("normal")
sys.set_lazy_imports_filter(None)
