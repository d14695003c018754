"""The shelf of one process."""

import asyncio

from gateway.streams.holdings import Holdings

_OVERHEAD_BYTES = 500  # a value's timer, and its place in three tables


class MemoryShelf:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._values: dict[tuple[str, str], tuple[bytes, asyncio.TimerHandle]] = {}
        self._holdings = Holdings()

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
        self._holdings.add(caller_id, name, len(name) + len(value) + _OVERHEAD_BYTES)
        while self._holdings.size > self._max_bytes and (oldest := self._holdings.first_to_go()):
            self._forget(*oldest)

    def _forget(self, caller_id: str, name: str) -> None:
        self._values.pop((caller_id, name))[1].cancel()
        self._holdings.remove(caller_id, name)
