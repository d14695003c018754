"""Requests a minute for each caller and each key, in a moving window."""

import time
from collections import defaultdict, deque

from gateway.model.errors import Code, GatewayError
from gateway.model.request_counter import WINDOW_SECONDS, RequestCounter
from gateway.util.lag_tolerant_timers import lag_tolerant_timeout

_SHARED_SECONDS = 3


class LocalWindow:
    """One process's counts."""

    def __init__(self) -> None:
        self._arrivals: deque[str] = deque()  # a caller for each request, oldest first
        self._expiries: defaultdict[str, deque[float]] = defaultdict(deque)

    def spend(self, caller_id: str, per_minute: int, now: float) -> None:
        self._forget_expired(now)
        expiries = self._expiries[caller_id]
        if len(expiries) >= per_minute:  # more, if a reload has lowered the limit
            raise _over_the_limit(per_minute, expiries[-per_minute] - now)
        expiries.append(now + WINDOW_SECONDS)
        self._arrivals.append(caller_id)

    def _forget_expired(self, now: float) -> None:
        while self._arrivals and self._expiries[self._arrivals[0]][0] <= now:
            caller_id = self._arrivals.popleft()
            self._expiries[caller_id].popleft()
            if not self._expiries[caller_id]:
                del self._expiries[caller_id]


class RateLimit:
    """Counts requests. It is told the limit each time, so the counts outlast a reload."""

    def __init__(self, shared: RequestCounter | None) -> None:
        self._local = LocalWindow()
        self._shared = shared

    async def spend(self, caller_id: str, per_minute: int) -> None:
        """Count a request, or refuse it. While the store is away, each process counts alone."""
        if self._shared:
            try:
                async with lag_tolerant_timeout(_SHARED_SECONDS):
                    wait_seconds = await self._shared.count(caller_id, per_minute)
            except (GatewayError, TimeoutError):
                pass
            else:
                if wait_seconds:
                    raise _over_the_limit(per_minute, wait_seconds)
                return
        self._local.spend(caller_id, per_minute, time.monotonic())


def _over_the_limit(per_minute: int, wait_seconds: float) -> GatewayError:
    message = f"over the limit of {per_minute} requests a minute; wait and try again"
    return GatewayError(Code.RATE_LIMITED, message, retry_after_seconds=wait_seconds)
