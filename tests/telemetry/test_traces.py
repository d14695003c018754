"""Spans, as a real OTLP receiver gets them."""

import signal
from http.server import BaseHTTPRequestHandler

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.agents.support import ASKS, ToolServer, agent, by_model
from tests.support.provider import PROVIDER_KEY, Raw
from tests.support.threaded import LocalServer
from tests.support.wires import Answer

TRACE_ID, CALLERS_SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.record(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()


def spans_of(receiver):
    exports = map(ExportTraceServiceRequest.FromString, receiver.requests)
    scopes = (scope for e in exports for r in e.resource_spans for scope in r.scope_spans)
    return sorted((s for scope in scopes for s in scope.spans), key=lambda s: s.end_time_unix_nano)


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def test_an_agents_run_with_a_fallback_is_one_trace(spawn, provider, cleanup):
    receiver, tool = (
        cleanup.enter_context(LocalServer(Receiver)),
        cleanup.enter_context(ToolServer()),
    )
    alias = '[models.smart]\ntargets = ["p/a", "p/b"]\nskip_after_failures = 1\n'
    config = provider.section("anthropic", "p") + alias + tool.section() + agent(model="smart")
    gateway = spawn(config, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)
    provider.script(by_model(a=[Raw({}, 529)], b=[ASKS, Answer("private-answer")]))
    headers = {"traceparent": f"00-{TRACE_ID}-{CALLERS_SPAN}-01"}

    gateway.post("/v1/complete", json={"agent": "helper", "prompt": "private"}, headers=headers)
    gateway.process.send_signal(signal.SIGTERM)
    gateway.process.wait(20)

    *children, root = spans = spans_of(receiver)
    names = ["chat a", "chat b", "execute_tool weather", "chat b", "invoke_agent helper"]
    assert [span.name for span in spans] == names
    assert {span.trace_id.hex() for span in spans} == {TRACE_ID}
    assert root.parent_span_id.hex() == CALLERS_SPAN
    assert {child.parent_span_id for child in children} == {root.span_id}
    assert [attributes(span).get("error.type") for span in spans] == ["overloaded", *[None] * 4]
    assert attributes(root)["gen_ai.usage.input_tokens"] == 22
    assert attributes(root)["gen_ai.response.time_to_first_chunk"] > 0
    everything = b"".join(receiver.requests).decode(errors="replace")
    assert [text for text in ("private", "Oslo", PROVIDER_KEY) if text in everything] == []


def test_asking_for_grpc_is_logged(spawn, cleanup):
    receiver = cleanup.enter_context(LocalServer(Receiver))

    gateway = spawn(OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url, OTEL_EXPORTER_OTLP_PROTOCOL="grpc")

    assert "only as http/protobuf" in gateway.log
