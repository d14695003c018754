"""One answer to one request: the chat operation that failover tries on each target.

Each attempt is encoded for its target, given its part of a budget, run, and entered in the ledger.
Once an attempt has sent the client content, another can follow in two ways only:

- It continues the text, after a `recovered` event. That is done when the stream has lost its
  process, and when the provider breaks off if the request has `recover`.
- It starts again, after a `reset` event, if the request has `restart`.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from gateway.billing.account import Payer
from gateway.billing.budgets import CostEstimate, Reservation
from gateway.billing.token_estimates import output_bytes, output_tokens
from gateway.model.errors import Code, GatewayError
from gateway.model.event_kinds import KINDS, EventTypes
from gateway.model.events import (
    CompletionEvent,
    Done,
    Error,
    LiveEvent,
    RequestWarning,
    Usage,
    WholeCall,
)
from gateway.model.job import Host, JobSummary, Recovery
from gateway.model.ledger import Ledger, LedgerEntry, failed_attempts, sum_usage
from gateway.model.messages import AssistantMessage
from gateway.model.request import Request
from gateway.telemetry.observer import Observer
from gateway.upstream.attempt import Attempt
from gateway.upstream.circuit_breaker import is_targets_fault
from gateway.upstream.continuation import Continuation, Interruption, SentAnswer
from gateway.upstream.failover import Failover, FinalError, UnsuitedError
from gateway.upstream.joins import Join, JoinError
from gateway.upstream.lost_attempts import attempts_checkpoint, lost_attempts, tokens_in
from gateway.upstream.meter import Meter
from gateway.upstream.request_encoder import RequestEncoder
from gateway.upstream.routing import Target
from gateway.upstream.structured_output import add_object

SMALLEST_ANSWER = 16  # OpenAI rejects a lower limit

_TOKENS_TO_REPEAT = 32  # room in a continuation's limit for the words that it writes again
_REJECTIONS = (Code.INVALID_REQUEST, Code.CONTEXT_LENGTH, Code.UNSUPPORTED)
_LOST = "the gateway's process was lost in mid-answer, and the answer could not be continued"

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
        *,
        host: Host | None = None,
        recovery: Recovery | None = None,
    ) -> None:
        """Refuses a request that no target can honour. Only `event_types` will be emitted.

        `cap` bounds the output tokens of all attempts together.
        """
        self.ledger: Ledger = []
        self.lost: Ledger = lost_attempts(recovery, request, targets) if recovery else []
        """The attempts of the stream's earlier owners, which this process does not charge."""
        self.estimate: CostEstimate | None = None
        """What the next attempt must reserve, if it is under a budget."""
        self.tokens_taken_back = sum(entry.usage["output"] for entry in self.lost if entry.usage)
        """The output of the attempts before the last."""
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
        self._content_sent = False  # by the present attempt
        self._has_run = False
        self._host = host
        # Only an answer that may be continued keeps a record of what it has sent.
        self._sent: SentAnswer | None = None
        self._interruption: Interruption | None = None
        if recovery:
            self._sent = SentAnswer(recovery.events)
            error = GatewayError(Code.UNAVAILABLE, _LOST)
            self._interruption = Interruption(recovery.cause, error, self._sent.text)
        elif request.recover:
            self._sent = SentAnswer()
        self._failover = Failover(targets, observer)
        if refusal := self._failover.advance(self):
            raise refusal

    # As a job.

    async def run(self, emit: Callable[[Sequence[CompletionEvent]], None]) -> Done:
        self._emit, self._started_at, self._has_run = emit, time.monotonic(), True
        if self._sent and self._sent.whole_calls:
            return self._ending_from_log(self._sent.whole_calls)
        try:
            done = await self._ask()
        finally:
            for field in {warning["field"] for warning in self.warnings}:
                self._observer.adapted(self._target.provider.name, field)
        if (schema := self._request.response_schema) is not None:
            await add_object(done, schema)
        if "tool-call" in self._event_types and (calls := done["message"].get("toolCalls")):
            emit([{"type": "tool-call", **call} for call in calls])
        return self._completed(done)

    def stopped(self) -> Done:
        self._has_run = True
        # Of an attempt that has not gone on from an interruption, the client has nothing.
        attempt = self._new_attempt() if self._interruption or not self._attempt else self._attempt
        return self._completed(attempt.cancel() | {"usage": self.usage})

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
        if self._interruption:
            self._interruption.failed_joins = 0

    async def attempt(self) -> Done:
        self._attempt, encoder = None, self._encoder
        request, join, prefill = self._next_request()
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
        if self._interruption:  # the text was whole already, or only a call has followed it
            self._announce_recovery(self._interruption)
        elif not join:  # a continuation's overrides may not suit other requests
            encoder.cache_overrides()
        return done | {"usage": self.ledger[-1].usage}

    def adapt(self, error: GatewayError) -> bool:
        if self._attempt and self._encoder.learn(error, self._attempt.rejection):
            return True
        interruption = self._interruption
        did_not_join = isinstance(error, JoinError) or error.code in _REJECTIONS
        if interruption and interruption.text and did_not_join:
            interruption.failed_joins += 1
            if interruption.next_way(self._request, self._encoder.outgoing.draft.profile):
                return True
            if not self._can_restart():
                raise UnsuitedError.of(error)
            self._restart(interruption.error)
            return True
        if error.code is Code.CONTEXT_LENGTH and self._encoder.target.is_fallback:
            raise UnsuitedError.of(error)  # the client chose its history for the first target
        return False

    def is_targets_fault(self, error: GatewayError) -> bool:
        return is_targets_fault(error, self._request)

    def can_repeat(self) -> bool:
        if not self._content_sent:
            return True
        return (self._request.recover and self._can_continue()) or self._can_restart()

    def will_repeat(self, error: GatewayError) -> None:
        if self._content_sent:
            if self._request.recover and self._sent:
                self._interruption = Interruption("provider", error, self._sent.text)
            if self._interruption and self._attempt and self._can_continue():
                self.tokens_taken_back += output_tokens(self._attempt.accumulator.parts)
            else:
                self._restart(error)
        self._attempt, self._content_sent = None, False

    # After an interruption.

    async def _ask(self) -> Done:
        """Run failover. If an interrupted answer cannot go on, the interruption is the error."""
        try:
            if self._interruption and not self._can_continue():
                if not self._can_restart():
                    raise self._interruption.error
                self._restart(self._interruption.error)
            return await self._failover.run(self)
        except GatewayError as error:
            if interruption := self._interruption:
                self._observer.recovery_ended(interruption.cause, "failed")
                if interruption.text and not isinstance(error, FinalError):
                    raise interruption.error from None
            elif self._content_sent and self._request.recover:
                self._observer.recovery_ended("provider", "failed")
            raise

    def _can_continue(self) -> bool:
        sent = self._sent
        if sent is None or (sent.has_open_calls and "recovered" not in self._event_types):
            return False
        if self._cap and self._cap - self.tokens_taken_back < SMALLEST_ANSWER:
            return False
        # A provider would hold the continuation to the schema from its first character.
        return self._request.response_schema is None or not sent.text.strip()

    def _can_restart(self) -> bool:
        if self._cap and self._cap - self.tokens_taken_back - self._written_bytes < SMALLEST_ANSWER:
            return False
        return self._request.restart and "reset" in self._event_types

    def _restart(self, error: GatewayError) -> None:
        if self._interruption:
            self._observer.recovery_ended(self._interruption.cause, "restarted")
        self.tokens_taken_back += self._written_bytes  # at most: nobody has counted them
        self._attempt = self._interruption = None
        self._send([{"type": "reset", "error": error.failure()}])

    def _announce_recovery(self, interruption: Interruption) -> None:
        self._interruption = None
        self._observer.recovery_ended(interruption.cause, "continued")
        events = self._sent.closing_events() if self._sent else []
        if "recovered" in self._event_types:
            events.append({"type": "recovered", "cause": interruption.cause})
        self._send(events)

    def _ending_from_log(self, calls: list[WholeCall]) -> Done:
        """End an answer of which only the ending was lost. Its calls may be running already."""
        done, last = self._new_attempt().cancel(), self.lost.pop()
        done["message"]["toolCalls"] = calls
        done["finishReason"], done["usage"] = "tool_calls", last.usage
        done["provider"], done["model"] = last.provider, last.model
        if self._interruption:
            self._observer.recovery_ended(self._interruption.cause, "continued")
        return self._completed(done)

    # One attempt.

    def _next_request(self) -> Continuation:
        request, interruption = self._request, self._interruption
        if self._cap and self.tokens_taken_back:
            request = request.capped(max(self._cap - self.tokens_taken_back, SMALLEST_ANSWER))
        if interruption is None:
            return Continuation(request)
        if limit := self._request.max_tokens:
            left = limit - tokens_in(interruption.text) + _TOKENS_TO_REPEAT
            request = request.capped(min(limit, max(left, _TOKENS_TO_REPEAT)))
        return interruption.continuation(request, self._encoder.outgoing.draft.profile)

    def _estimate_for(self, encoder: RequestEncoder) -> CostEstimate | None:
        return self._meter.estimate(encoder.target, encoder.outgoing) if self._meter else None

    async def _reserve(self) -> Reservation | None:
        account = self._payer.account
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
        if self._sent:
            used_call_ids |= self._sent.call_ids
        text = self._interruption.text if self._interruption else ""
        return Attempt(self._encoder, used_call_ids, text, join)

    async def _run_attempt(self, attempt: Attempt) -> Done:
        def usage_so_far() -> Usage | None:
            return attempt.accumulator.usage

        self._observer.attempt_started(attempt.provider.name, attempt.model, usage_so_far)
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
                entry = self._meter.settle(
                    attempt, attempt.outgoing, finished=attempt.has_final_count
                )
            else:
                entry = attempt.entry()
            self.ledger.append(entry)
            self._request_id = attempt.request_id
            self._observer.attempt_ended(entry, attempt.seconds, usage_so_far)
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
            if self._content_sent and self._interruption:
                self._announce_recovery(self._interruption)
        self._send(events)

    def _send(self, events: Sequence[CompletionEvent]) -> None:
        if self._sent:
            events = list(filter(self._sent.is_new, events))
            self._sent.add(events)
        if events:
            self._emit(events)

    @property
    def _target(self) -> Target:
        return self._failover.target

    @property
    def _written_bytes(self) -> int:
        return output_bytes(self._attempt.accumulator.parts) if self._attempt else 0

    def _completed(self, done: Done) -> Done:
        if self._sent:
            self._sent.add_artifacts_to(done)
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
