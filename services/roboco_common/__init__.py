"""What every RoboCo process shares."""

import os

# gRPC reads these once, on import. Its fork handlers can hang a process that starts children.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
