"""Benchmarks. Run one with `python -m bench.NAME`."""

import roboco_common  # noqa: F401  (it must configure gRPC before anything imports that)
