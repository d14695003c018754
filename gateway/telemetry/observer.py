"""The one place that hears of streams, attempts and tools, and makes logs, metrics and traces."""

import asyncio
import math
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal

from gateway.model.events import Ending, Usage
from gateway.model.job import JobSummary
from gateway.model.ledger import LedgerEntry, sum_usage
from gateway.telemetry.activity import StreamActivity, StreamLabels
from gateway.telemetry.logs import ThrottledLogger, logger
from gateway.telemetry.metrics import Metrics
from gateway.util.extras import needs_extra
from gateway.util.jsonio import JsonObject, drop_none

if TYPE_CHECKING:
    from gateway.telemetry.traces import Traces


# Each task inherits these from the one that made it, so deep code need not pass them along.
_STREAM: ContextVar[StreamActivity] = ContextVar("stream")
_CALL_ID: ContextVar[str | None] = ContextVar("call_id", default=None)


class Observer:
    """Turns what happens in the gateway into log lines, metrics, spans and streams' timelines."""

    def __init__(self) -> None:
        self._metrics = Metrics()
        self._throttled = ThrottledLogger()
        self._traces: Traces | None = None
        self._budgeted_keys: set[str] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._traces = _traces_if_wanted(os.environ)
        try:
            yield
        finally:
            if self._traces:
                await asyncio.to_thread(self._traces.close)

    def render_metrics(self) -> bytes:
        self._metrics.tasks.set(len(asyncio.all_tasks()))
        return self._metrics.render()

    def streams_open(self, count: int) -> None:
        self._metrics.open_streams.set(count)

    def load(self, lag_seconds: float, retained_bytes: int, store_is_ready: bool) -> None:
        self._metrics.store_unreachable.set(not store_is_ready)
        self._metrics.lag.set(lag_seconds)
        self._metrics.retained_bytes.set(retained_bytes)

    def stream_refused(self, shortage: str) -> None:
        self._metrics.refusals.labels(shortage).inc()

    def credential_refused(self, route: str, reason: str) -> None:
        """Count a bad credential. `route` is a pattern, and `reason` holds no secret."""
        self._metrics.bad_credentials.inc()
        self._throttled.log("credential refused", {"reason": reason}, route=route)

    def budgets(self, spent_and_allowed_usd: Mapping[str, tuple[float, float]]) -> None:
        """Set each key's gauges. A removed budget becomes NaN: workers cannot drop a series."""
        self._budgeted_keys.update(spent_and_allowed_usd)
        for key_name in self._budgeted_keys:
            spent, allowed = spent_and_allowed_usd.get(key_name, (math.nan, math.nan))
            self._metrics.budget_spent.labels(key_name).set(spent)
            self._metrics.budget.labels(key_name).set(allowed)

    def budget_refused(self, key_name: str, whose: Literal["key", "subject"]) -> None:
        alike = {"key": key_name, "budget": whose}
        self._metrics.budget_refusals.labels(**alike).inc()
        self._throttled.log("budget exceeded", alike)

    @contextmanager
    def stream_starting(
        self, stream_id: str, activity: StreamActivity, trace_headers: Mapping[str, str]
    ) -> Iterator[None]:
        """Make the stream's task inside this block, so that what it reports names the stream."""
        activity.id, traces = stream_id, self._traces
        token = _STREAM.set(activity)
        try:
            with traces.stream_starting(activity, trace_headers) if traces else nullcontext():
                yield
        finally:
            _STREAM.reset(token)

    def stream_resumed(self) -> None:
        self._metrics.resumes.inc()

    def stream_ended(self, job: JobSummary, ending: Ending, seconds: float) -> None:
        """Report, from the stream's own task, that it has ended."""
        outcome = ending.get("code") or ending.get("finishReason")
        self._metrics.streams.labels(job.provider, outcome, _STREAM.get().labels.key).inc()
        write = logger.warning if "code" in ending else logger.info
        fields = self._close_stream(job, ending, seconds)
        write("stream", **fields, **drop_none({"provider_status": ending.get("status")}))

    def stream_moved(self, job: JobSummary, cause: str, seconds: float) -> None:
        """Report, from the stream's own task, that another process is to finish it."""
        logger.info("stream moved", **self._close_stream(job, None, seconds), cause=cause)

    def recovery_ended(
        self, cause: str, result: Literal["continued", "restarted", "failed"]
    ) -> None:
        self._metrics.recoveries.labels(cause, result).inc()
        _stream().note("recovered", {"cause": cause, "result": result})

    def evicted(self, kind: Literal["stream", "value"], count: int) -> None:
        self._metrics.evictions.labels(kind).inc(count)

    def attempt_started(self, provider: str, model: str, usage: Callable[[], Usage | None]) -> None:
        """Note an attempt. `usage` says what it has used so far; give it to `attempt_ended` too."""
        _stream().attempt_started(provider, model, usage)

    def first_token(self, provider: str, seconds: float) -> None:
        self._metrics.first_token.labels(provider).observe(seconds)
        _stream().note("first_token")

    def attempt_ended(
        self, entry: LedgerEntry, seconds: float, usage: Callable[[], Usage | None] | None = None
    ) -> None:
        stream = _stream()
        stream.attempt_ended(usage, entry.usage)
        if self._traces:
            self._traces.attempt_ended(entry, seconds)
        if entry.code:
            alike = {"provider": entry.provider, "code": str(entry.code)}
            details = {"model": entry.model, "status": entry.status}
            self._metrics.attempt_failures.labels(**alike).inc()
            self._throttled.log("attempt failed", alike, id=stream.id, **details)
            stream.note("attempt_failed", alike | details)
        if entry.invalid_calls:
            self._metrics.invalid_tool_calls.labels(entry.provider).inc(entry.invalid_calls)

    def adapted(self, provider: str, field: str) -> None:
        """Count an adapted hint. `field` is one of ours, never a name that a client chose."""
        self._metrics.adaptations.labels(provider, field).inc()

    def retrying(self, provider: str) -> None:
        self._metrics.retries.labels(provider).inc()

    def falling_back(self, failed_provider: str) -> None:
        self._metrics.fallbacks.labels(failed_provider).inc()

    @contextmanager
    def tool_running(self, configured_name: str, call_id: str) -> Iterator[None]:
        """Call `tool_ended` inside this block."""
        _stream().note("tool_started", {"name": configured_name, "callId": call_id[:100]})
        token, traces = _CALL_ID.set(call_id[:100]), self._traces
        try:
            with traces.tool_running(configured_name, call_id) if traces else nullcontext():
                yield
        finally:
            _CALL_ID.reset(token)

    def tool_ended(self, configured_name: str, failure: str | None = None) -> None:
        """Count a call. `failure` is a code, such as `timeout`, or the tool's HTTP status."""
        self._metrics.tool_calls.labels(configured_name, failure or "ok").inc()
        stream, call = _stream(), {"name": configured_name, "callId": _CALL_ID.get()}
        stream.note("tool_ended", {**call, "failed": bool(failure)})
        if failure:
            alike = {"tool": configured_name, "code": failure}
            self._throttled.log("tool failed", alike, id=stream.id)
            if self._traces:
                self._traces.tool_failed(failure)

    def _close_stream(self, job: JobSummary, ending: Ending | None, seconds: float) -> JsonObject:
        """Count a stream's usage, end its span, and return the fields of its log line."""
        stream, first_token = _STREAM.get(), job.first_token_seconds
        labels = stream.labels
        for entry in job.ledger:
            self._count_usage(entry, labels.key)
        if self._traces:
            self._traces.stream_ended(job, ending)
        fields = {
            "id": stream.id,
            "key": labels.key,
            "subject": labels.subject,
            "chat_id": labels.chat_id,
            "metadata": labels.metadata,
            "agent": job.agent,
            "provider": job.provider,
            "model": job.model,
            "outcome": ending and (ending.get("code") or ending.get("finishReason")),
            **_token_fields(sum_usage(entry.usage for entry in job.ledger)),
            "first_token_ms": first_token and round(first_token * 1000),
            "duration_ms": round(seconds * 1000),
            "failed_attempts": sum(entry.code is not None for entry in job.ledger) or None,
            "attempts": list(map(_attempt_fields, job.ledger)) if len(job.ledger) > 1 else None,
            "provider_request_id": job.provider_request_id,
        }
        return drop_none(fields)

    def _count_usage(self, entry: LedgerEntry, key_name: str) -> None:
        if usage := entry.usage:
            self._metrics.tokens.labels(entry.provider, "input", key_name).inc(usage["input"])
            self._metrics.tokens.labels(entry.provider, "output", key_name).inc(usage["output"])
            if "costUsd" in usage:
                self._metrics.cost.labels(entry.provider, key_name).inc(usage["costUsd"])


