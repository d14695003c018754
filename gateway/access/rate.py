"""Requests a minute for each caller, in a moving window."""

import time
from contextlib import suppress

from limits import RateLimitItemPerMinute
from limits.aio.storage import MemoryStorage, Storage
from limits.aio.strategies import MovingWindowRateLimiter
from limits.errors import StorageError

from gateway.errors import Code, GatewayError


class RateLimit:
    def __init__(self, per_minute: int, shared: Storage | None) -> None:
        self._limit = RateLimitItemPerMinute(per_minute)
        self._local = MovingWindowRateLimiter(MemoryStorage())
        self._shared = MovingWindowRateLimiter(shared) if shared else None

    async def spend(self, caller_id: str, *, shared_is_ready: bool) -> None:
        """While Redis is away, each replica counts for itself."""
        if self._shared and shared_is_ready:
            with suppress(StorageError):
                return await self._spend(self._shared, caller_id)
        return await self._spend(self._local, caller_id)

    async def _spend(self, limiter: MovingWindowRateLimiter, caller_id: str) -> None:
        if not await limiter.hit(self._limit, caller_id):
            window = await limiter.get_window_stats(self._limit, caller_id)
            raise GatewayError(
                Code.RATE_LIMITED,
                f"over the limit of {self._limit.amount} requests a minute; wait and try again",
                retry_after_seconds=window.reset_time - time.time(),
            )
