"""One answer to one request: its targets in order, each with its retries.

Another attempt is possible only until the client has been sent content, because no second
generation could continue the first.
"""

import asyncio
import random
import time
from collections.abc import Sequence

from gateway.completion.attempt import Attempt
from gateway.completion.routing import Target
from gateway.core.errors import Code, GatewayError
from gateway.core.events import Done, Emit, Error, FailedAttempt, LiveEvent, Usage
from gateway.core.job import Summary
from gateway.core.messages import AssistantMessage
from gateway.core.request import Request
from gateway.telemetry import Metrics

_FIRST_BACKOFF_SECONDS = 0.5
_LIVE_TYPES = {"delta", "reasoning", "tool-args", "usage"}
# No other target would fare better with these.
_FINAL = (Code.INVALID_REQUEST, Code.CONTEXT_LENGTH, Code.LIMIT_EXCEEDED)


class Completion:
    def __init__(
        self,
        request: Request,
        targets: Sequence[Target],
        event_types: frozenset[str],
        metrics: Metrics,
    ) -> None:
        """Refuses a request that no target can honour. Only `event_types` will be emitted."""
        self._request = request
        self._event_types = event_types
        self._filters = not event_types >= _LIVE_TYPES
        self._metrics = metrics
        self._first_token_seconds: float | None = None
        self._content_sent = False
        self._failures: list[FailedAttempt] = []
        self._failed_usage: Usage | None = None
        self._used_call_ids = frozenset(
            call.id
            for message in request.messages
            if isinstance(message, AssistantMessage)
            for call in message.tool_calls
        )
        self._untried = list(targets)
        if refusal := self._next_target():
            raise refusal

    async def run(self, emit: Emit) -> Done:
        self._emit, self._started_at = emit, time.monotonic()
        while True:
            target = self._target
            try:
                done = await self._ask_with_retries()
            except GatewayError as error:
                if error.code in _FINAL:
                    raise
                target.failed()
                if self._content_sent or not self._untried or self._next_target():
                    raise
                self._metrics.fallbacks.labels(target.provider.name).inc()
                continue
            target.succeeded()
            if invalid_calls := done.get("invalidToolCalls"):
                self._metrics.invalid_tool_calls.labels(done["provider"]).inc(len(invalid_calls))
            if "tool-call" in self._event_types and (calls := done["message"].get("toolCalls")):
                emit([{"type": "tool-call", **call} for call in calls])
            return done

    def stopped(self) -> Done:
        return {**self._attempt.cancel(), "usage": self.usage}

    def failed(self, error: GatewayError) -> Error:
        event: Error = {"type": "error", **error.failure(), "provider": self._target.provider.name}
        if usage := self.usage:
            event["usage"] = usage
        if self._failures:
            event["attempts"] = self._failures
        return event

    @property
    def usage(self) -> Usage | None:
        return self._attempt.accumulator.usage or self._failed_usage

    def summary(self) -> Summary:
        return Summary(
            provider=self._target.provider.name,
            model=self._target.model,
            usage=self.usage,
            first_token_seconds=self._first_token_seconds,
            provider_request_id=self._attempt.request_id,
            failed_attempts=len(self._failures),
        )

    def _next_target(self) -> GatewayError | None:
        """Move to the next target that can honour the request, or return why none can."""
        refusals = []
        while self._untried:
            target = self._untried.pop(0)
            try:
                self._body = target.provider.encode(self._request, target.model)
            except GatewayError as refusal:
                self._note_failure(target, refusal)
                refusals.append(refusal.with_traceback(None))
                continue
            self._target = target
            self._attempt = Attempt(target.provider, target.model, self._used_call_ids)
            return None
        return refusals[0]

    async def _ask_with_retries(self) -> Done:
        target = self._target
        retries = 0
        while True:
            try:
                return await self._ask()
            except GatewayError as error:
                self._note_failure(target, error)
                self._failed_usage = self.usage
                wait = self._wait_before_retry(error, retries)
                if wait is None:
                    raise
            self._attempt = Attempt(target.provider, target.model, self._used_call_ids)
            await asyncio.sleep(wait)
            self._metrics.retries.labels(target.provider.name).inc()
            retries += 1

    async def _ask(self) -> Done:
        attempt = self._attempt
        try:
            done = await attempt.run(self._body, self._on_events)
        finally:
            if usage := attempt.accumulator.usage:
                self._count_tokens(usage)
        if "toolCalls" in done["message"]:  # where calls arrive whole, they are the first content
            self._note_first_token()
        return done

    def _wait_before_retry(self, error: GatewayError, retries: int) -> float | None:
        settings = self._target.provider.settings
        if self._content_sent or not error.retryable or retries >= settings.retries:
            return None
        asked = error.retry_after_seconds or 0
        if asked > settings.max_retry_wait_seconds:
            return None  # asking sooner than we were told to would be futile
        backoff = _FIRST_BACKOFF_SECONDS * 2 ** min(retries, 16)
        return max(asked, min(backoff, settings.max_retry_wait_seconds) * random.uniform(0.5, 1))

    def _on_events(self, events: list[LiveEvent]) -> None:
        wanted = events
        if self._filters:
            wanted = [event for event in events if event["type"] in self._event_types]
        if not self._content_sent:
            if any(event["type"] != "usage" for event in events):
                self._note_first_token()
            self._content_sent = any(event["type"] != "usage" for event in wanted)
        if wanted:
            self._emit(wanted)

    def _note_first_token(self) -> None:
        if self._first_token_seconds is None:
            self._first_token_seconds = seconds = time.monotonic() - self._started_at
            self._metrics.first_token.labels(self._target.provider.name).observe(seconds)

    def _note_failure(self, target: Target, error: GatewayError) -> None:
        failure = FailedAttempt(
            provider=target.provider.name, model=target.model, code=str(error.code)
        )
        if error.status is not None:
            failure["status"] = error.status
        self._failures.append(failure)

    def _count_tokens(self, usage: Usage) -> None:
        name = self._target.provider.name
        self._metrics.tokens.labels(name, "input").inc(usage["input"])
        self._metrics.tokens.labels(name, "output").inc(usage["output"])
