import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from pydantic import ValidationError

from roboco_common import tracing
from roboco_common.errors import SetupError
from roboco_common.logs import JsonFormatter, TextFormatter
from roboco_common.redaction import MARK
from roboco_common.settings import Settings
from roboco_common.telemetry import protocol_for, telemetry
from tests.support.collector import collecting
from tests.support.company import refused

LEAK = 'token = "made-up-4711"'


@pytest.fixture
def collector(monkeypatch):
    with collecting() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{collector.url}/v1/traces")
        # A busy machine may need longer than a stop allows.
        monkeypatch.setattr("roboco_common.otlp.FLUSH_SECONDS", 60)
        yield collector


def test_without_an_endpoint_the_sdk_is_not_even_imported():
    program = (
        "import sys, roboco_bootstrap.host as host, roboco_common.service, roboco_common.tracing as tracing\n"
        "with host.telemetry('test'), tracing.span('nothing'): assert not tracing.traceparent()\n"
        "assert not [name for name in sys.modules if name.startswith('opentelemetry')]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("variables", "traces", "metrics"),
    [
        ({"EXPORTER_OTLP_ENDPOINT": " "}, None, None),
        ({"EXPORTER_OTLP_ENDPOINT": "x"}, "http/protobuf", "http/protobuf"),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "x", "EXPORTER_OTLP_PROTOCOL": "GRPC"}, "grpc", None),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "METRICS_EXPORTER": "none"}, "http/protobuf", None),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "SDK_DISABLED": "True"}, None, None),
        ({"TRACES_EXPORTER": "otlp"}, "http/protobuf", None),
    ],
)
def test_the_standard_variables_decide_what_is_exported(monkeypatch, variables, traces, metrics):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert (protocol_for("TRACES"), protocol_for("METRICS")) == (traces, metrics)


def test_a_protocol_that_is_not_supported_is_refused_with_those_that_are(monkeypatch, collector):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    with pytest.raises(SetupError, match="http/protobuf or grpc"):
        protocol_for("TRACES")


def test_spans_are_exported_over_grpc_too(monkeypatch, collector):
    requests = []

    class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            requests.append(request)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Receiver(), server)
    monkeypatch.setenv(
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    )
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    server.start()
    with telemetry("test"), tracing.span("sample"):
        pass
    server.stop(None).wait()
    assert [request.resource_spans[0].scope_spans[0].spans[0].name for request in requests] == ["sample"]


def test_a_span_holds_no_secret_and_survives_a_broken_parent(collector):
    with (
        telemetry("test"),
        pytest.raises(ValueError, match="made-up"),
        tracing.span("sample", "nonsense", note=LEAK),
    ):
        raise ValueError(LEAK)
    [span] = collector.spans
    assert (span.parent_id, span.attributes) == ("", {"roboco.note": f'token = "{MARK}"'})
    assert span.error == f'ValueError: token = "{MARK}"'


def test_a_span_arrives_with_its_parent_its_times_and_the_types_of_its_values(collector):
    values = {"text": "1", "count": 1, "cost": 1.0}
    with telemetry("test"), tracing.span("outer"), tracing.span("inner", **values):
        parent = tracing.traceparent()
    inner, outer = collector.spans
    assert parent == f"00-{outer.trace_id}-{inner.id}-01"
    assert (inner.process, inner.parent_id, inner.error) == ("roboco-test", outer.id, "")
    assert outer.start_ns <= inner.start_ns <= inner.end_ns <= outer.end_ns
    assert repr(inner.attributes) == repr({f"roboco.{key}": value for key, value in values.items()})


@pytest.mark.parametrize(
    ("sampler", "kept"),
    [
        ("parentbased_always_on", ["root", "01"]),
        ("parentbased_always_off", ["01"]),
        ("always_on", ["root", "00", "01"]),
        ("always_off", []),
    ],
)
def test_the_standard_sampler_decides_which_spans_are_sent(monkeypatch, collector, sampler, kept):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    with telemetry("test"):
        for name in ("root", "00", "01"):
            with tracing.span(name, "" if name == "root" else f"00-{'a' * 32}-{'b' * 16}-{name}"):
                assert tracing.traceparent().endswith("-01" if name in kept else "-00")
    assert [span.name for span in collector.spans] == kept


async def test_a_refusal_and_its_entry_in_the_trail_belong_to_one_trace(collector, audit):
    with telemetry("test"):
        with refused("FLAG_NOT_FOUND"):
            await audit.company.ceo.GetFlag(id=7)
        await audit.caught_up()
    [entry] = (await audit.company.ceo.SearchTrail(kinds=["CallRefused"])).entries
    [root] = [span for span in collector.spans if span.trace_id == entry.trace_id and not span.parent_id]
    assert (root.name, root.error) == ("roboco.audit.v1.AuditService/GetFlag", "FLAG_NOT_FOUND")


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
async def test_a_failing_call_is_logged_with_its_trace_and_caller_and_no_secret(
    collector, audit, monkeypatch, caplog, formatter
):
    def fail(_):
        raise RuntimeError(LEAK)

    monkeypatch.setattr("roboco_audit.flags.Page.of", fail)
    caplog.handler.setFormatter(formatter)
    with telemetry("test"), caplog.at_level(logging.ERROR), refused("INTERNAL"):
        await audit.company.ceo.ListFlags()

    [span] = [span for span in collector.spans if span.error == "INTERNAL"]
    assert "made-up" not in caplog.text and "RuntimeError" in caplog.text
    if isinstance(formatter, JsonFormatter):
        line = json.loads(caplog.text)
        assert (line["level"], line["trace_id"], line["agent"]) == ("error", span.trace_id, "ceo")
    else:
        assert f"trace_id={span.trace_id} span_id={span.id} method={span.name} agent=ceo" in caplog.text


def test_a_trace_has_a_link_only_if_the_setting_says_where_to():
    assert tracing.trace_url(Settings(), "abc") == ""
    assert tracing.trace_url(Settings(trace_url="http://127.0.0.1/trace/{trace_id}"), "abc").endswith("/trace/abc")
    with pytest.raises(ValidationError, match="trace_id"):
        Settings(trace_url="http://127.0.0.1:16686")
