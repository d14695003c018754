"""Timers for someone else's silence, which do not count the time that this process was busy.

After a long turn of the loop, an ordinary timer fires before the sockets are read, and so blames a
peer whose answer has been waiting. These timers run in steps, and set each only when the last has
fired. A stall of any length then uses up one step, and the sockets are read between any two.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

_STEPS = 16  # more turns of the loop than it takes to accept a client, or to hear from Redis


class LagTolerantTimer:
    """Calls `callback` after `seconds`, not counting the time that the loop was stalled."""

    def __init__(self, seconds: float, callback: Callable[[], object]) -> None:
        self._step_seconds = seconds / _STEPS
        self._callback: Callable[[], object] | None = callback
        self._step(_STEPS)

    def cancel(self) -> None:
        self._handle.cancel()
        self._callback = None  # it usually refers to our owner, who refers to us

    def _step(self, steps_left: int) -> None:
        if steps_left:
            loop = asyncio.get_running_loop()
            self._handle = loop.call_later(self._step_seconds, self._step, steps_left - 1)
        elif self._callback:
            self._callback()


@asynccontextmanager
async def lag_tolerant_timeout(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    """Limit a block's time as `asyncio.timeout` does, with a `LagTolerantTimer`."""
    async with asyncio.timeout(None) as timeout:
        timer = LagTolerantTimer(seconds, lambda: expire(timeout))
        try:
            yield timeout
        finally:
            timer.cancel()


def expire(timeout: asyncio.Timeout) -> None:
    if not timeout.expired():
        timeout.reschedule(0)
