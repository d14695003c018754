"""The key-value store: values that belong to one caller, expire, and outlive a stream."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from gateway.model.errors import Code, GatewayError
from gateway.storage.eviction import EvictionIndex, OnEviction
from gateway.storage.eviction import Scope as Scope
from gateway.util.clock import Clock, Timer

VALUE_OVERHEAD_BYTES = 500
"""What a value counts for beyond its own bytes: its name, its expiry and its place in indexes."""

RENEWAL_MARGIN = 1.01
"""A renewal gives a little more time than is asked, so that the next ones need write nothing."""


class KeyValueStore(Protocol):
    """Values by name, within a limit of bytes.

    When the store is full, values are evicted by the rule in `eviction.py`. A pinned value is for
    what cannot be made again, and is never evicted. Each method raises `unavailable` if the store
    cannot be reached.
    """

    async def get_many(
        self, scope: Scope, names: Sequence[str], *, renew_seconds: float = 0
    ) -> list[bytes | None]:
        """Read values in one round trip, and make those found last at least `renew_seconds`."""

    async def put(
        self, scope: Scope, values: Mapping[str, bytes], seconds: float, *, pinned: bool = False
    ) -> None:
        """Write values in one step.

        Pinned values are refused if their scope would then have more pinned than is left for all
        others. A value that is larger than the whole store counts as evicted at once.
        """

    async def replace(
        self, scope: Scope, name: str, expected: bytes, value: bytes, *, pinned: bool = False
    ) -> bool:
        """Write a value only if the name holds `expected`, so that one of several writers wins.

        The value keeps its expiry, and is never refused for lack of room.
        """

    async def delete(self, scope: Scope, name: str) -> None: ...

    async def list_pinned(self, scope: Scope) -> list[bytes]:
        """Read all the pinned values of a scope that has no `holder`, in any order."""

    async def get(self, scope: Scope, name: str) -> bytes | None:
        (value,) = await self.get_many(scope, [name])
        return value


def stored_size(value: bytes) -> int:
    return len(value) + VALUE_OVERHEAD_BYTES


def may_pin(size: int, own_bytes: int, all_bytes: int, max_bytes: int) -> bool:
    """Whether a scope may pin `size` more, given the bytes that it and all scopes have pinned."""
    return own_bytes + size <= max_bytes - (all_bytes + size)


def no_room_to_pin() -> GatewayError:
    reason = "the store is full of what cannot be evicted, such as calls that wait for approval"
    return GatewayError(Code.UNAVAILABLE, f"{reason} (streams.max_shelved_bytes); try again later")


class _Entry(NamedTuple):
    """A value in memory."""

    value: bytes
    scope: Scope
    sizes: EvictionIndex[tuple[Scope, str]]
    expires_at: float
    expiry: Timer


class MemoryKeyValueStore(KeyValueStore):
    """The key-value store of a gateway that writes nothing."""

    def __init__(self, max_bytes: int, on_eviction: OnEviction, clock: Clock) -> None:
        self._max_bytes = max_bytes
        self._on_eviction = on_eviction
        self._clock = clock
        self._entries: dict[tuple[str, str], _Entry] = {}
        self._evictable = EvictionIndex[tuple[Scope, str]]()
        self._pinned = EvictionIndex[tuple[Scope, str]]()

    async def get_many(
        self, scope: Scope, names: Sequence[str], *, renew_seconds: float = 0
    ) -> list[bytes | None]:
        entries = [self._entries.get((scope.namespace, name)) for name in names]
        now = self._clock.monotonic()
        for name, entry in zip(names, entries, strict=True):
            if entry and entry.expires_at < now + renew_seconds:
                seconds = renew_seconds * RENEWAL_MARGIN
                self._set(entry.scope, name, entry.value, seconds, entry.sizes)
        return [entry.value if entry else None for entry in entries]

    async def put(
        self, scope: Scope, values: Mapping[str, bytes], seconds: float, *, pinned: bool = False
    ) -> None:
        size = sum(map(stored_size, values.values()))
        own = self._pinned.size_of(scope)
        if pinned and not may_pin(size, own, self._pinned.size, self._max_bytes):
            raise no_room_to_pin()
        for name, value in values.items():
            self._write(scope, name, value, seconds, pinned)

    async def replace(
        self, scope: Scope, name: str, expected: bytes, value: bytes, *, pinned: bool = False
    ) -> bool:
        entry = self._entries.get((scope.namespace, name))
        if entry is None or entry.value != expected:
            return False
        self._write(scope, name, value, entry.expires_at - self._clock.monotonic(), pinned)
        return True

    async def delete(self, scope: Scope, name: str) -> None:
        self._remove(scope, name)

    async def list_pinned(self, scope: Scope) -> list[bytes]:
        items = self._pinned.items_of(scope)
        return [self._entries[scope.namespace, name].value for _, name in items]

    def _write(self, scope: Scope, name: str, value: bytes, seconds: float, pinned: bool) -> None:
        self._set(scope, name, value, seconds, self._pinned if pinned else self._evictable)
        room = max(0, self._max_bytes - self._pinned.size)
        if not pinned and stored_size(value) > room:
            self._evict(scope, name)
        while self._evictable.size > room:
            self._evict(*self._evictable.next_to_evict())

    def _set(
        self,
        scope: Scope,
        name: str,
        value: bytes,
        seconds: float,
        sizes: EvictionIndex[tuple[Scope, str]],
    ) -> None:
        self._remove(scope, name)
        expiry = self._clock.call_later(seconds, partial(self._remove, scope, name))
        expires_at = self._clock.monotonic() + seconds
        self._entries[scope.namespace, name] = _Entry(value, scope, sizes, expires_at, expiry)
        sizes.add(scope, (scope, name), stored_size(value))

    def _evict(self, scope: Scope, name: str) -> None:
        self._remove(scope, name)
        self._on_eviction(scope.key_name)

    def _remove(self, scope: Scope, name: str) -> None:
        if entry := self._entries.pop((scope.namespace, name), None):
            entry.expiry.cancel()
            entry.sizes.remove(entry.scope, (entry.scope, name))
