"""The one place that hears of streams, attempts and tools, and makes logs, metrics and traces."""

import asyncio
import math
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Literal

from gateway.model.events import Ending, Usage
from gateway.model.job import JobSummary
from gateway.model.ledger import LedgerEntry, sum_usage
from gateway.telemetry.logs import ThrottledLogger, logger
from gateway.telemetry.metrics import Metrics
from gateway.util.jsonio import JsonObject

if TYPE_CHECKING:
    from gateway.telemetry.traces import Traces


class Observer:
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
        """`route` is a pattern, such as `/v1/streams/{id}`, and `reason` quotes no credential."""
        self._metrics.bad_credentials.inc()
        self._throttled.log("credential refused", {"reason": reason}, route=route)

    def budgets(self, spent_and_allowed_usd: Mapping[str, tuple[float, float]]) -> None:
        """By key. A budget that a reload has removed becomes NaN: workers cannot drop a series."""
        self._budgeted_keys.update(spent_and_allowed_usd)
        for key_name in self._budgeted_keys:
            spent, allowed = spent_and_allowed_usd.get(key_name, (math.nan, math.nan))
            self._metrics.budget_spent.labels(key_name).set(spent)
            self._metrics.budget.labels(key_name).set(allowed)

    def budget_refused(self, key_name: str, whose: Literal["key", "subject"]) -> None:
        alike = {"key": key_name, "budget": whose}
        self._metrics.budget_refusals.labels(**alike).inc()
        self._throttled.log("budget exceeded", alike)

    def stream_starting(
        self, stream_id: str, trace_headers: Mapping[str, str]
    ) -> AbstractContextManager[None]:
        """The stream's task is to be made inside this block."""
        return (
            self._traces.stream_starting(stream_id, trace_headers)
            if self._traces
            else nullcontext()
        )

    def stream_resumed(self) -> None:
        self._metrics.resumes.inc()

    def stream_ended(
        self, stream_id: str, key_name: str, job: JobSummary, ending: Ending, seconds: float
    ) -> None:
        outcome = ending.get("code") or ending.get("finishReason")
        self._metrics.streams.labels(job.provider, outcome, key_name).inc()
        for entry in job.ledger:
            self._count_usage(entry, key_name)
        if self._traces:
            self._traces.stream_ended(key_name, job, ending)
        first_token = job.first_token_seconds
        fields = _with_values(
            id=stream_id,
            key=key_name,
            agent=job.agent,
            provider=job.provider,
            model=job.model,
            outcome=outcome,
            provider_status=ending.get("status"),
            **_token_fields(sum_usage(entry.usage for entry in job.ledger)),
            first_token_ms=first_token and round(first_token * 1000),
            duration_ms=round(seconds * 1000),
            failed_attempts=sum(entry.code is not None for entry in job.ledger) or None,
            attempts=list(map(_attempt_fields, job.ledger)) if len(job.ledger) > 1 else None,
            provider_request_id=job.provider_request_id,
        )
        write = logger.warning if "code" in ending else logger.info
        write("stream", **fields)

    def first_token(self, provider: str, seconds: float) -> None:
        self._metrics.first_token.labels(provider).observe(seconds)

    def attempt_ended(self, entry: LedgerEntry, seconds: float) -> None:
        if self._traces:
            self._traces.attempt_ended(entry, seconds)
        if entry.code:
            alike = {"provider": entry.provider, "code": str(entry.code)}
            self._metrics.attempt_failures.labels(**alike).inc()
            self._throttled.log("attempt failed", alike, model=entry.model, status=entry.status)
        if entry.invalid_calls:
            self._metrics.invalid_tool_calls.labels(entry.provider).inc(entry.invalid_calls)

    def adapted(self, provider: str, field: str) -> None:
        """`field` is one of the request's own, never a name that a client chose."""
        self._metrics.adaptations.labels(provider, field).inc()

    def retrying(self, provider: str) -> None:
        self._metrics.retries.labels(provider).inc()

    def falling_back(self, failed_provider: str) -> None:
        self._metrics.fallbacks.labels(failed_provider).inc()

    def tool_running(self, configured_name: str, call_id: str) -> AbstractContextManager[None]:
        """`tool_ended` is to be called inside this block."""
        return (
            self._traces.tool_running(configured_name, call_id) if self._traces else nullcontext()
        )

    def tool_ended(self, configured_name: str, failure: str | None = None) -> None:
        """`failure` is a code, such as `timeout`, or the tool's HTTP status."""
        self._metrics.tool_calls.labels(configured_name, failure or "ok").inc()
        if failure:
            self._throttled.log("tool failed", {"tool": configured_name, "code": failure})
            if self._traces:
                self._traces.tool_failed(failure)

    def _count_usage(self, entry: LedgerEntry, key_name: str) -> None:
        if usage := entry.usage:
            self._metrics.tokens.labels(entry.provider, "input", key_name).inc(usage["input"])
            self._metrics.tokens.labels(entry.provider, "output", key_name).inc(usage["output"])
            if "costUsd" in usage:
                self._metrics.cost.labels(entry.provider, key_name).inc(usage["costUsd"])


def _traces_if_wanted(env: Mapping[str, str]) -> "Traces | None":
    def otlp(name: str) -> str | None:
        return env.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or env.get(f"OTEL_EXPORTER_OTLP_{name}")

    if "otlp" not in (env.get("OTEL_TRACES_EXPORTER") or ("otlp" if otlp("ENDPOINT") else "")):
        return None
    try:
        from gateway.telemetry.traces import Traces  # the `otel` extra
    except ImportError:
        logger.warning("traces need the `otel` extra; install it")
        return None
    if (protocol := otlp("PROTOCOL")) not in (None, "", "http/protobuf"):
        logger.warning(
            "traces are sent only as http/protobuf, usually to port 4318", asked=protocol
        )
    return Traces()


def _attempt_fields(entry: LedgerEntry) -> JsonObject:
    code = entry.code and str(entry.code)
    tokens = _token_fields(entry.usage)
    return _with_values(provider=entry.provider, model=entry.model, code=code, **tokens)


def _token_fields(usage: Usage | None) -> JsonObject:
    if usage is None:
        return {}
    tokens = {"input_tokens": usage["input"], "output_tokens": usage["output"]}
    return tokens | {"cost_usd": usage.get("costUsd"), "estimated": usage.get("estimated")}


def _with_values(**fields: object) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}
