"""The limit `max_retained_bytes`, on the logs, mirrors and requests that a process holds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.util.jsonio import LARGE_BYTES

_COPIES_OF_A_REQUEST = 2  # as it was parsed, and as it is sent to the provider
_SHARE_FOR_REQUESTS = 0.75


class MemoryLimiter:
    """Counts the bytes that streams hold, and evicts finished ones to stay within a limit."""

    def __init__(self, max_bytes: int, evict_one: Callable[[], bool]) -> None:
        """`evict_one` forgets a finished stream, and says whether there was one."""
        self.size = 0
        self._max_bytes = max_bytes
        self._evict_one = evict_one
        self._for_requests = 0
        self._requests_share = _SHARE_FOR_REQUESTS * max_bytes

    def has_room(self, request_bytes: int, counted_bytes: int = 0) -> bool:
        """Whether a request fits, of which `counted_bytes` were counted already as it arrived."""
        others = self._for_requests - _COPIES_OF_A_REQUEST * counted_bytes
        if self.size - _COPIES_OF_A_REQUEST * counted_bytes > self._max_bytes:
            return False
        if request_bytes < LARGE_BYTES or others < LARGE_BYTES:
            return True
        return others + _COPIES_OF_A_REQUEST * request_bytes <= self._requests_share

    def change(self, growth: int) -> None:
        self.size += growth
        if growth > 0 and self.size > self._max_bytes:
            self.make_room()

    def make_room(self) -> None:
        while self.size > self._max_bytes and self._must_evict and self._evict_one():
            pass

    @property
    def _must_evict(self) -> bool:
        """Whether to evict. Requests make room only up to their share, or one could evict all."""
        return self.size - max(0, self._for_requests - self._requests_share) > self._max_bytes

    def change_for_request(self, request_bytes: int) -> None:
        self._for_requests += _COPIES_OF_A_REQUEST * request_bytes
        self.change(_COPIES_OF_A_REQUEST * request_bytes)

    @contextmanager
    def holding(self, request_bytes: int) -> Iterator[None]:
        self.change_for_request(request_bytes)
        try:
            yield
        finally:
            self.change_for_request(-request_bytes)
