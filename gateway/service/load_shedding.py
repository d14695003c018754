"""Load shedding: refusing new streams while the process is full, so that the open ones go on.

A process can be short of stream slots, CPU, memory or files. Resumes and Stop are never refused.
"""

import asyncio
import os
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from gateway.model.errors import Code, GatewayError
from gateway.model.limits import Limits
from gateway.streams.manager import GenerationManager
from gateway.streams.memory_limiter import MemoryLimiter
from gateway.telemetry.observer import Observer
from gateway.util.jsonio import LARGE_BYTES

if sys.platform != "win32":
    import resource

_SPARE_SHARE = 8  # an eighth is kept for resumes, Stop, health checks and Redis


def raise_file_limit() -> None:
    """Raise the limit on open files. A stream takes two, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS refuses its own "unlimited"
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _has_files_for(streams: int) -> bool:
    if sys.platform == "win32":
        return True
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return True
    usable = limit - limit // _SPARE_SHARE
    try:
        # Readers and idle connections take files too. A new one gets the lowest free number, so
        # at least that many are open.
        os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return False
    return max(2 * streams, lowest_free) < usable


_INTERVAL_SECONDS = 0.1
_SAMPLES = 5  # their median, so that one pause of the machine refuses nobody
_HYSTERESIS_SECONDS = 5
_SHORTAGES = {
    "draining": "the gateway is shutting down; try again",
    "streams": "the gateway has as many open streams as it allows; try again shortly",
    "lag": "the gateway is too busy for another stream; try again shortly",
    "memory": "open streams fill the gateway's memory budget; try again shortly",
    "files": "the gateway is short of open files; try again shortly",
}


class LoopLag:
    """How late the event loop runs. It tells how much room is left, which CPU use does not.

    A core is busy long before it is full, because a busier loop reads more tokens at once.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._samples = deque([0.0] * _SAMPLES, _SAMPLES)
        self._halved_until = 0.0

    def is_over(self, limit_seconds: float) -> bool:
        """Whether the lag is over the limit, or over half of it soon after it last was.

        A limit that lets short bursts through is too high to stay at: every token, and every
        refusal, waits several turns of the loop.
        """
        now = time.monotonic()
        if self.seconds <= (limit_seconds / 2 if now < self._halved_until else limit_seconds):
            return False
        self._halved_until = now + _HYSTERESIS_SECONDS
        return True

    @contextmanager
    def measuring(self, on_sample: Callable[[], None]) -> Iterator[None]:
        self._on_sample = on_sample
        self._wait()
        try:
            yield
        finally:
            self._timer.cancel()

    def _wait(self) -> None:
        due = time.monotonic() + _INTERVAL_SECONDS
        self._timer = asyncio.get_running_loop().call_later(_INTERVAL_SECONDS, self._sample, due)

    def _sample(self, due: float) -> None:
        self._samples.append(max(0, time.monotonic() - due))
        self.seconds = statistics.median(self._samples)
        self._on_sample()
        self._wait()


class LoadShedder:
    """Refuses a new stream, with 503, when the process has no room for it."""

    def __init__(
        self, manager: GenerationManager, memory: MemoryLimiter, observer: Observer
    ) -> None:
        self.lag = LoopLag()
        self.memory = memory
        self._manager = manager
        self._observer = observer

    def check(self, limits: Limits, request_bytes: int, counted_bytes: int = 0) -> None:
        """Refuse a request of this size, of which `counted_bytes` are in the memory's count."""
        if shortage := self.shortage(limits, request_bytes, counted_bytes):
            self.refuse(shortage)

    def shortage(
        self, limits: Limits, request_bytes: int = 0, counted_bytes: int = 0
    ) -> str | None:
        """Name what the process lacks for one more stream, if anything."""
        open_count = self._manager.open_count
        if self._manager.draining:
            return "draining"
        if open_count >= limits.max_open_streams:
            return "streams"
        if self.lag.is_over(limits.max_lag_seconds):
            return "lag"
        if not self.memory.has_room(request_bytes, counted_bytes):
            return "memory"
        return None if _has_files_for(open_count + 1) else "files"

    def refuse(self, shortage: str) -> NoReturn:
        self._observer.stream_refused(shortage)
        raise GatewayError(Code.UNAVAILABLE, _SHORTAGES[shortage])

    @contextmanager
    def receiving(self, limits: Limits) -> Iterator["Upload"]:
        upload = Upload(self, limits)
        try:
            yield upload
        finally:
            self.memory.change_for_request(-upload.size)


class Upload:
    """A request's body, counted against the process's memory as it arrives."""

    def __init__(self, shedder: LoadShedder, limits: Limits) -> None:
        self.size = 0
        self._shedder = shedder
        self._limits = limits

    def grow(self, more_bytes: int) -> None:
        """Count more of it, and refuse it if it has become too large or there is no room."""
        memory = self._shedder.memory
        self.size += more_bytes
        memory.change_for_request(more_bytes)
        self.check_size(self.size)
        # Many uploads at once could take any amount of memory.
        if self.size > LARGE_BYTES and not memory.has_room(self.size, self.size):
            self._shedder.refuse("memory")

    def check_size(self, size: int) -> None:
        if size > (limit := self._limits.max_request_bytes):
            reason = f"the request is over {limit} bytes (limits.max_request_bytes); send less"
            raise GatewayError(Code.TOO_LARGE, reason)

    def shed_early(self) -> None:
        """Refuse it now if admission would, which spares a full process the parsing."""
        self._shedder.check(self._limits, self.size, self.size)
