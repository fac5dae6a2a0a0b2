"""Spans as plain records, and their OTLP encoding. It is imported only when traces are exported.

The SDK still samples, queues and sends. Its own spans and encoder cost about as much as the tool call that they trace.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from random import getrandbits

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.sampling import Decision, Sampler
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from roboco_common.tracing import Attribute

_TRACEPARENT = re.compile(r"00-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})")
_SAMPLED = trace.SpanContext(1, 1, is_remote=False, trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED))


class Span:
    __slots__ = ("_ended", "attributes", "end_ns", "error", "name", "parent_id", "start_ns", "traceparent")
    # All that the SDK's queue asks of a span is whether it is sampled, and it is given no others.
    context = _SAMPLED

    def __init__(
        self,
        name: str,
        traceparent: str,
        parent_id: str,
        start_ns: int,
        attributes: dict[str, Attribute],
        ended: Callable[[Span], None] | None,
    ) -> None:
        self.name, self.traceparent, self.parent_id = name, traceparent, parent_id
        self.start_ns, self.attributes, self._ended = start_ns, attributes, ended
        self.error: str | None = None

    def annotate(self, attributes: dict[str, Attribute]) -> None:
        # A task may outlive the span that it began in, and the exporting thread reads what has ended.
        if self._ended:
            self.attributes.update(attributes)

    def fail(self, description: str) -> None:
        self.error = description

    def end(self, time_ns: int) -> None:
        if ended := self._ended:
            self.end_ns, self._ended = time_ns, None
            ended(self)


class Tracer:
    def __init__(self, sampler: Sampler, ended: Callable[[Span], None]) -> None:
        self._sampler, self._ended = sampler, ended
        # Each standard sampler decides by the trace's id and its parent's flags alone.
        self._is_sampled = lru_cache(1024)(self._sample)

    def __call__(self, name: str, parent: str, time_ns: int, attributes: dict[str, Attribute]) -> Span:
        found = _TRACEPARENT.fullmatch(parent)
        trace_id, parent_id, flags = found.groups() if found else (f"{getrandbits(128):032x}", "", "")
        sampled = self._is_sampled(trace_id, flags)
        own = f"00-{trace_id}-{getrandbits(64) or 1:016x}-{'01' if sampled else '00'}"
        return Span(name, own, parent_id, time_ns, attributes, self._ended if sampled else None)

    def _sample(self, trace_id: str, parent_flags: str) -> bool:
        number, context = int(trace_id, 16), Context()
        if parent_flags:
            above = trace.SpanContext(
                number, 1, is_remote=True, trace_flags=trace.TraceFlags(int(parent_flags, 16))
            )
            context = trace.set_span_in_context(trace.NonRecordingSpan(above), context)
        return self._sampler.should_sample(context, number, "").decision is Decision.RECORD_AND_SAMPLE


def encode(resource: Resource, spans: Sequence[Span]) -> ExportTraceServiceRequest:
    # The SDK encodes the resource and the scope, around one span that is then dropped.
    scope = InstrumentationScope("roboco")
    request = encode_spans([ReadableSpan("", _SAMPLED, resource=resource, instrumentation_scope=scope)])
    encoded = request.resource_spans[0].scope_spans[0].spans
    del encoded[:]
    for span in spans:
        added = encoded.add(
            trace_id=bytes.fromhex(span.traceparent[3:35]),
            span_id=bytes.fromhex(span.traceparent[36:52]),
            parent_span_id=bytes.fromhex(span.parent_id),
            name=span.name,
            kind=trace_pb2.Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=span.start_ns,
            end_time_unix_nano=span.end_ns,
            attributes=[_attribute(key, value) for key, value in span.attributes.items()],
        )
        if span.error is not None:
            added.status.code, added.status.message = trace_pb2.Status.STATUS_CODE_ERROR, span.error
    return request


@lru_cache(2048, typed=True)
def _attribute(key: str, value: Attribute) -> KeyValue:
    if isinstance(value, str):
        return KeyValue(key=key, value=AnyValue(string_value=value))
    number = AnyValue(int_value=value) if isinstance(value, int) else AnyValue(double_value=value)
    return KeyValue(key=key, value=number)
