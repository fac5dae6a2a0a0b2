"""OpenTelemetry spans. Unless an OTLP endpoint is set, nothing is imported and a span costs one call."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_tracer: "Tracer | None" = None
_NO_SPAN = nullcontext()


def start_tracing(process_name: str) -> None:
    global _tracer
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME", f"roboco-{process_name}")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _tracer = provider.get_tracer("roboco")


def span(name: str, parent: str = "", **attributes: str | int | float) -> AbstractContextManager[Any]:
    """A span under `parent`, a W3C traceparent, or else under the current span."""
    if _tracer is None:
        return _NO_SPAN
    from opentelemetry.propagate import extract

    return _tracer.start_as_current_span(
        name,
        context=extract({"traceparent": parent}) if parent else None,
        attributes={f"roboco.{key}": value for key, value in attributes.items() if value != ""},
    )


def traceparent() -> str:
    """The current span, for a header, an event or a job to carry."""
    if _tracer is None:
        return ""
    from opentelemetry.propagate import inject

    carrier: dict[str, str] = {}
    inject(carrier)
    return carrier.get("traceparent", "")
