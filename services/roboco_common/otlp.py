"""The OpenTelemetry SDK behind `tracing` and `metrics`. It is imported only when something is exported."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from threading import Thread
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from roboco_common import metrics, tracing

# A collector that is down must not hold up a stop.
FLUSH_SECONDS = 2.0
# The SDK's own queue of 2,048 spans fills in a second at the top rate of calls, and then drops spans.
QUEUED_SPANS = 32_768
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

_TRACEPARENT = re.compile(r"00-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})")


class SdkSpan:
    def __init__(
        self, tracer: trace.Tracer, name: str, parent: str, time_ns: int, attributes: dict[str, tracing.Attribute]
    ) -> None:
        self._span = tracer.start_span(name, _context_of(parent), attributes=attributes, start_time=time_ns)
        own = self._span.get_span_context()
        self.traceparent = f"00-{own.trace_id:032x}-{own.span_id:016x}-{own.trace_flags:02x}"

    def annotate(self, attributes: dict[str, tracing.Attribute]) -> None:
        if self._span.is_recording():
            self._span.set_attributes(attributes)

    def fail(self, description: str) -> None:
        self._span.set_status(trace.StatusCode.ERROR, description)

    def end(self, time_ns: int) -> None:
        self._span.end(time_ns)


def _context_of(parent: str) -> Context:
    if not (found := _TRACEPARENT.fullmatch(parent)):
        return Context()
    trace_id, span_id, flags = (int(part, 16) for part in found.groups())
    above = trace.SpanContext(trace_id, span_id, is_remote=True, trace_flags=trace.TraceFlags(flags))
    return trace.set_span_in_context(trace.NonRecordingSpan(above), Context())


def resource_of(process_name: str) -> Resource:
    return Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or f"roboco-{process_name}"})


@contextmanager
def exporting_spans(resource: Resource, protocol: str) -> Iterator[None]:
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else QUEUED_SPANS
    provider.add_span_processor(BatchSpanProcessor(_exporters(protocol, "trace").OTLPSpanExporter(), queue))
    tracing.use(partial(SdkSpan, provider.get_tracer("roboco")))
    try:
        yield
    finally:
        tracing.use(None)
        _shut_down(provider)


@contextmanager
def exporting_metrics(resource: Resource, protocol: str) -> Iterator[None]:
    from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    reader = PeriodicExportingMetricReader(_exporters(protocol, "metric").OTLPMetricExporter())
    provider = MeterProvider([reader], resource, AlwaysOffExemplarFilter(), shutdown_on_exit=False)
    meter = provider.get_meter("roboco")
    for metric in metrics.ALL:
        about = (metric.name, metric.unit, metric.description)
        if isinstance(metric, metrics.Counter):
            metric.sink = meter.create_counter(*about).add
        else:
            metric.sink = meter.create_histogram(*about, explicit_bucket_boundaries_advisory=BUCKETS).record
    try:
        yield
    finally:
        for metric in metrics.ALL:
            metric.sink = None
        _shut_down(provider)


def _exporters(protocol: str, signal: str) -> Any:
    return import_module(f"opentelemetry.exporter.otlp.proto.{protocol.partition('/')[0]}.{signal}_exporter")


def _shut_down(provider: Any) -> None:
    flushing = Thread(target=provider.shutdown, daemon=True)
    flushing.start()
    flushing.join(FLUSH_SECONDS)
