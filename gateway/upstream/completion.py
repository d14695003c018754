"""One answer to one request: the chat operation that failover tries on each target.

Each attempt is encoded for its target, given its part of a budget, run, and entered in the ledger.
What may follow one that has broken off in mid-answer is left to `recovery.py`.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from gateway.billing.account import BillingContext
from gateway.billing.budgets import CostEstimate, Reservation
from gateway.model.errors import Code, GatewayError
from gateway.model.event_kinds import EventTypes
from gateway.model.events import (
    CompletionEvent,
    Done,
    Error,
    LiveEvent,
    RequestWarning,
    Usage,
    WholeCall,
)
from gateway.model.filters import NO_FILTERS, Filters
from gateway.model.job import Host, JobSummary, Recovery
from gateway.model.ledger import Ledger, LedgerEntry, failed_attempts, sum_usage
from gateway.model.messages import AssistantMessage
from gateway.model.request import Request
from gateway.model.rewriting import rewrite_text
from gateway.providers.parsing.parts import Part
from gateway.telemetry.observer import Observer
from gateway.upstream.attempt import Attempt
from gateway.upstream.circuit_breaker import is_targets_fault
from gateway.upstream.failover import Failover, FinalError, UnsuitedError
from gateway.upstream.joins import Join
from gateway.upstream.lost_attempts import attempts_checkpoint, lost_attempts
from gateway.upstream.meter import Meter
from gateway.upstream.recovery import SMALLEST_ANSWER as SMALLEST_ANSWER
from gateway.upstream.recovery import Recoverer
from gateway.upstream.request_encoder import RequestEncoder
from gateway.upstream.routing import Target
from gateway.upstream.structured_output import add_object

# The defaults of `first_token_seconds`, for a target that has another behind it.
_FIRST_TOKEN_SECONDS = 80
_FIRST_TOKEN_SECONDS_WITH_REASONING = 600
# With these a provider may name the operator's organisation, project, balance or limits.
_REASONS_FOR_TOKENS = {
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
        billing: BillingContext,
        cap: int | None,
        *,
        host: Host | None = None,
        recovery: Recovery | None = None,
        filters: Filters = NO_FILTERS,
    ) -> None:
        """Choose the first target, or refuse a request that none can honour.

        Only `event_types` will be emitted. `cap` bounds the output tokens of all attempts together.
        """
        if filters.input:
            request = rewrite_text(request, filters.input.text)
        self._filters = filters
        self.ledger: Ledger = []
        self.lost: Ledger = (
            lost_attempts(recovery, request, targets, billing.account) if recovery else []
        )
        """The attempts of the stream's earlier owners, which this process does not charge."""
        self.estimate: CostEstimate | None = None
        """What the next attempt must reserve, if it is under a budget."""
        self._request = request = request.capped(cap)
        self._billing = billing
        self._meter = (
            Meter(request, billing.account) if billing.account or request.estimate_usage else None
        )
        self._recoverer = Recoverer(request, event_types, observer, cap, recovery)
        self._recoverer.earlier_tokens = sum(e.usage["output"] for e in self.lost if e.usage)
        self._observer = observer
        self._attempt: Attempt | None = None  # until another is due, the last one that was made
        self._request_id: str | None = None
        self._first_token_seconds: float | None = None
        self._has_run = False
        self._host = host
        self._failover = Failover(targets, observer)
        if refusal := self._failover.advance(self):
            raise refusal

    # As a job.

    async def run(self, emit: Callable[[Sequence[CompletionEvent]], None]) -> Done:
        recoverer = self._recoverer
        recoverer.emit, self._started_at, self._has_run = emit, time.monotonic(), True
        if recoverer.sent and recoverer.sent.whole_calls:
            return self._ending_from_log(recoverer.sent.whole_calls)
        try:
            recoverer.begin()
            done = await self._failover.run(self)
        except GatewayError as error:
            if (earlier := recoverer.fail(error)) is not error:
                raise earlier from None
            raise
        finally:
            for field in {warning["field"] for warning in self.warnings}:
                self._observer.adapted(self._target.provider.name, field)
        if (schema := self._request.response_schema) is not None:
            await add_object(done, schema, self._filters.output)
        recoverer.finish(done["message"].get("toolCalls", ()))
        return self._completed(done)

    def stopped(self) -> Done:
        self._has_run = True
        # Of an attempt that has not gone on from an interruption, the client has nothing.
        attempt = None if self._recoverer.is_interrupted else self._attempt
        return self._completed((attempt or self._new_attempt()).cancel() | {"usage": self.usage})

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

    @property
    def tokens_taken_back(self) -> int:
        """The output of the attempts before the last."""
        return self._recoverer.earlier_tokens

    # As failover's operation.

    def prepare(self, target: Target) -> None:
        try:
            encoder = RequestEncoder(target, self._request)
            self.estimate = self._estimate_for(encoder)
        except GatewayError as refusal:
            self.ledger.append(LedgerEntry(target.provider.name, target.model, code=refusal.code))
            raise
        self._encoder = encoder
        self._recoverer.change_target()

    async def attempt(self) -> Done:
        self._attempt, encoder = None, self._encoder
        profile = encoder.outgoing.draft.profile
        request, join, prefill = self._recoverer.next_request(profile, self._filters.input)
        encoder.encode(request, prefill)
        reservation = await self._reserve()
        try:
            if reservation and reservation.max_tokens:
                encoder.encode(request.capped(reservation.max_tokens), prefill)
                encoder.outgoing.draft.warn(**_SHARED_BUDGET)
            if self._host and (self.lost or self.ledger or self._target.is_fallback):
                self._host.checkpoint(attempts_checkpoint(self.lost + self.ledger, self._target))
            self._attempt = self._new_attempt(join)
            if self._meter:
                self._meter.begin(self._attempt, reservation)
                self._attempt.awaits_count = self._meter.may_hide_thinking(self._attempt)
            done = await self._run_attempt(self._attempt)
        finally:
            if reservation:
                reservation.release()
        if not join:  # a continuation's overrides may not suit other requests
            encoder.cache_overrides()
        return done | {"usage": self.ledger[-1].usage}

    def adapt(self, error: GatewayError) -> bool:
        if self._attempt and self._encoder.learn(error, self._attempt.rejection):
            return True
        if self._recoverer.try_another_way(error, self._encoder.outgoing.draft.profile):
            return True
        if error.code is Code.CONTEXT_LENGTH and self._encoder.target.is_fallback:
            raise UnsuitedError.of(error)  # the client chose its history for the first target
        return False

    def is_targets_fault(self, error: GatewayError) -> bool:
        return is_targets_fault(error, self._request)

    def can_repeat(self) -> bool:
        return self._recoverer.can_repeat(self._written)

    def will_repeat(self, error: GatewayError) -> None:
        self._recoverer.will_repeat(error, self._written)
        self._attempt = None

    # One attempt.

    def _estimate_for(self, encoder: RequestEncoder) -> CostEstimate | None:
        return self._meter.estimate(encoder.target, encoder.outgoing) if self._meter else None

    async def _reserve(self) -> Reservation | None:
        account = self._billing.account
        try:
            self.estimate = self._estimate_for(self._encoder)
            return await account.reserve(self.estimate) if account and self.estimate else None
        except GatewayError as refusal:
            raise FinalError.of(refusal) from None

    def _new_attempt(self, join: Join | None = None) -> Attempt:
        used_call_ids = frozenset(
            call.id
            for message in self._request.messages
            if isinstance(message, AssistantMessage)
            for call in message.tool_calls
        )
        if sent := self._recoverer.sent:
            used_call_ids |= sent.call_ids
        earlier_text = self._recoverer.earlier_text
        return Attempt(self._encoder, used_call_ids, earlier_text, join, self._filters.output)

    async def _run_attempt(self, attempt: Attempt) -> Done:
        usage_so_far = partial((self._meter or Meter(self._request, None)).so_far, attempt)
        emit = self._send_with_reading if self._request.estimate_usage else self._recoverer.send
        self._observer.attempt_started(attempt.provider.name, attempt.model, usage_so_far)
        try:
            done = await attempt.run(emit, self._on_first_token, self._first_token_timeout())
        except GatewayError as error:
            if self._billing.is_token:
                error.reason = _REASONS_FOR_TOKENS.get(error.code, error.reason)
            raise
        except asyncio.CancelledError:
            if not attempt.has_content:
                self._target.breaker.record_giving_up(attempt.seconds)
            raise
        finally:
            entry = self._meter.settle(attempt) if self._meter else attempt.entry()
            self.ledger.append(entry)
            self._request_id = attempt.request_id
            if attempt.has_content and not (self._meter or attempt.has_final_count):
                entry = entry._replace(usage=usage_so_far())  # an operator is shown an estimate
            self._observer.attempt_ended(entry, attempt.seconds, usage_so_far)
        return done

    def _first_token_timeout(self) -> float | None:
        """How long this target may give no content.

        By default the last target has no limit, since it may be loading or thinking in silence.
        """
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

    def _send_with_reading(self, events: list[LiveEvent]) -> None:
        if self._meter and self._attempt:
            events = self._meter.with_reading(self._attempt, events)
        self._recoverer.send(events)

    @property
    def _target(self) -> Target:
        return self._failover.target

    @property
    def _written(self) -> Iterable[Part]:
        return self._attempt.accumulator.parts if self._attempt else ()

    # Endings.

    def _ending_from_log(self, calls: list[WholeCall]) -> Done:
        """End an answer of which only the ending was lost. Its calls may be running already."""
        done, last = self._new_attempt().cancel(), self.lost.pop()
        done["message"]["toolCalls"] = calls
        done["finishReason"], done["usage"] = "tool_calls", last.usage
        done["provider"], done["model"] = last.provider, last.model
        self._recoverer.finish_from_log()
        return self._completed(done)

    def _completed(self, done: Done) -> Done:
        if sent := self._recoverer.sent:
            sent.add_artifacts_to(done)
        return self._with_history(done)

    def _with_history(self, ending: _EndingT) -> _EndingT:
        """Add what came before the ending: failed attempts, their usage, and warnings."""
        ledger = self.lost + self.ledger
        if attempts := failed_attempts(ledger):
            ending["attempts"] = attempts
        if len(ledger) > 1 and (total := sum_usage(entry.usage for entry in ledger)):
            ending["totalUsage"] = total
        if warnings := self.warnings + ending.get("warnings", []):
            ending["warnings"] = warnings
        return ending
