"""RoboCo's gRPC contracts and events. `make proto` generates the stubs."""
