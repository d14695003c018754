"""OpenTelemetry spans for a stream, its attempts and its tools. They hold no prompt or answer.

A span finds its parent through the context that each task inherits from the one that made it. The
names are those of https://github.com/open-telemetry/semantic-conventions-genai, written out
because the library's constants for them are deprecated.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway.model.events import Ending, Usage
from gateway.model.job import JobSummary
from gateway.model.ledger import LedgerEntry, sum_usage
from gateway.telemetry.activity import StreamActivity

_NAME = "llm-stream-gateway"
_USAGE_ATTRIBUTES = {
    "input": "gen_ai.usage.input_tokens",
    "output": "gen_ai.usage.output_tokens",
    "cachedTokens": "gen_ai.usage.cache_read.input_tokens",
    "cacheWriteTokens": "gen_ai.usage.cache_write.input_tokens",
    "reasoningTokens": "gen_ai.usage.reasoning.output_tokens",
    "costUsd": "gateway.usage.cost_usd",
    "estimated": "gateway.usage.estimated",
}


class Traces:
    """Sends spans over OTLP. The library reads the endpoint and the sampler from `OTEL_*`."""

    def __init__(self) -> None:
        resource = Resource.create({SERVICE_NAME: _NAME}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer(_NAME)

    def close(self) -> None:
        """Send the last spans, and block until they have gone."""
        self._provider.shutdown()

    @contextmanager
    def stream_starting(self, stream: StreamActivity, headers: Mapping[str, str]) -> Iterator[None]:
        """Begin a stream's span. A task that is made inside this block belongs to it."""
        parent = TraceContextTextMapPropagator().extract(headers) if headers else None
        span = self._tracer.start_span("stream", parent, SpanKind.SERVER)
        labels = stream.labels
        attributes = {
            "gateway.stream.id": stream.id,
            "gateway.key": labels.key,
            "user.id": labels.subject,
            "gen_ai.conversation.id": labels.chat_id,
            **{f"gateway.metadata.{name}": text for name, text in (labels.metadata or {}).items()},
        }
        _set(span, attributes)
        with trace.use_span(span, end_on_exit=False):
            yield

    def stream_ended(self, job: JobSummary, ending: Ending | None) -> None:
        """End the stream's span. There is no ending if another process is to finish it."""
        span = trace.get_current_span()
        if job.agent:
            span.update_name(f"invoke_agent {job.agent}")
            _set(span, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": job.agent})
        reason = ending and ending.get("finishReason")
        attributes = {
            "gen_ai.provider.name": job.provider,
            "gen_ai.request.model": job.model,
            "gen_ai.response.finish_reasons": reason and [reason],
            "gen_ai.response.time_to_first_chunk": job.first_token_seconds,
        }
        _set(span, attributes | _usage_attributes(sum_usage(entry.usage for entry in job.ledger)))
        _end(span, ending and ending.get("code"))

    def attempt_ended(self, entry: LedgerEntry, seconds: float) -> None:
        began_at = time.time_ns() - round(seconds * 1e9)
        span = self._tracer.start_span(
            f"chat {entry.model}", kind=SpanKind.CLIENT, start_time=began_at
        )
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": entry.provider,
            "gen_ai.request.model": entry.model,
            "http.response.status_code": entry.status,
        }
        _set(span, attributes | _usage_attributes(entry.usage))
        _end(span, entry.code)

    @contextmanager
    def tool_running(self, name: str, call_id: str) -> Iterator[None]:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
        }
        # An exception's text can quote the tool's input.
        with self._tracer.start_as_current_span(
            f"execute_tool {name}",
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ):
            yield

    def tool_failed(self, code: str) -> None:
        _fail(trace.get_current_span(), code)


def _usage_attributes(usage: Usage | None) -> dict[str, object]:
    return {name: usage.get(key) for key, name in _USAGE_ATTRIBUTES.items()} if usage else {}


def _set(span: Span, attributes: Mapping[str, Any]) -> None:
    span.set_attributes({name: value for name, value in attributes.items() if value is not None})


def _fail(span: Span, code: object) -> None:
    span.set_attribute("error.type", str(code))
    span.set_status(StatusCode.ERROR)


def _end(span: Span, error_code: object) -> None:
    if error_code:
        _fail(span, error_code)
    span.end()
