"""Which of this replica's streams are being read through other replicas."""

import time
from collections.abc import Callable

_SILENCE_SECONDS = 5  # a replica that has readers reports every second


class RemoteAudience:
    def __init__(self, on_change: Callable[[str, bool], None]) -> None:
        self._on_change = on_change
        self._reports: dict[str, tuple[float, set[str]]] = {}
        self._read: set[str] = set()

    def hear(self, replica: str, stream_ids: set[str]) -> None:
        self._reports[replica] = time.monotonic(), stream_ids
        self._update()

    def forget_silent_replicas(self) -> None:
        oldest = time.monotonic() - _SILENCE_SECONDS
        self._reports = {name: r for name, r in self._reports.items() if r[0] > oldest}
        self._update()

    def _update(self) -> None:
        before, self._read = self._read, set().union(*(ids for _, ids in self._reports.values()))
        for stream_id in before ^ self._read:
            self._on_change(stream_id, stream_id in self._read)
