"""An attempt's idle and total timeouts.

Restarting a timer for every chunk would cost more than parsing it. So a chunk only notes the time,
and one timer, whenever it fires, either finds a limit passed or sets itself for the nearer one.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.core.patience import PatientTimer, expire


class Watchdog:
    def __init__(self, idle_seconds: float, total_seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._idle_seconds = idle_seconds
        self._heard_at = self._loop.time()
        self._deadline = self._heard_at + total_seconds

    @property
    def ran_too_long(self) -> bool:
        """Whether the total timeout, and not the idle one, is the first to pass."""
        return self._deadline <= self._heard_at + self._idle_seconds

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Raises TimeoutError when either limit is reached."""
        async with asyncio.timeout(None) as self._timeout:
            self._check()
            try:
                yield
            finally:
                self._timer.cancel()
                # The timeout refers to the task, and a failed task's traceback refers to this
                # object. Breaking that cycle frees a failed stream at once.
                del self._timeout

    def heard(self) -> None:
        self._heard_at = self._loop.time()

    def allow_only(self, seconds: float) -> None:
        self._deadline = min(self._deadline, self._loop.time() + seconds)
        self._timer.cancel()
        self._check()

    def _check(self, *, has_read_sockets: bool = False) -> None:
        self._timer: asyncio.Handle | PatientTimer
        due = min(self._heard_at + self._idle_seconds, self._deadline)
        if due > self._loop.time():
            self._timer = self._loop.call_at(due, self._check)
        elif has_read_sockets:
            expire(self._timeout)
        else:  # if we were the ones who stalled, the provider's next chunk is waiting to be read
            self._timer = PatientTimer(0, lambda: self._check(has_read_sockets=True))
