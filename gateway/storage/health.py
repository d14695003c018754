"""Whether a store outside this process is working."""

import math

from gateway.model.errors import Code, GatewayError
from gateway.util.clock import Clock


class Health:
    """Whether a store is up, and since when. Any failure takes it down, until it is found again."""

    def __init__(self, clock: Clock) -> None:
        self.is_up = True
        self._clock = clock
        self._changed_at = -math.inf

    @property
    def steady_seconds(self) -> float:
        """How long it has been up, or down."""
        return self._clock.monotonic() - self._changed_at

    def set_up(self, *, is_up: bool) -> None:
        self.is_up, self._changed_at = is_up, self._clock.monotonic()


class UnreachableError(GatewayError):
    """The store is down. It reaches a client as `unavailable`."""

    def __init__(self) -> None:
        super().__init__(Code.UNAVAILABLE, "the stream store cannot be reached just now; try again")
