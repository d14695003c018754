"""Log lines for what goes wrong, at a rate that an outage or a flood cannot raise."""

import time
from collections import Counter

from gateway.telemetry.logs import logger

_QUIET_SECONDS = 10


class Troubles:
    def __init__(self) -> None:
        self._quiet_until: dict[tuple[str, ...], float] = {}
        self._unlogged: Counter[tuple[str, ...]] = Counter()

    def log(self, event: str, alike: dict[str, str], **details: object) -> None:
        """One line in a while for each `event` and `alike`, whose values no client may choose."""
        kind, now = (event, *alike.values()), time.monotonic()
        if now < self._quiet_until.get(kind, now):
            self._unlogged[kind] += 1
            return
        self._quiet_until[kind] = now + _QUIET_SECONDS
        details["more_since_last_line"] = self._unlogged.pop(kind, None)
        logger.warning(event, **alike, **{k: v for k, v in details.items() if v is not None})
