"""The store for one process: logs in memory, within a budget of bytes and a time of retention."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gateway.config.schema import StreamSettings
from gateway.storage.eviction import EvictionIndex, Scope
from gateway.storage.key_value import KeyValueStore, MemoryKeyValueStore
from gateway.streams.log import Log
from gateway.streams.memory_limiter import MemoryLimiter
from gateway.streams.store import UNREAD_SECONDS, DuplicateRequestError, LookupKey, too_many_open
from gateway.util.clock import SYSTEM_CLOCK

if TYPE_CHECKING:
    from limits.aio.storage import Storage

    from gateway.storage.redis.connection import RedisConnection


class MemoryStore:
    def __init__(self, settings: StreamSettings) -> None:
        self.key_values = KeyValueStore(
            MemoryKeyValueStore(settings.max_shelved_bytes, lambda _: None, SYSTEM_CLOCK)
        )
        self.private_values = self.key_values
        self.memory_limiter = MemoryLimiter(settings.max_retained_bytes, self._evict_one)
        self._max_background_bytes = settings.max_background_bytes
        self._logs: dict[str, Log] = {}
        self._expiries: dict[str, asyncio.TimerHandle] = {}
        self._finished = EvictionIndex[str]()
        self._finished_in_background = EvictionIndex[str]()
        self._ids_by_name: dict[str, str] = {}
        self._names_by_id: dict[str, Sequence[LookupKey]] = {}
        self._open_by_caller: Counter[str] = Counter()

    @property
    def is_ready(self) -> bool:
        return True

    @property
    def has_readers(self) -> bool:
        return any(log.readers for log in self._logs.values())

    async def start(self) -> None:
        pass

    def new_id(self) -> str:
        return f"s_{secrets.token_urlsafe(16)}"

    async def add(self, log: Log, names: Sequence[LookupKey], max_open: int | None) -> None:
        self._admit(log, names, max_open)
        self._keep(log, names)

    async def find(self, stream_id: str) -> Log | None:
        return self._logs.get(stream_id)

    async def resolve(self, names: Sequence[str]) -> str | None:
        return next(filter(None, map(self._ids_by_name.get, names)), None)

    async def ending_of(self, log: Log) -> bytes | None:
        return log.records[-1] if log.ended else None

    async def stop(self, log: Log) -> None:
        log.on_stop()

    def shared_counters(self) -> "Storage | None":
        return None

    def shared_connection(self) -> "RedisConnection | None":
        return None

    async def leave(self) -> None:
        pass

    async def aclose(self) -> None:
        for expiry in self._expiries.values():
            expiry.cancel()

    def _admit(self, log: Log, names: Sequence[LookupKey], max_open: int | None) -> None:
        if any(name.once and name.text in self._ids_by_name for name in names):
            raise DuplicateRequestError
        if max_open is not None and self._open_by_caller[log.owner.caller_id] >= max_open:
            raise too_many_open(max_open)

    def _keep(self, log: Log, names: Sequence[LookupKey]) -> None:
        self._logs[log.id] = log
        self._open_by_caller[log.owner.caller_id] += 1
        self._names_by_id[log.id] = names
        self._ids_by_name.update((name.text, log.id) for name in names)
        self.memory_limiter.change(log.size)
        log.on_growth = self._on_growth

    def _on_growth(self, log: Log, growth: int) -> None:
        if log.ended:
            self._retain(log)
        self.memory_limiter.change(growth)

    def _retain(self, log: Log) -> None:
        caller_id = log.owner.caller_id
        self._open_by_caller[caller_id] -= 1
        if not self._open_by_caller[caller_id]:
            del self._open_by_caller[caller_id]
        seconds = max(log.retention.retention_seconds, 0 if log.ever_read else UNREAD_SECONDS)
        self._expiries[log.id] = asyncio.get_running_loop().call_later(
            seconds, self._forget, log.id
        )
        self._eviction_of(log).add(Scope(caller_id), log.id, log.size)
        while self._finished_in_background.size > self._max_background_bytes:
            self._evict_from(self._finished_in_background)

    def _evict_one(self) -> bool:
        """A background stream goes last, since its client may have yet to read it."""
        return self._evict_from(self._finished) or self._evict_from(self._finished_in_background)

    def _evict_from(self, eviction: EvictionIndex[str]) -> bool:
        if has_any := eviction.size > 0:
            self._forget(eviction.next_to_evict())
        return has_any

    def _forget(self, stream_id: str) -> None:
        log = self._logs.pop(stream_id)
        self._expiries.pop(stream_id).cancel()
        self._eviction_of(log).remove(Scope(log.owner.caller_id), stream_id)
        self.memory_limiter.change(-log.size)
        for name in self._names_by_id.pop(stream_id):
            if self._ids_by_name.get(name.text) == stream_id:
                del self._ids_by_name[name.text]

    def _eviction_of(self, log: Log) -> EvictionIndex[str]:
        return self._finished_in_background if log.retention.is_background else self._finished
