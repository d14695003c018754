"""Suspensions: the keys and end users whom an operator has barred from starting streams.

They are one pinned value in the store, so they last through a restart and hold on every replica.
Each process trusts its copy for a moment, which spares most requests a read. A change waits out
that moment before it returns, and from then on no process can act on the old list.
"""

import asyncio
import math
import time

from typing_extensions import TypedDict

from gateway.auth.callers import Caller
from gateway.model.errors import Code, GatewayError
from gateway.storage.key_value import KeyValueStore, Scope
from gateway.telemetry.activity import timestamp
from gateway.util import jsonio
from gateway.util.lag_tolerant_timers import lag_tolerant_timeout

_SCOPE, _NAME = Scope("operators"), "suspensions"
_LASTS_SECONDS = 100 * 365 * 86_400
_TRUST_SECONDS = 1
_REFRESH_SECONDS = 0.4  # so early that on a full core, too, only the request that reads must wait
_WAIT_SECONDS = 1
_MAX_COUNT = 10_000

_Whom = tuple[str, str | None]


class Suspension(TypedDict):
    """A suspended key, or one suspended end user of a key."""

    key: str
    subject: str | None
    since: str


class Suspensions:
    """One process's view of the suspensions."""

    def __init__(self, key_values: KeyValueStore) -> None:
        self._key_values = key_values
        self._stored: bytes | None = None
        self._suspensions: dict[_Whom, Suspension] = {}
        self._read_at = -math.inf
        # A lock would let one request through in each turn of the loop, and a full core has few.
        self._refreshed: asyncio.Event | None = None

    async def check(self, caller: Caller) -> None:
        """Refuse a suspended caller. While the store is away, the last known list holds."""
        asked_at = time.monotonic()
        while self._refreshed and asked_at > self._read_at + _TRUST_SECONDS:
            await self._refreshed.wait()
        if not self._refreshed and asked_at > self._read_at + _REFRESH_SECONDS:
            await self._refresh()
        for subject in None, caller.subject:
            if (caller.key_name, subject) in self._suspensions:
                whom = "user" if subject else "key"
                raise GatewayError(Code.FORBIDDEN, f"an operator has suspended this {whom}")

    async def current(self) -> list[Suspension]:
        await self._read()
        return list(self._suspensions.values())

    async def change(self, key_name: str, subject: str | None, *, is_suspended: bool) -> None:
        """Suspend a key or one of its users, or lift that, and wait until every process knows."""
        whom = key_name, subject
        await self._read()
        while (whom in self._suspensions) != is_suspended:  # another change may have come between
            entries = [entry for other, entry in self._suspensions.items() if other != whom]
            if is_suspended:
                entries.append(
                    Suspension(key=key_name, subject=subject, since=timestamp(time.time()))
                )
            await self._write(entries)
            await asyncio.sleep(_TRUST_SECONDS)
            await self._read()

    async def _refresh(self) -> None:
        self._refreshed = refreshed = asyncio.Event()
        try:
            await self._read()
        except GatewayError:
            self._read_at = time.monotonic()
        finally:
            self._refreshed = None
            refreshed.set()

    async def _read(self) -> None:
        asked_at = time.monotonic()
        try:
            async with lag_tolerant_timeout(_WAIT_SECONDS):
                stored = await self._key_values.get(_SCOPE, _NAME)
        except TimeoutError:
            raise GatewayError(Code.UNAVAILABLE, "the store did not answer; try again") from None
        if stored != self._stored:
            entries: list[Suspension] = jsonio.loads(stored or b"[]")
            self._suspensions = {(entry["key"], entry["subject"]): entry for entry in entries}
        self._stored, self._read_at = stored, asked_at

    async def _write(self, entries: list[Suspension]) -> None:
        if len(entries) > _MAX_COUNT:
            reason = f"there are {_MAX_COUNT} suspensions already; lift some, or suspend the key"
            raise GatewayError(Code.INVALID_REQUEST, reason)
        value = jsonio.dumps(entries)
        if self._stored is None:
            await self._key_values.put(_SCOPE, {_NAME: value}, _LASTS_SECONDS, pinned=True)
        else:
            await self._key_values.replace(_SCOPE, _NAME, self._stored, value, pinned=True)
