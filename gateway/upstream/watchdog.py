"""The timeouts of one attempt."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.model.errors import Code, GatewayError
from gateway.providers.settings import ProviderSettings
from gateway.upstream.failover import SilenceError
from gateway.util.lag_tolerant_timers import LagTolerantTimer, expire


class Watchdog:
    """Enforces the first-token, idle and total timeouts with one timer.

    Restarting a timer for every chunk would cost more than parsing it. So a chunk only notes the
    time, and the timer, whenever it fires, either finds a limit passed or sets itself again.
    """

    def __init__(self, settings: ProviderSettings, first_token_seconds: float | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._settings = settings
        self._first_token_seconds = first_token_seconds or math.inf
        self._heard_at = self._loop.time()
        self._content_due_at = self._heard_at + self._first_token_seconds
        self._deadline = self._heard_at + settings.total_timeout_seconds

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Raise TimeoutError in the block when a limit is reached."""
        async with asyncio.timeout(None) as self._timeout:
            self._check()
            try:
                yield
            finally:
                self._timer.cancel()
                # The timeout refers to the task, and a failed task's traceback refers to this
                # object. Breaking that cycle frees a failed stream at once.
                del self._timeout

    def heard_bytes(self) -> None:
        self._heard_at = self._loop.time()

    def heard_content(self) -> None:
        self._content_due_at = math.inf

    def allow_only(self, seconds: float) -> None:
        self._deadline = min(self._deadline, self._loop.time() + seconds)
        self._timer.cancel()
        self._check()

    def error(self) -> GatewayError:
        """The error for the limit that is the first to pass."""
        due_at, settings = self._due_at(), self._settings
        if due_at == self._content_due_at:
            what = f"gave no content for {self._first_token_seconds:g} s (first_token_seconds)"
            return SilenceError(Code.TIMEOUT, f"the provider {what}")
        if due_at == self._deadline:
            what = f"did not finish in {settings.total_timeout_seconds:g} s (total_timeout_seconds)"
        else:
            what = f"was silent for {settings.idle_timeout_seconds:g} s (idle_timeout_seconds)"
        return GatewayError(Code.TIMEOUT, f"the provider {what}")

    def _due_at(self) -> float:
        idle_at = self._heard_at + self._settings.idle_timeout_seconds
        return min(idle_at, self._content_due_at, self._deadline)

    def _check(self, *, has_read_sockets: bool = False) -> None:
        self._timer: asyncio.Handle | LagTolerantTimer
        if (due_at := self._due_at()) > self._loop.time():
            self._timer = self._loop.call_at(due_at, self._check)
        elif has_read_sockets:
            expire(self._timeout)
        else:  # if we were the ones who stalled, the provider's next chunk is waiting to be read
            self._timer = LagTolerantTimer(0, lambda: self._check(has_read_sockets=True))
