"""The time, as an object that is passed in, so that expiry can be tested without waiting."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    """A call that has been scheduled."""

    def cancel(self) -> None: ...


class Clock:
    """The system's clocks and the event loop's timers."""

    def now(self) -> float:
        """Unix time, for moments that are stored or that other processes compare."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds from an arbitrary start, for durations within this process."""
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


SYSTEM_CLOCK = Clock()
