"""Small values that outlive a stream, and that every replica can read."""

from typing import Protocol


class Shelf(Protocol):
    """Each method raises `unavailable` if the store cannot be reached.

    A name belongs to one caller, and no other can read it. The shelf has a budget of bytes, so a
    value may be gone before its time: whoever holds most loses their oldest first.
    """

    async def get(self, caller_id: str, name: str) -> bytes | None: ...

    async def put(self, caller_id: str, name: str, value: bytes, seconds: float) -> None: ...

    async def replace(self, caller_id: str, name: str, expected: bytes, value: bytes) -> bool:
        """Only if the name holds `expected`, so that one of several racing requests succeeds."""
