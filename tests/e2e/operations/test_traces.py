"""Traces, as OpenTelemetry's own protobuf package reads them."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from completions import prompt_of
from fleet_fixtures import model, profiles, up
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service_grpc
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from serve_fixtures import CHAT, COMPLETIONS, SHORT, assert_serves
from servers import Gateway, free_port, wait_until
from stand_ins import StandIn, refusing

__all__ = ["up"]

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


class Collector(service_grpc.TraceServiceServicer):
    def __init__(self):
        self.batches, self.headers, self.url = [], [], None

    def Export(self, request, context):
        self.headers.append(dict(context.invocation_metadata()))
        self.batches.append(request)
        return service.ExportTraceServiceResponse()

    def post(self, call):
        assert (call.path, call.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
        self.headers.append({name.lower(): value for name, value in call.headers.items()})
        self.batches.append(service.ExportTraceServiceRequest.FromString(call.body))
        call.reply(200, {})

    def spans(self, trace=None):
        """Each span, with the name of its service."""
        return [
            (attributes(process.resource)["service.name"], span)
            for batch in list(self.batches)
            for process in batch.resource_spans
            for library in process.scope_spans
            for span in library.spans
            if trace in (None, span.trace_id.hex())
        ]


def attributes(owner):
    values = {
        one.key: getattr(one.value, one.value.WhichOneof("value")) for one in owner.attributes
    }
    assert len(values) == len(owner.attributes)
    return values


@pytest.fixture
def collector(request):
    collector = Collector()
    if getattr(request, "param", "http") == "http":
        with StandIn(collector.post) as server:
            collector.url = server.url
            yield collector
        return
    server = grpc.server(ThreadPoolExecutor(2))
    service_grpc.add_TraceServiceServicer_to_server(collector, server)
    collector.url = f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield collector
    server.stop(0).wait()


@pytest.mark.parametrize(
    ("collector", "backend"), [("http", "http"), ("grpc", "grpc")], indirect=["collector"]
)
def test_a_split_request_is_one_connected_trace_without_its_text(up, collector, backend):
    parts = f"[gateway]\notlp_traces_endpoint = '{collector.url}'\n", model(memory="256M")
    split = profiles(split=f"{{backend = '{backend}', prefill = 1, decode = 1}}")
    env = {"OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20k"}
    with up(*parts, split, env=env) as fleet:
        messages = [{"role": "user", "content": "a private matter " * 20}]
        body = CHAT | {"messages": messages, "max_tokens": 5, "ignore_eos": True}
        headers = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
        reply = fleet.request("POST", "/v1/chat/completions", body, headers).json()
    # The processes have stopped, so each has sent its last spans on its way out.
    spans = dict(collector.spans(TRACE))
    assert len(collector.spans(TRACE)) == 3 and f"trace_id={TRACE}" in fleet.log()
    gateway, decode, prefill = (
        spans[f"tandem-{name}"] for name in ("gateway", "decode", "prefill")
    )
    assert gateway.parent_span_id.hex() == CALLER
    for outer, inner in ((gateway, decode), (decode, prefill)):
        assert inner.parent_span_id == outer.span_id and inner.kind == Span.SPAN_KIND_SERVER
        assert outer.start_time_unix_nano <= inner.start_time_unix_nano < outer.end_time_unix_nano
    assert (gateway.name, prefill.name) == ("chat m", "prefill m")
    for span in (gateway, decode):
        said = attributes(span)
        assert said["gen_ai.request.model"] == "m" and said["gen_ai.provider.name"] == "tandem"
        assert said["gen_ai.usage.input_tokens"] == reply["usage"]["prompt_tokens"]
        assert said["gen_ai.usage.output_tokens"] == 5
        assert [one.string_value for one in said["gen_ai.response.finish_reasons"].values] == [
            "length"
        ]
    for batch in collector.batches:
        sent = batch.SerializeToString()
        assert b"private" not in sent and b"/health" not in sent
        batch.DiscardUnknownFields()
        assert batch.SerializeToString() == sent
    assert {headers["authorization"] for headers in collector.headers} == {"Bearer k"}


def test_a_failure_is_marked_and_the_callers_choice_of_sampling_holds(tandem, collector):
    flags = ("--otlp-traces-endpoint", collector.url, "--disable-retries")
    env = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}
    with StandIn(refusing(500)) as worker, Gateway(tandem, [worker], *flags, env=env) as gateway:
        for parent in (f"00-{TRACE}-{CALLER}-00", "malformed", f"00-{TRACE}-{CALLER}-01"):
            gateway.request("POST", COMPLETIONS, SHORT, {"traceparent": parent})
    ((_, span),) = collector.spans()
    assert span.status.code == Status.STATUS_CODE_ERROR
    assert attributes(span)["error.type"] == "refused_by_worker"
    unsampled, fresh, sampled = (call.headers["traceparent"] for call in worker.calls)
    assert TRACE in unsampled and unsampled.endswith("-00") and TRACE not in fresh
    assert sampled == f"00-{TRACE}-{span.span_id.hex()}-01"


@pytest.mark.parametrize("scheme", ["http", "grpc"])
@pytest.mark.parametrize("fault", ["refuses", "is silent"])
def test_a_dead_collector_holds_up_no_request(serve, scheme, fault):
    with contextlib.ExitStack() as stack:
        port = free_port()
        if fault == "is silent":
            stack.enter_context(socket.create_server(("127.0.0.1", port)))
        server = stack.enter_context(
            serve("--otlp-traces-endpoint", f"{scheme}://127.0.0.1:{port}")
        )
        # These are more spans than a server keeps.
        for _ in range(2400 if fault == "is silent" else 1):
            server.request("GET", "/v1/models").raise_for_status()
        wait_until(lambda: server.metric("tandem:spans_dropped_total") > 0)
        server.request("POST", COMPLETIONS, SHORT | {"prompt": prompt_of(40)}).raise_for_status()
        assert_serves(server)
        assert server.metric("tandem:spans_exported_total") == 0
    assert server.log().count("traces are being dropped") <= 1


@pytest.mark.parametrize(
    ("endpoint", "env"),
    [
        ("ftp://a", {}),
        ("http://user:hush@a", {}),
        ("a:4317", {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}),
        ("a:4317", {"OTEL_EXPORTER_OTLP_HEADERS": "hush"}),
        ("a:4317", {"OTEL_EXPORTER_OTLP_HEADERS": "a=hush%0d%0aHost:b"}),
        ("a:4317", {"OTEL_TRACES_SAMPLER_ARG": "2"}),
    ],
)
def test_a_bad_setting_is_refused_and_not_repeated(tandem, endpoint, env):
    done = tandem("gateway", "--port=0", "--otlp-traces-endpoint", endpoint, env=env, check=False)
    assert done.returncode == 2 and "OTEL_" in done.stderr and "hush" not in done.stderr
