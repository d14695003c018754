"""Who holds how many bytes, so that a full budget is paid for by whoever holds most."""

import heapq
from collections import OrderedDict


class EvictionIndex:
    def __init__(self) -> None:
        self.size = 0
        self._items: dict[str, OrderedDict[str, int]] = {}  # by caller, oldest first
        self._sizes: dict[str, int] = {}
        # Largest first. An entry is out of date once its caller's size has changed.
        self._heap: list[tuple[int, str]] = []

    def add(self, caller_id: str, key: str, size: int) -> None:
        self._items.setdefault(caller_id, OrderedDict())[key] = size
        self._resize(caller_id, size)

    def remove(self, caller_id: str, key: str) -> None:
        self._resize(caller_id, -self._items[caller_id].pop(key))

    def first_to_go(self) -> tuple[str, str] | None:
        """The caller who holds most, and their oldest key."""
        while self._heap:
            negated_size, caller_id = self._heap[0]
            if self._sizes.get(caller_id) == -negated_size:
                return caller_id, next(iter(self._items[caller_id]))
            heapq.heappop(self._heap)
        return None

    def _resize(self, caller_id: str, change: int) -> None:
        self.size += change
        if self._items[caller_id]:
            self._sizes[caller_id] = self._sizes.get(caller_id, 0) + change
            heapq.heappush(self._heap, (-self._sizes[caller_id], caller_id))
        else:
            del self._items[caller_id], self._sizes[caller_id]
        if len(self._heap) > 2 * len(self._sizes):  # mostly entries that are out of date
            self._heap = sorted((-size, caller) for caller, size in self._sizes.items())
