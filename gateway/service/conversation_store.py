"""What the formats keep on the shelf from one request of a caller's to the next."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from gateway.auth.callers import Caller
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError
from gateway.storage.key_value import KeyValueStore
from gateway.util.timeouts import lag_tolerant_timeout

_WAIT_SECONDS = 2  # for a Redis that has stopped answering, and is not yet known to be away
_READS_AT_ONCE = 8


class Key(NamedTuple):
    name: str
    is_bulky: bool = False
    """A full shelf takes from whoever holds most. Bulky values are held apart, so they go first."""


class ConversationStore:
    """One request's use of the shelf."""

    def __init__(self, key_values: KeyValueStore, caller: Caller, config: Config) -> None:
        self._seconds = config.streams.turn_retention_seconds
        self.is_on = self._seconds > 0
        self.bytes_read = 0
        self._key_values = key_values
        self._caller_id = caller.credential_id if not caller.grant else caller.id
        self._max_bytes = config.limits.max_request_bytes

    async def recall(self, keys: Sequence[Key]) -> list[bytes | None]:
        """Raises `unavailable` if the shelf is away."""
        if not self.is_on:
            return [None] * len(keys)
        values: list[bytes | None] = []
        for start in range(0, len(keys), _READS_AT_ONCE):
            some = await self._read(keys[start : start + _READS_AT_ONCE])
            self.count(sum(len(value) for value in some if value))
            values += some
        return values

    def count(self, size: int) -> None:
        self.bytes_read += size
        if self.bytes_read > self._max_bytes:
            why = f"with what it refers to, the request is over {self._max_bytes} bytes"
            raise GatewayError(Code.TOO_LARGE, f"{why} (limits.max_request_bytes); send less")

    async def keep(self, values: Mapping[Key, bytes]) -> None:
        """For a job to await before it ends, so that the caller's next request cannot be sooner.

        The job's outcome is settled by then, and neither an outage nor a late Stop changes it.
        """
        with suppress(GatewayError, TimeoutError, asyncio.CancelledError):
            async with lag_tolerant_timeout(_WAIT_SECONDS):
                for key, value in values.items():
                    await self._key_values.put(self._holder(key), key.name, value, self._seconds)

    async def _read(self, keys: Sequence[Key]) -> list[bytes | None]:
        try:
            async with lag_tolerant_timeout(_WAIT_SECONDS):
                return await asyncio.gather(
                    *(self._key_values.get(self._holder(key), key.name) for key in keys)
                )
        except TimeoutError:
            raise GatewayError(Code.UNAVAILABLE, "the store did not answer; try again") from None

    def _holder(self, key: Key) -> str:
        return f"bulk:{self._caller_id}" if key.is_bulky else self._caller_id
