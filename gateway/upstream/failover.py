"""Failover: asking targets in order, each with its retries, until one of them answers.

This module decides who is asked next and after what wait, and tells the circuit breakers how it
went. It knows nothing of chat: whatever depends on the request is left to an `Operation`.
"""

import asyncio
import random
from collections.abc import Sequence
from typing import Protocol, Self, TypeVar

from gateway.model.errors import Code, GatewayError
from gateway.telemetry.observer import Observer
from gateway.upstream.routing import Target

_FIRST_BACKOFF_SECONDS = 0.5
# These errors come from the request itself, so another target would give them too.
_FINAL_CODES = (Code.INVALID_REQUEST, Code.CONTEXT_LENGTH, Code.LIMIT_EXCEEDED)

_Result_co = TypeVar("_Result_co", covariant=True)


class _ClassifiedError(GatewayError):
    """An error whose class, and not its code, says what failover does about it."""

    @classmethod
    def of(cls, error: GatewayError) -> Self:
        return cls(
            error.code,
            error.reason,
            field=error.field,
            retryable=error.retryable,
            status=error.status,
            retry_after_seconds=error.retry_after_seconds,
        )


class FinalError(_ClassifiedError):
    """The gateway itself declines to make the attempt, so no other follows."""


class UnsuitedError(_ClassifiedError):
    """The target is healthy but cannot serve this request, which goes straight to the next."""


class SilenceError(_ClassifiedError):
    """The target gave no content in time. It is retried only if there is no other."""


class Operation(Protocol[_Result_co]):
    """What failover tries on each target."""

    def prepare(self, target: Target) -> None:
        """Direct further attempts to `target`, or raise and change nothing if it will not do."""

    async def attempt(self) -> _Result_co: ...

    def adapt(self, error: GatewayError) -> bool:
        """Change the next attempt so that it may avoid `error`, and return whether that was done.

        Such an attempt is made at once, and does not count as a retry. This may also raise
        `UnsuitedError` in place of `error`.
        """

    def is_targets_fault(self, error: GatewayError) -> bool:
        """Whether other requests would have failed too."""

    def can_repeat(self) -> bool:
        """Whether another attempt may follow the one that has failed."""

    def will_repeat(self, error: GatewayError) -> None:
        """Take note that another attempt follows the one that failed with `error`."""


class Failover:
    """One request's way through its targets."""

    target: Target
    """The target that is being asked, or whose result or error was the outcome."""

    def __init__(self, targets: Sequence[Target], observer: Observer) -> None:
        self._untried = list(targets)
        self._observer = observer

    @property
    def has_fallback(self) -> bool:
        return bool(self._untried)

    def advance(self, operation: Operation[object]) -> GatewayError | None:
        """Move to the next target that can take the operation, or return why none can."""
        refusals = []
        while self._untried:
            target = self._untried.pop(0)
            try:
                operation.prepare(target)
            except GatewayError as refusal:
                refusals.append(refusal.with_traceback(None))
            else:
                self.target = target
                return None
        return refusals[0]

    async def run(self, operation: Operation[_Result_co]) -> _Result_co:
        """Return the first result, starting from the target that `advance` has chosen."""
        temporary: tuple[Target, GatewayError] | None = None
        while True:
            target = self.target
            target.breaker.record_request()
            try:
                result = await self._run_with_retries(operation)
            except GatewayError as error:
                is_unsuited = isinstance(error, UnsuitedError)
                if not is_unsuited:
                    if isinstance(error, FinalError) or error.code in _FINAL_CODES:
                        raise
                    if operation.is_targets_fault(error):
                        target.breaker.record_failure(str(error.code))
                    if error.retryable:  # a copy, whose traceback does not hold this frame
                        temporary = target, _ClassifiedError.of(error)
                if not (operation.can_repeat() and self._untried) or self.advance(operation):
                    if is_unsuited and temporary:  # the caller should try again, not give up
                        self.target, earlier = temporary
                        raise _ClassifiedError.of(earlier) from None
                    raise
                operation.will_repeat(error)
                self._observer.falling_back(target.provider.name)
            else:
                target.breaker.record_success()
                return result

    async def _run_with_retries(self, operation: Operation[_Result_co]) -> _Result_co:
        retries = 0
        while True:
            try:
                return await operation.attempt()
            except GatewayError as error:
                if isinstance(error, FinalError):
                    raise
                if operation.adapt(error):
                    continue
                if error.retry_after_seconds:
                    self.target.breaker.pause(error.retry_after_seconds)
                wait = self._backoff_seconds(error, retries)
                if wait is None or not operation.can_repeat():
                    raise
                operation.will_repeat(error)
            await asyncio.sleep(wait)
            self._observer.retrying(self.target.provider.name)
            retries += 1

    def _backoff_seconds(self, error: GatewayError, retries: int) -> float | None:
        """How long to wait before asking the same target again, or None if it is not asked."""
        settings = self.target.provider.settings
        if not error.retryable or retries >= settings.retries or isinstance(error, UnsuitedError):
            return None
        if isinstance(error, SilenceError) and self._untried:
            return None
        asked = error.retry_after_seconds or 0
        if asked and self.target.is_weighted and self._untried:
            return None  # its peers are as good, and need no wait
        if asked > settings.max_retry_wait_seconds:
            return None  # the provider's Retry-After is longer than the operator will wait
        backoff = _FIRST_BACKOFF_SECONDS * 2 ** min(retries, 16)
        return max(asked, min(backoff, settings.max_retry_wait_seconds) * random.uniform(0.5, 1))
