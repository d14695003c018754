"""One answer to one request: its targets in order, each with its retries.

No second generation can continue the first. So once the client has been sent content, another
attempt is possible only if the request has `restart`, and the client is first told to discard it.
"""

import asyncio
import random
import time
from collections.abc import Callable, Sequence

from gateway.billing.account import Payer
from gateway.billing.budgets import CostEstimate, Reservation
from gateway.billing.token_estimates import output_bytes
from gateway.model.errors import Code, GatewayError
from gateway.model.event_kinds import KINDS, EventTypes
from gateway.model.events import CompletionEvent, Done, Error, LiveEvent, RequestWarning, Usage
from gateway.model.job import JobSummary
from gateway.model.ledger import Ledger, LedgerEntry, failed_attempts
from gateway.model.messages import AssistantMessage
from gateway.model.request import Request
from gateway.providers.profiles.overrides import (
    ProfileOverride,
    override_from_overflow,
    override_from_rejection,
)
from gateway.telemetry.observer import Observer
from gateway.upstream.attempt import Attempt
from gateway.upstream.meter import Meter
from gateway.upstream.routing import Target, shows_ill_health

_FIRST_BACKOFF_SECONDS = 0.5
_MAX_OVERRIDES = 5  # for one request to one target: a provider names one parameter at a time
# These errors come from the request itself, so another target would give them too.
_FINAL = (Code.INVALID_REQUEST, Code.CONTEXT_LENGTH, Code.LIMIT_EXCEEDED)
# With these a provider may name the operator's organisation, project, balance or allowances.
_ABOUT_THE_ACCOUNT = {
    Code.PROVIDER_AUTH: "the provider refused the gateway's credentials",
    Code.PROVIDER_QUOTA: "the gateway's quota with the provider is spent",
    Code.RATE_LIMITED: "the provider is limiting the gateway's requests",
    Code.NOT_FOUND: "the provider does not offer the gateway this model",
}
_SHARED_BUDGET = RequestWarning(
    field="maxTokens", message="limited to a share of the budget, which other answers are using"
)
SMALLEST_ANSWER = 16  # OpenAI refuses a lower limit


