"""One answer to one request: the chat operation that failover tries on each target.

Each attempt is encoded for its target, given its part of a budget, run, and entered in the ledger.
Once the client has been sent content, another attempt is possible only if the request has
`restart`, and the client is first told to discard that content.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from gateway.billing.account import Payer
from gateway.billing.budgets import CostEstimate, Reservation
from gateway.billing.token_estimates import output_bytes
from gateway.model.errors import Code, GatewayError
from gateway.model.event_kinds import KINDS, EventTypes
from gateway.model.events import CompletionEvent, Done, Error, LiveEvent, RequestWarning, Usage
from gateway.model.job import JobSummary
from gateway.model.ledger import Ledger, LedgerEntry, failed_attempts, sum_usage
from gateway.model.messages import AssistantMessage
from gateway.model.request import Request
from gateway.telemetry.observer import Observer
from gateway.upstream.attempt import Attempt
from gateway.upstream.circuit_breaker import is_targets_fault
from gateway.upstream.failover import Failover, FinalError, UnsuitedError
from gateway.upstream.meter import Meter
from gateway.upstream.request_encoder import RequestEncoder
from gateway.upstream.routing import Target

SMALLEST_ANSWER = 16  # OpenAI rejects a lower limit

# The defaults of `first_token_seconds`, for a target that has another behind it.
_FIRST_TOKEN_SECONDS = 80
_FIRST_TOKEN_SECONDS_WITH_REASONING = 600
# With these a provider may name the operator's organisation, project, balance or allowances.
_REASONS_FOR_PAGES = {
    Code.PROVIDER_AUTH: "the provider refused the gateway's credentials",
    Code.PROVIDER_QUOTA: "the gateway's quota with the provider is spent",
    Code.RATE_LIMITED: "the provider is limiting the gateway's requests",
    Code.NOT_FOUND: "the provider does not offer the gateway this model",
}
_SHARED_BUDGET = RequestWarning(
    field="maxTokens", message="limited to a share of the budget, which other answers are using"
)

_EndingT = TypeVar("_EndingT", Done, Error)


class Completion:
    """A `Job` to the stream or agent that runs it, and an `Operation` to its failover."""

    def __init__(
        self,
        request: Request,
        targets: Sequence[Target],
        event_types: EventTypes,
        observer: Observer,
        payer: Payer,
        cap: int | None,
    ) -> None:
        """Refuses a request that no target can honour. Only `event_types` will be emitted.

        `cap` bounds the output tokens of the answer and of those that a `reset` took back.
        """
        self.ledger: Ledger = []
        self.estimate: CostEstimate | None = None
        """What the next attempt must reserve, if it is under a budget."""
        self.tokens_taken_back = 0
        self._request = request = request.capped(cap)
        self._cap = cap
        self._payer = payer
        self._meter = (
            Meter(request, payer.account) if payer.account or request.estimate_usage else None
        )
        self._event_types = event_types
        self._drops_events = len(event_types) < len(KINDS)
        self._observer = observer
        self._attempt: Attempt | None = None  # until another is due, the last one that was made
        self._request_id: str | None = None
        self._first_token_seconds: float | None = None
        self._content_sent = self._has_run = False
        self._failover = Failover(targets, observer)
        if refusal := self._failover.advance(self):
            raise refusal

    # As a job.

    async def run(self, emit: Callable[[Sequence[CompletionEvent]], None]) -> Done:
        self._emit, self._started_at, self._has_run = emit, time.monotonic(), True
        try:
            done = await self._failover.run(self)
        finally:
            for field in {warning["field"] for warning in self.warnings}:
                self._observer.adapted(self._target.provider.name, field)
        if "tool-call" in self._event_types and (calls := done["message"].get("toolCalls")):
            emit([{"type": "tool-call", **call} for call in calls])
        return self._with_history(done)

    def stopped(self) -> Done:
        self._has_run = True
        attempt = self._attempt or self._new_attempt()
        return self._with_history(attempt.cancel() | {"usage": self.usage})

    def failed(self, error: GatewayError) -> Error:
        event: Error = {"type": "error", **error.failure(), "provider": self._target.provider.name}
        if usage := self.usage:
            event["usage"] = usage
        return self._with_history(event)

    def summary(self) -> JobSummary:
        return JobSummary(
            provider=self._target.provider.name,
            model=self._target.model,
            ledger=self.ledger,
            first_token_seconds=self._first_token_seconds,
            provider_request_id=self._request_id,
        )

    @property
    def warnings(self) -> list[RequestWarning]:
        """What was adapted for the last target that was asked."""
        return self._encoder.outgoing.draft.warnings

    @property
    def usage(self) -> Usage | None:
        """An ending's `usage`: that of the last attempt that has any."""
        usage = next((entry.usage for entry in reversed(self.ledger) if entry.usage), None)
        if usage is None and self._request.estimate_usage and self._has_run:
            return Usage(input=0, output=0, total=0, estimated=True)
        return usage

    @property
    def max_tokens(self) -> int | None:
        """The output limit of the last attempt."""
        return self._encoder.outgoing.draft.request.max_tokens

    # As failover's operation.

    def prepare(self, target: Target) -> None:
        try:
            encoder = RequestEncoder(target, self._request)
            self.estimate = self._estimate_for(encoder)
        except GatewayError as refusal:
            self.ledger.append(LedgerEntry(target.provider.name, target.model, code=refusal.code))
            raise
        self._encoder = encoder

    async def attempt(self) -> Done:
        self._attempt, encoder = None, self._encoder
        request = self._request
        if self._cap and self.tokens_taken_back:
            request = request.capped(self._cap - self.tokens_taken_back)
        encoder.encode(request)
        reservation = await self._reserve()
        try:
            if reservation and reservation.max_tokens:
                encoder.encode(request.capped(reservation.max_tokens))
                encoder.outgoing.draft.warn(**_SHARED_BUDGET)
            self._attempt = self._new_attempt()
            done = await self._run_attempt(self._attempt)
        finally:
            if reservation:
                reservation.release()
        encoder.cache_overrides()
        return done | {"usage": self.ledger[-1].usage}

    def adapt(self, error: GatewayError) -> bool:
        if self._attempt and self._encoder.learn(error, self._attempt.rejection):
            return True
        if error.code is Code.CONTEXT_LENGTH and self._encoder.target.is_fallback:
            raise UnsuitedError.of(error)  # the client chose its history for the first target
        return False

    def is_targets_fault(self, error: GatewayError) -> bool:
        return is_targets_fault(error, self._request)

    def can_repeat(self) -> bool:
        if not self._content_sent:
            return True
        if self._cap and self._cap - self.tokens_taken_back - self._written_bytes < SMALLEST_ANSWER:
            return False
        return self._request.restart and "reset" in self._event_types

    def will_repeat(self, error: GatewayError) -> None:
        if self._content_sent:
            self._content_sent = False
            self.tokens_taken_back += self._written_bytes  # at most: nobody has counted them
            self._emit([{"type": "reset", "error": error.failure()}])
        self._attempt = None

    # One attempt.

    def _estimate_for(self, encoder: RequestEncoder) -> CostEstimate | None:
        return self._meter.estimate(encoder.target, encoder.outgoing) if self._meter else None

    async def _reserve(self) -> Reservation | None:
        account = self._payer.account
        try:
            self.estimate = self._estimate_for(self._encoder)
            return await account.reserve(self.estimate) if account and self.estimate else None
        except GatewayError as refusal:
            raise FinalError.of(refusal) from None

    def _new_attempt(self) -> Attempt:
        used_call_ids = frozenset(
            call.id
            for message in self._request.messages
            if isinstance(message, AssistantMessage)
            for call in message.tool_calls
        )
        return Attempt(self._encoder.target.provider, self._encoder.outgoing, used_call_ids)

    async def _run_attempt(self, attempt: Attempt) -> Done:
        done = None
        try:
            done = await attempt.run(
                self._on_events, self._on_first_token, self._first_token_timeout()
            )
        except GatewayError as error:
            if self._payer.is_page:
                error.reason = _REASONS_FOR_PAGES.get(error.code, error.reason)
            raise
        except asyncio.CancelledError:
            if not attempt.has_content:
                self._target.breaker.record_giving_up(attempt.seconds)
            raise
        finally:
            if self._meter:
                entry = self._meter.settle(attempt, attempt.outgoing, finished=done is not None)
            else:
                entry = attempt.entry()
            self.ledger.append(entry)
            self._request_id = attempt.request_id
            self._observer.attempt_ended(entry, attempt.seconds)
        return done

    def _first_token_timeout(self) -> float | None:
        """By default the last target has none, since it may be loading or thinking in silence."""
        if self._target.first_token_seconds or not self._failover.has_fallback:
            return self._target.first_token_seconds
        reasoning = self._request.reasoning
        thinks = reasoning and reasoning.effort != "none"
        return _FIRST_TOKEN_SECONDS_WITH_REASONING if thinks else _FIRST_TOKEN_SECONDS

    def _on_first_token(self, seconds: float) -> None:
        self._target.breaker.record_first_token(seconds)
        if self._first_token_seconds is None:
            self._first_token_seconds = time.monotonic() - self._started_at
            self._observer.first_token(self._target.provider.name, self._first_token_seconds)

    def _on_events(self, events: list[LiveEvent]) -> None:
        if self._request.estimate_usage and self._meter and self._attempt:
            events = self._meter.with_reading(self._attempt, events)
        if self._drops_events:
            events = [event for event in events if event["type"] in self._event_types]
        if not self._content_sent:
            self._content_sent = any(KINDS[event["type"]].is_content for event in events)
        if events:
            self._emit(events)

    @property
    def _target(self) -> Target:
        return self._failover.target

    @property
    def _written_bytes(self) -> int:
        return output_bytes(self._attempt.accumulator.parts) if self._attempt else 0

    def _with_history(self, ending: _EndingT) -> _EndingT:
        """Add what came before the ending: failed attempts, their usage, and warnings."""
        if attempts := failed_attempts(self.ledger):
            ending["attempts"] = attempts
        if len(self.ledger) > 1 and (total := sum_usage(entry.usage for entry in self.ledger)):
            ending["totalUsage"] = total
        if self.warnings:
            ending["warnings"] = self.warnings
        return ending
