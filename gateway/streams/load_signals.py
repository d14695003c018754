"""The signals for load shedding: how many files may be opened, and how late the loop runs."""

import asyncio
import os
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

if sys.platform != "win32":
    import resource

_SPARE_SHARE = 8  # an eighth is kept for resumes, Stop, health checks and Redis


def raise_file_limit() -> None:
    """Raise the limit on open files. A stream takes two, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS refuses its own "unlimited"
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def has_files_for(streams: int) -> bool:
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
_WARY_SECONDS = 5


class LoopLag:
    """How late the event loop runs. It tells how much room is left, which CPU use does not.

    A core is busy long before it is full, because a busier loop reads more tokens at once.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._samples = deque([0.0] * _SAMPLES, _SAMPLES)
        self._wary_until = 0.0

    def is_over(self, limit_seconds: float) -> bool:
        """Once the limit has been passed, half of it applies until the pressure has let up.

        A limit that lets short bursts through is too high to stay at: every token, and every
        refusal, waits several turns of the loop.
        """
        now = time.monotonic()
        if self.seconds <= (limit_seconds / 2 if now < self._wary_until else limit_seconds):
            return False
        self._wary_until = now + _WARY_SECONDS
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
