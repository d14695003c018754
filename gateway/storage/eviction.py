"""Fair eviction: a full store takes from whoever holds most.

Every store follows the same rule. It picks the API key that holds the most bytes, then the
user within that key who holds most, and evicts that user's oldest item. So a key cannot
push out another key's items by naming many users, and one user cannot push out another's.
"""

import heapq
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from gateway.model.owner import DEFAULT_KEY

_Item = TypeVar("_Item")

OnEviction = Callable[[str], None]
"""Called once for each item that is evicted before it has expired, with the name of its key."""


class Scope(NamedTuple):
    """Whose a stored item is."""

    namespace: str
    """Items in different namespaces never meet. It is usually one end user's."""
    key_name: str = DEFAULT_KEY
    """The API key that the item counts against. It plays no part in finding the item."""
    holder: str = ""
    """The user whom the item counts against, if its namespace is shared by several."""

    @property
    def user(self) -> str:
        return self.holder or self.namespace


class EvictionIndex(Generic[_Item]):
    """The sizes of items that are held in memory, ordered for fair eviction."""

    def __init__(self) -> None:
        self.size = 0
        self._items: dict[tuple[str, str], OrderedDict[_Item, int]] = {}  # oldest first
        self._keys = _Ranking()
        self._users: dict[str, _Ranking] = {}

    def add(self, scope: Scope, item: _Item, size: int) -> None:
        self._items.setdefault((scope.key_name, scope.user), OrderedDict())[item] = size
        self._resize(scope, size)

    def remove(self, scope: Scope, item: _Item) -> None:
        items = self._items[scope.key_name, scope.user]
        self._resize(scope, -items.pop(item))
        if not items:
            del self._items[scope.key_name, scope.user]

    def items_of(self, scope: Scope) -> list[_Item]:
        return list(self._items.get((scope.key_name, scope.user), ()))

    def size_of(self, scope: Scope) -> int:
        users = self._users.get(scope.key_name)
        return users.sizes.get(scope.user, 0) if users else 0

    def next_to_evict(self) -> _Item:
        """Return the item that goes first. There must be one."""
        key_name = self._keys.largest()
        return next(iter(self._items[key_name, self._users[key_name].largest()]))

    def _resize(self, scope: Scope, change: int) -> None:
        self.size += change
        self._keys.change(scope.key_name, change)
        self._users.setdefault(scope.key_name, _Ranking()).change(scope.user, change)


class _Ranking:
    """Sizes by name, of which the largest is quick to find."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}
        # An entry of the heap is out of date once the size of its name has changed.
        self._heap: list[tuple[int, str]] = []

    def change(self, name: str, change: int) -> None:
        if size := self.sizes.pop(name, 0) + change:
            self.sizes[name] = size
            heapq.heappush(self._heap, (-size, name))
        if len(self._heap) > 2 * len(self.sizes):
            self._heap = sorted((-size, name) for name, size in self.sizes.items())

    def largest(self) -> str:
        while self.sizes.get(self._heap[0][1]) != -self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][1]
