"""The counts behind a rate limit, where several processes share them."""

from typing import Protocol

WINDOW_SECONDS = 60


class RequestCounter(Protocol):
    """Counts requests in a moving window of a minute."""

    async def count(self, name: str, per_minute: int) -> float | None:
        """Count a request under `name` or, if it is over the limit, return the seconds to wait.

        It raises `unavailable` if the store is down.
        """
