"""gRPC, as every RoboCo process serves and calls it."""
