"""Exports spans and metrics by OTLP, as the standard OTEL_* variables ask. Without an endpoint it does nothing."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from roboco_common.errors import SetupError
lazy from roboco_common import otlp

PROTOCOLS = ("http/protobuf", "grpc")


def protocol_for(signal: str) -> str | None:
    """How to export TRACES or METRICS, or None if they are off."""

    def variable(*names: str) -> str:
        return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")

    exporter = variable(f"{signal}_EXPORTER")
    endpoint = variable(f"EXPORTER_OTLP_{signal}_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    if variable("SDK_DISABLED") == "true" or exporter == "none" or not (endpoint or exporter):
        return None
    if exporter not in ("", "otlp"):
        raise SetupError(f"OTEL_{signal}_EXPORTER is {exporter}, and RoboCo exports by OTLP. Set otlp or none.")
    protocol = variable(f"EXPORTER_OTLP_{signal}_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") or PROTOCOLS[0]
    if protocol not in PROTOCOLS:
        raise SetupError(f"RoboCo cannot export OTLP as {protocol}. Set the protocol to {' or '.join(PROTOCOLS)}.")
    return protocol


@contextmanager
def telemetry(process_name: str) -> Iterator[None]:
    """What is still buffered at the end is sent first."""
    traces, metrics = protocol_for("TRACES"), protocol_for("METRICS")
    with ExitStack() as exporting:
        if traces or metrics:
            resource = otlp.resource_of(process_name)
            if traces:
                exporting.enter_context(otlp.exporting_spans(resource, traces))
            if metrics:
                exporting.enter_context(otlp.exporting_metrics(resource, metrics))
        yield