def _stream() -> StreamActivity:
    """Return the current stream's activity, or a blank for a job that runs outside any stream."""
    return _STREAM.get(None) or StreamActivity(StreamLabels(key=""))


def _traces_if_wanted(env: Mapping[str, str]) -> "Traces | None":
    def otlp(name: str) -> str | None:
        return env.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or env.get(f"OTEL_EXPORTER_OTLP_{name}")

    if "otlp" not in (env.get("OTEL_TRACES_EXPORTER") or ("otlp" if otlp("ENDPOINT") else "")):
        return None
    try:
        from gateway.telemetry.traces import Traces  # the `otel` extra
    except ImportError:
        logger.warning(needs_extra("tracing", "otel"))
        return None
    if (protocol := otlp("PROTOCOL")) not in (None, "", "http/protobuf"):
        logger.warning(
            "traces are sent only as http/protobuf, usually to port 4318", asked=protocol
        )
    return Traces()


def _attempt_fields(entry: LedgerEntry) -> JsonObject:
    code = entry.code and str(entry.code)
    tokens = _token_fields(entry.usage)
    return drop_none({"provider": entry.provider, "model": entry.model, "code": code, **tokens})


def _token_fields(usage: Usage | None) -> JsonObject:
    if usage is None:
        return {}
    tokens = {"input_tokens": usage["input"], "output_tokens": usage["output"]}
    return tokens | {"cost_usd": usage.get("costUsd"), "estimated": usage.get("estimated")}
