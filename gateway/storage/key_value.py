"""The key-value store: values that belong to one caller, expire, and outlive a stream."""

import asyncio
from typing import Protocol

from gateway.storage.eviction import EvictionIndex


class KeyValueStore(Protocol):
    """Each method raises `unavailable` if the store cannot be reached.

    A name belongs to one caller, and no other can read it. The shelf has a budget of bytes, so a
    value may be gone before its time: whoever holds most loses their oldest first.
    """

    async def get(self, caller_id: str, name: str) -> bytes | None: ...

    async def put(self, caller_id: str, name: str, value: bytes, seconds: float) -> None: ...

    async def replace(self, caller_id: str, name: str, expected: bytes, value: bytes) -> bool:
        """Only if the name holds `expected`, so that one of several racing requests succeeds."""


_OVERHEAD_BYTES = 500  # a value's timer, and its place in three tables


class MemoryKeyValueStore:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._values: dict[tuple[str, str], tuple[bytes, asyncio.TimerHandle]] = {}
        self._eviction = EvictionIndex()

    async def get(self, caller_id: str, name: str) -> bytes | None:
        value, _ = self._values.get((caller_id, name), (None, None))
        return value

    async def put(self, caller_id: str, name: str, value: bytes, seconds: float) -> None:
        self._keep(caller_id, name, value, asyncio.get_running_loop().time() + seconds)

    async def replace(self, caller_id: str, name: str, expected: bytes, value: bytes) -> bool:
        held = self._values.get((caller_id, name))
        if held is None or held[0] != expected:
            return False
        self._keep(caller_id, name, value, held[1].when())
        return True

    def _keep(self, caller_id: str, name: str, value: bytes, until: float) -> None:
        if (caller_id, name) in self._values:
            self._forget(caller_id, name)
        expiry = asyncio.get_running_loop().call_at(until, self._forget, caller_id, name)
        self._values[caller_id, name] = value, expiry
        self._eviction.add(caller_id, name, len(name) + len(value) + _OVERHEAD_BYTES)
        while self._eviction.size > self._max_bytes and (oldest := self._eviction.first_to_go()):
            self._forget(*oldest)

    def _forget(self, caller_id: str, name: str) -> None:
        self._values.pop((caller_id, name))[1].cancel()
        self._eviction.remove(caller_id, name)