class Completion:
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
        self._filters = len(event_types) < len(KINDS)
        self._observer = observer
        self._first_token_seconds: float | None = None
        self._content_sent = self._has_run = False
        self._used_call_ids = frozenset(
            call.id
            for message in request.messages
            if isinstance(message, AssistantMessage)
            for call in message.tool_calls
        )
        self._untried = list(targets)
        if refusal := self._next_target():
            raise refusal

    async def run(self, emit: Callable[[Sequence[CompletionEvent]], None]) -> Done:
        self._emit, self._started_at, self._has_run = emit, time.monotonic(), True
        try:
            done = await self._ask_each_target()
        finally:
            for field in {warning["field"] for warning in self.warnings}:
                self._observer.adapted(self._target.provider.name, field)
        if "tool-call" in self._event_types and (calls := done["message"].get("toolCalls")):
            emit([{"type": "tool-call", **call} for call in calls])
        return self._with_record(done)

    async def _ask_each_target(self) -> Done:
        while True:
            target = self._target
            try:
                done = await self._ask_with_retries()
            except GatewayError as error:
                if error.code in (*_FINAL, Code.BUDGET_EXCEEDED):
                    raise
                if shows_ill_health(error, self._request):
                    target.failed()
                written = self._written_bytes
                if not self._may_try_again or not self._untried or self._next_target():
                    raise
                self._take_back_content(error, written)
                self._observer.falling_back(target.provider.name)
                continue
            target.succeeded()
            if not self._request.provider_options:  # which may have caused the refusals
                target.provider.overrides.keep(self._overrides, self._request, target.model)
            return done

    def stopped(self) -> Done:
        self._has_run = True
        return self._with_record({**self._attempt.cancel(), "usage": self.usage})

    def failed(self, error: GatewayError) -> Error:
        event: Error = {"type": "error", **error.failure(), "provider": self._target.provider.name}
        if usage := self.usage:
            event["usage"] = usage
        if attempts := failed_attempts(self.ledger):
            event["attempts"] = attempts
        if self.warnings:
            event["warnings"] = self.warnings
        return event

    @property
    def warnings(self) -> list[RequestWarning]:
        """What was adapted for the last target that was asked."""
        return self._outgoing.draft.warnings

    @property
    def usage(self) -> Usage | None:
        """An ending's `usage`: that of the last attempt that has any."""
        usage = next((entry.usage for entry in reversed(self.ledger) if entry.usage), None)
        if usage is None and self._request.estimate_usage and self._has_run:
            return Usage(input=0, output=0, total=0, estimated=True)
        return usage

    @property
    def max_tokens(self) -> int | None:
        """The limit of the last attempt."""
        return self._outgoing.draft.request.max_tokens

    def summary(self) -> JobSummary:
        return JobSummary(
            provider=self._target.provider.name,
            model=self._target.model,
            ledger=self.ledger,
            first_token_seconds=self._first_token_seconds,
            provider_request_id=self._attempt.request_id,
        )

    def _with_record(self, done: Done) -> Done:
        if attempts := failed_attempts(self.ledger):
            done["attempts"] = attempts
        if self.warnings:
            done["warnings"] = self.warnings
        return done

    def _next_target(self) -> GatewayError | None:
        """Move to the next target that can honour the request, or return why none can."""
        refusals = []
        while self._untried:
            target = self._untried.pop(0)
            try:
                outgoing = target.provider.encode(self._request, target.model)
                self.estimate = self._meter.estimate(target, outgoing) if self._meter else None
            except GatewayError as refusal:
                self.ledger.append(
                    LedgerEntry(target.provider.name, target.model, code=refusal.code)
                )
                refusals.append(refusal.with_traceback(None))
                continue
            self._target, self._outgoing = target, outgoing
            self._output_limit: int | None = None  # set by `_limit_output`
            self._overrides: list[ProfileOverride] = []
            self._attempt = Attempt(target.provider, self._outgoing, self._used_call_ids)
            return None
        return refusals[0]

    async def _ask_with_retries(self) -> Done:
        target = self._target
        retries = 0
        while True:
            try:
                return await self._ask()
            except GatewayError as error:
                if self._mend(error):
                    continue
                if error.retry_after_seconds:
                    target.asked_for_a_pause(error.retry_after_seconds)
                wait = self._wait_before_retry(error, retries)
                if wait is None:
                    raise
                self._take_back_content(error, self._written_bytes)
            self._attempt = Attempt(target.provider, self._outgoing, self._used_call_ids)
            await asyncio.sleep(wait)
            self._observer.retrying(target.provider.name)
            retries += 1

    def _mend(self, error: GatewayError) -> bool:
        """Make a new attempt ready, if the refusal names a hint that can be changed."""
        if error.status not in (400, 422, 424) or len(self._overrides) >= _MAX_OVERRIDES:
            return False
        target, refused = self._target, self._outgoing
        read = (
            override_from_overflow if error.code is Code.CONTEXT_LENGTH else override_from_rejection
        )
        if not (override := read(self._attempt.refusal, refused.draft)):
            return False
        request = self._request.capped(self._output_limit)
        try:
            mended = target.provider.encode(request, target.model, [*self._overrides, override])
        except GatewayError:  # the provider's own words say it better
            return False
        if (mended.url, mended.body) == (refused.url, refused.body):
            return False
        self._overrides.append(override)
        self._outgoing = mended
        self._attempt = Attempt(target.provider, mended, self._used_call_ids)
        return True

    async def _ask(self) -> Done:
        account = self._payer.account
        reservation = await account.reserve(self.estimate) if account and self.estimate else None
        try:
            self._limit_output(reservation)
            done = await self._run_attempt()
        finally:
            if reservation:
                reservation.release()
        if "toolCalls" in done["message"]:  # Gemini's and Ollama's calls come with no live event
            self._note_first_token()
        return {**done, "usage": self.ledger[-1].usage}

    def _limit_output(self, reservation: Reservation | None) -> None:
        """Make the attempt anew, if less is left for it than its request allows."""
        share = reservation.max_tokens if reservation else None
        left = self._cap - self.tokens_taken_back if self._cap and self.tokens_taken_back else None
        if (limit := share or left) != self._output_limit:  # with a cap there is never a share
            target, request = self._target, self._request.capped(limit)
            self._outgoing = target.provider.encode(request, target.model, self._overrides)
            self._attempt = Attempt(target.provider, self._outgoing, self._used_call_ids)
            self._output_limit = limit
        if share:
            self._outgoing.draft.warn(**_SHARED_BUDGET)

    async def _run_attempt(self) -> Done:
        attempt, asked_at, done = self._attempt, time.monotonic(), None
        try:
            return (done := await attempt.run(self._on_events))
        except GatewayError as error:
            if self._payer.is_page:
                error.reason = _ABOUT_THE_ACCOUNT.get(error.code, error.reason)
            raise
        finally:
            if self._meter:
                entry = self._meter.settle(attempt, self._outgoing, finished=done is not None)
            else:
                entry = attempt.entry()
            self.ledger.append(entry)
            self._observer.attempt_ended(entry, time.monotonic() - asked_at)

    @property
    def _written_bytes(self) -> int:
        return output_bytes(self._attempt.accumulator.parts)

    @property
    def _may_try_again(self) -> bool:
        if not self._content_sent:
            return True
        if self._cap and self._cap - self.tokens_taken_back - self._written_bytes < SMALLEST_ANSWER:
            return False
        return self._request.restart and "reset" in self._event_types

    def _take_back_content(self, error: GatewayError, written_bytes: int) -> None:
        if self._content_sent:
            self._content_sent = False
            self.tokens_taken_back += written_bytes  # at most: the provider has not counted them
            self._emit([{"type": "reset", "error": error.failure()}])

    def _wait_before_retry(self, error: GatewayError, retries: int) -> float | None:
        settings = self._target.provider.settings
        if not self._may_try_again or not error.retryable or retries >= settings.retries:
            return None
        asked = error.retry_after_seconds or 0
        if asked and self._target.is_weighted and self._untried:
            return None  # its peers are as good, and need no wait
        if asked > settings.max_retry_wait_seconds:
            return None  # the provider's Retry-After is longer than the operator will wait
        backoff = _FIRST_BACKOFF_SECONDS * 2 ** min(retries, 16)
        return max(asked, min(backoff, settings.max_retry_wait_seconds) * random.uniform(0.5, 1))

    def _on_events(self, events: list[LiveEvent]) -> None:
        if self._meter and self._request.estimate_usage:
            events = self._meter.with_reading(self._attempt, events)
        wanted = events
        if self._filters:
            wanted = [event for event in events if event["type"] in self._event_types]
        if not self._content_sent:
            if any(KINDS[event["type"]].is_content for event in events):
                self._note_first_token()
            self._content_sent = any(KINDS[event["type"]].is_content for event in wanted)
        if wanted:
            self._emit(wanted)

    def _note_first_token(self) -> None:
        if self._first_token_seconds is None:
            self._first_token_seconds = seconds = time.monotonic() - self._started_at
            self._observer.first_token(self._target.provider.name, seconds)
