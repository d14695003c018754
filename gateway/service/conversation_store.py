"""What one request of a caller's leaves for the next: stored responses and kept turns.

Most values are in their caller's own namespace. A value that is found by an id of ours is in the
namespace of the whole key instead, because the SDKs name no user when they retrieve a response. It
begins with a digest of its owner, and an end user is shown only their own.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress

from gateway.auth.callers import Caller
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError
from gateway.storage.key_value import KeyValueStore, Scope
from gateway.util.lag_tolerant_timers import lag_tolerant_timeout

_WAIT_SECONDS = 2  # for a Redis that has stopped answering, and is not yet known to be away
_READS_AT_ONCE = 16  # bounds how far a read can go past the limit on a request's size
_OWNER_BYTES = 16

Values = list[bytes | None]


class ConversationStore:
    """One request's access to what its caller has stored.

    A read raises `unavailable` if the store is away, and `too_large` once the request and all that
    it refers to are over the limit.
    """

    def __init__(self, key_values: KeyValueStore, caller: Caller, config: Config) -> None:
        self._seconds = config.streams.turn_retention_seconds
        self.is_on = self._seconds > 0
        self.may_have_legacy = config.streams.redis_url is not None
        self.bytes_read = 0
        self._key_values = key_values
        self._caller = caller
        self._max_bytes = config.limits.max_request_bytes

    async def read(self, names: Sequence[str]) -> Values:
        return await self._read(self._caller.scope, names)

    async def write(self, values: Mapping[str, bytes]) -> None:
        await _finish(self._put(self._caller.scope, self._caller.scope, values))

    async def read_by_id(self, names: Sequence[str], *, renew: bool = False) -> Values:
        """Read what `write_by_id` has stored. With `renew`, its retention begins again."""
        owner = self._owner if self._caller.is_end_user else b""
        values = await self._read(self._caller.key_scope, names, self._seconds if renew else 0)
        return [v[_OWNER_BYTES:] if v and v.startswith(owner) else None for v in values]

    async def write_by_id(self, values: Mapping[str, bytes], bulky: Mapping[str, bytes]) -> None:
        """Store values for the whole key to find. Those that are `bulky` are evicted first."""

        def put(holder: str, some: Mapping[str, bytes]) -> Awaitable[None]:
            owned = {name: self._owner + value for name, value in some.items()}
            return self._put(self._caller.key_scope, holder, owned)

        scope = self._caller.scope
        await _finish(asyncio.gather(put(scope, values), put(f"bulk:{scope}", bulky)))

    async def read_legacy(self, names: Sequence[str], *, is_bulky: bool = False) -> Values:
        """Read what release dff10b0 has left in Redis, where each credential had a namespace."""
        caller = self._caller
        namespaces = [caller.id] if caller.grant else caller.former_scopes or [caller.key_scope]
        values: Values = [None] * len(names)
        for namespace in namespaces if self.may_have_legacy else ():
            found = await self._read(f"bulk:{namespace}" if is_bulky else namespace, names)
            values = [value or other for value, other in zip(values, found, strict=True)]
        return values

    @property
    def _owner(self) -> bytes:
        return hashlib.sha256(self._caller.scope.encode()).digest()[:_OWNER_BYTES]

    async def _read(self, namespace: str, names: Sequence[str], renew_seconds: float = 0) -> Values:
        if not self.is_on:
            return [None] * len(names)
        scope = Scope(namespace, self._caller.key_name, f"bulk:{self._caller.scope}")
        values: Values = []
        for start in range(0, len(names), _READS_AT_ONCE):
            some = names[start : start + _READS_AT_ONCE]
            try:
                async with lag_tolerant_timeout(_WAIT_SECONDS):
                    found = await self._key_values.get_many(
                        scope, some, renew_seconds=renew_seconds
                    )
            except TimeoutError:
                reason = "the store did not answer; try again"
                raise GatewayError(Code.UNAVAILABLE, reason) from None
            self._count(sum(len(value) for value in found if value))
            values += found
        return values

    def _count(self, size: int) -> None:
        self.bytes_read += size
        if self.bytes_read > self._max_bytes:
            why = f"with what it refers to, the request is over {self._max_bytes} bytes"
            raise GatewayError(Code.TOO_LARGE, f"{why} (limits.max_request_bytes); send less")

    async def _put(self, namespace: str, holder: str, values: Mapping[str, bytes]) -> None:
        scope = Scope(namespace, self._caller.key_name, holder)
        await self._key_values.put(scope, values, self._seconds)


async def _finish(writing: Awaitable[object]) -> None:
    """Wait for a write, which a job does before it ends, so that no next request can be sooner.

    The job's outcome is settled by then, and neither an outage nor a late Stop changes it.
    """
    with suppress(GatewayError, TimeoutError, asyncio.CancelledError):
        async with lag_tolerant_timeout(_WAIT_SECONDS):
            await writing
