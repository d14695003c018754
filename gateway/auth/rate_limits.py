"""Requests a minute for each caller and each key, in a moving window."""

import time
from collections import defaultdict, deque
from contextlib import suppress

from limits import RateLimitItemPerMinute
from limits.aio.storage import Storage
from limits.aio.strategies import MovingWindowRateLimiter
from limits.errors import StorageError

from gateway.model.errors import Code, GatewayError
from gateway.util.timeouts import lag_tolerant_timeout

_WINDOW_SECONDS = 60
_SHARED_SECONDS = 3


class LocalWindow:
    """One process's counts. The `limits` library's own would visit every caller each time."""

    def __init__(self) -> None:
        self._arrivals: deque[str] = deque()  # a caller for each request, oldest first
        self._expiries: defaultdict[str, deque[float]] = defaultdict(deque)

    def spend(self, caller_id: str, per_minute: int, now: float) -> None:
        self._forget_expired(now)
        expiries = self._expiries[caller_id]
        if len(expiries) >= per_minute:  # more, if a reload has lowered the limit
            raise _over_the_limit(per_minute, expiries[-per_minute] - now)
        expiries.append(now + _WINDOW_SECONDS)
        self._arrivals.append(caller_id)

    def _forget_expired(self, now: float) -> None:
        while self._arrivals and self._expiries[self._arrivals[0]][0] <= now:
            caller_id = self._arrivals.popleft()
            self._expiries[caller_id].popleft()
            if not self._expiries[caller_id]:
                del self._expiries[caller_id]


class RateLimit:
    """Counts requests. It is told the limit each time, so the counts outlast a reload."""

    def __init__(self, shared: Storage | None) -> None:
        self._local = LocalWindow()
        self._shared = MovingWindowRateLimiter(shared) if shared else None

    async def spend(self, caller_id: str, per_minute: int, *, shared_is_ready: bool) -> None:
        """Count a request, or refuse it. While Redis is away, each replica counts for itself."""
        if self._shared and shared_is_ready:
            with suppress(StorageError, TimeoutError):
                async with lag_tolerant_timeout(_SHARED_SECONDS):
                    return await _spend_shared(self._shared, caller_id, per_minute)
        return self._local.spend(caller_id, per_minute, time.monotonic())


async def _spend_shared(limiter: MovingWindowRateLimiter, caller_id: str, per_minute: int) -> None:
    limit = RateLimitItemPerMinute(per_minute)
    if not await limiter.hit(limit, caller_id):
        window = await limiter.get_window_stats(limit, caller_id)
        raise _over_the_limit(per_minute, window.reset_time - time.time())


def _over_the_limit(per_minute: int, wait_seconds: float) -> GatewayError:
    message = f"over the limit of {per_minute} requests a minute; wait and try again"
    return GatewayError(Code.RATE_LIMITED, message, retry_after_seconds=wait_seconds)
