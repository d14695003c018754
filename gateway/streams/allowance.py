"""`max_retained_bytes`: one count of the logs, mirrors and requests that a process holds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.core.limits import MIB

_LARGE_REQUEST_BYTES = MIB
_COPIES_OF_A_REQUEST = 2  # as it was parsed, and as it is sent to the provider
_SHARE_FOR_REQUESTS = 0.75


class Allowance:
    def __init__(self, max_bytes: int, evict_one: Callable[[], bool]) -> None:
        """`evict_one` forgets a finished stream, and says whether there was one."""
        self.size = 0
        self._max_bytes = max_bytes
        self._evict_one = evict_one
        self._for_requests = 0

    def has_room(self, request_bytes: int) -> bool:
        """Large requests get only a share, or one caller's would evict everyone's streams."""
        if self.size > self._max_bytes:
            return False
        if request_bytes < _LARGE_REQUEST_BYTES or self._for_requests < _LARGE_REQUEST_BYTES:
            return True
        wanted = self._for_requests + _COPIES_OF_A_REQUEST * request_bytes
        return wanted <= _SHARE_FOR_REQUESTS * self._max_bytes

    def change(self, growth: int) -> None:
        self.size += growth
        while growth > 0 and self.size > self._max_bytes and self._evict_one():
            pass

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
