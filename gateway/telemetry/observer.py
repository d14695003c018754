"""The one place that hears of streams, attempts and tools, and turns them into logs and metrics."""

import asyncio

from gateway.core.events import Ending, Usage
from gateway.core.job import Summary
from gateway.core.jsonio import JsonObject
from gateway.core.ledger import Entry, total
from gateway.telemetry.logs import logger
from gateway.telemetry.metrics import Metrics


class Observer:
    def __init__(self) -> None:
        self._metrics = Metrics()

    def render_metrics(self) -> bytes:
        self._metrics.tasks.set(len(asyncio.all_tasks()))
        return self._metrics.render()

    def streams_open(self, count: int) -> None:
        self._metrics.open_streams.set(count)

    def load(self, lag_seconds: float, retained_bytes: int) -> None:
        self._metrics.lag.set(lag_seconds)
        self._metrics.retained_bytes.set(retained_bytes)

    def stream_refused(self, shortage: str) -> None:
        self._metrics.refusals.labels(shortage).inc()

    def stream_resumed(self) -> None:
        self._metrics.resumes.inc()

    def stream_ended(self, stream_id: str, job: Summary, ending: Ending, seconds: float) -> None:
        outcome = ending.get("code") or ending.get("finishReason")
        self._metrics.streams.labels(job.provider, outcome).inc()
        first_token = job.first_token_seconds
        fields = _with_values(
            id=stream_id,
            agent=job.agent,
            provider=job.provider,
            model=job.model,
            outcome=outcome,
            provider_status=ending.get("status"),
            **_token_fields(total(entry.usage for entry in job.ledger)),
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

    def attempt_ended(self, entry: Entry) -> None:
        if entry.usage:
            self._metrics.tokens.labels(entry.provider, "input").inc(entry.usage["input"])
            self._metrics.tokens.labels(entry.provider, "output").inc(entry.usage["output"])
        if entry.invalid_calls:
            self._metrics.invalid_tool_calls.labels(entry.provider).inc(entry.invalid_calls)

    def adapted(self, provider: str, field: str) -> None:
        """`field` is one of the request's own, never a name that a client chose."""
        self._metrics.adaptations.labels(provider, field).inc()

    def retrying(self, provider: str) -> None:
        self._metrics.retries.labels(provider).inc()

    def falling_back(self, failed_provider: str) -> None:
        self._metrics.fallbacks.labels(failed_provider).inc()

    def tool_ended(self, configured_name: str, *, failed: bool) -> None:
        self._metrics.tool_calls.labels(configured_name, "failed" if failed else "ok").inc()


def _attempt_fields(entry: Entry) -> JsonObject:
    code = entry.code and str(entry.code)
    tokens = _token_fields(entry.usage)
    return _with_values(provider=entry.provider, model=entry.model, code=code, **tokens)


def _token_fields(usage: Usage | None) -> JsonObject:
    return {"input_tokens": usage["input"], "output_tokens": usage["output"]} if usage else {}


def _with_values(**fields: object) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}
