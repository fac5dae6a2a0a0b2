"""The OpenTelemetry SDK behind `tracing` and `metrics`. It is imported only when something is exported."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from threading import Thread
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
lazy from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
lazy from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

from roboco_common import metrics, spans, tracing

# A collector that is down must not hold up a stop.
FLUSH_SECONDS = 2.0
# The SDK's own queue of 2,048 spans fills in a second at the top rate of calls, and then drops spans.
QUEUED_SPANS = 32_768
# Few requests, each well under the 4 MiB that a collector takes over gRPC.
SENT_SPANS = 2048
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class HttpExporter(SpanExporter):
    """Sends RoboCo's own encoding with the client of the SDK's exporter, and so with its settings and retries."""

    def __init__(self, resource: Resource) -> None:
        self._resource, self._sdk = resource, _exporters("http", "trace").OTLPSpanExporter()

    def export(self, batch: Sequence[Any]) -> SpanExportResult:
        sent = self._sdk._client.export(spans.encode(self._resource, batch).SerializeToString())
        return SpanExportResult.SUCCESS if sent.success else SpanExportResult.FAILURE

    def shutdown(self) -> None:
        self._sdk.shutdown()


def _grpc_exporter(resource: Resource) -> Any:
    exporter = _exporters("grpc", "trace").OTLPSpanExporter()
    exporter._translate_data = partial(spans.encode, resource)
    return exporter


def resource_of(process_name: str) -> Resource:
    return Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or f"roboco-{process_name}"})


@contextmanager
def exporting_spans(resource: Resource, protocol: str) -> Iterator[None]:
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else QUEUED_SPANS
    batch = None if {"OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"} & set(os.environ) else SENT_SPANS
    exporter = _grpc_exporter(resource) if protocol == "grpc" else HttpExporter(resource)
    processor: Any = BatchSpanProcessor(exporter, queue, max_export_batch_size=batch)
    provider.add_span_processor(processor)
    tracing.use(spans.Tracer(provider.sampler, processor.on_end))
    try:
        yield
    finally:
        tracing.use(None)
        _shut_down(provider)


@contextmanager
def exporting_metrics(resource: Resource, protocol: str) -> Iterator[None]:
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
