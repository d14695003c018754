"""Which of this replica's streams are being read through other replicas."""

from collections.abc import Callable

# A replica that has readers reports every second. Its silence is counted in our own ticks, which
# are a second apart unless this process is too busy to read its inbox.
_SILENT_TICKS = 5


class RemoteAudience:
    def __init__(self, on_change: Callable[[str, bool], None]) -> None:
        self._on_change = on_change
        self._reports: dict[str, tuple[int, set[str]]] = {}
        self._read: set[str] = set()
        self._ticks = 0

    def hear(self, replica: str, stream_ids: set[str]) -> None:
        self._reports[replica] = self._ticks, stream_ids
        self._update()

    def tick(self) -> None:
        self._ticks += 1
        oldest = self._ticks - _SILENT_TICKS
        self._reports = {name: r for name, r in self._reports.items() if r[0] > oldest}
        self._update()

    def _update(self) -> None:
        before, self._read = self._read, set().union(*(ids for _, ids in self._reports.values()))
        for stream_id in before ^ self._read:
            self._on_change(stream_id, stream_id in self._read)
