"""A clock that moves only when a test says so."""

import asyncio
from dataclasses import dataclass

from gateway.util.clock import Clock


@dataclass
class _Timer:
    due: float
    callback: object

    def cancel(self):
        self.callback = None


class FakeClock(Clock):
    def __init__(self, now=1_800_000_000.0):
        self._now = now
        self._timers = []

    def now(self):
        return self._now

    monotonic = now

    def call_later(self, seconds, callback):
        self._timers.append(timer := _Timer(self._now + seconds, callback))
        return timer

    async def sleep(self, seconds):
        woken = asyncio.Event()
        self.call_later(seconds, woken.set)
        await woken.wait()

    def advance(self, seconds):
        """Runs the timers that fall due, in order. Sleepers go on when the test next awaits."""
        until = self._now + seconds
        while due := [timer for timer in self._timers if timer.due <= until]:
            timer = min(due, key=lambda timer: timer.due)
            self._timers.remove(timer)
            self._now = max(self._now, timer.due)
            if timer.callback:
                timer.callback()
        self._now = until
