"""The circuit breaker, which keeps requests away from a target that is failing.

While a breaker is open, its target goes to the end of its alias's list. It is still asked when all
others have failed. Each process counts for itself.
"""

import math
import re
import time
from collections.abc import Callable

from gateway.model.errors import Code, GatewayError
from gateway.model.messages import MediaPart
from gateway.model.request import Request

_LONGEST_PAUSE_SECONDS = 3600
_WEIGHT_OF_LATEST = 0.2  # in the moving average of the time to first token
# A caller who gives up on a silent target counts as a failure after a few times the usual wait.
_TIMES_THE_USUAL_WAIT = 3
_SHORTEST_SILENCE_SECONDS = 1
_LONGEST_SILENCE_SECONDS = 30


class CircuitBreaker:
    """One target's recent record, and whether the target is skipped because of it."""

    def __init__(
        self,
        max_failures: float = math.inf,
        open_seconds: float = 0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.failures = 0
        """How many requests in a row the target has failed."""
        self.last_failure: str | None = None
        """The error code of the latest of them."""
        self.first_token_seconds: float | None = None
        """A moving average."""
        self._max_failures = max_failures
        self._open_seconds = open_seconds
        self._clock = clock
        self._open_until = self._paused_until = self._answered_at = -math.inf

    @property
    def skipped_for_seconds(self) -> float:
        return max(0, max(self._open_until, self._paused_until) - self._clock())

    @property
    def is_open(self) -> bool:
        return self.skipped_for_seconds > 0

    @property
    def is_paused(self) -> bool:
        """Whether the provider itself has asked to be left alone, with `Retry-After`."""
        return self._clock() < self._paused_until

    def pause(self, seconds: float) -> None:
        self._paused_until = self._clock() + min(seconds, _LONGEST_PAUSE_SECONDS)

    def record_request(self) -> None:
        """Keep skipping a failing target while one request finds out whether it is back."""
        if not self.is_open:
            self._open_if_failing()

    def record_first_token(self, seconds: float) -> None:
        average = self.first_token_seconds or seconds
        self.first_token_seconds = average + (seconds - average) * _WEIGHT_OF_LATEST
        self._answered_at = self._clock()

    def record_success(self) -> None:
        self.failures, self.last_failure, self._open_until = 0, None, -math.inf

    def record_failure(self, code: str) -> None:
        self.failures += 1
        self.last_failure = code
        self._open_if_failing()

    def record_giving_up(self, silent_seconds: float) -> None:
        """Count a caller who left before the first token, if the target seems to have hung.

        A quick Stop says nothing of the target, nor does a wait during which it answered others.
        """
        usual = (self.first_token_seconds or 0) * _TIMES_THE_USUAL_WAIT
        too_long = min(max(usual, _SHORTEST_SILENCE_SECONDS), _LONGEST_SILENCE_SECONDS)
        if too_long <= silent_seconds < self._clock() - self._answered_at:
            self.record_failure("timeout")

    def _open_if_failing(self) -> None:
        if self.failures >= self._max_failures:
            self._open_until = self._clock() + self._open_seconds


def is_targets_fault(error: GatewayError, request: Request) -> bool:
    """Whether other requests would have failed too.

    Only such an error counts towards a breaker. Otherwise one caller's odd requests could take a
    healthy target away from everyone.
    """
    if error.code in (Code.UNSUPPORTED, Code.TOO_LARGE) or error.status == 413:
        return False
    # A model that reads no images says so with any of these, and a router's filter with a 403.
    if error.status not in (400, 403, 404, 415, 422, 500):
        return True
    is_flagged = error.status == 403 and re.search("moderation|flagged", error.reason)
    return not (is_flagged or _asks_for_more_than_text(request, error))


def _asks_for_more_than_text(request: Request, error: GatewayError) -> bool:
    if request.provider_options:
        return True
    if request.passthrough and request.passthrough.may_cause(error.status):
        return True
    if (request.tools or request.response_schema) and re.search("tool|schema", error.reason):
        return True
    contents = (message.content for message in request.messages)
    lists = (content for content in contents if isinstance(content, list))
    return any(isinstance(part, MediaPart) for parts in lists for part in parts)
