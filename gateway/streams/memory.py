"""The store for one process: logs in memory, within a budget of bytes and a time of retention."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gateway.config.schema import StreamSettings
from gateway.core.shelf import Shelf
from gateway.streams.allowance import Allowance
from gateway.streams.holdings import Holdings
from gateway.streams.log import Log
from gateway.streams.shelf import MemoryShelf
from gateway.streams.store import UNREAD_SECONDS, Name, NameTakenError, too_many_open

if TYPE_CHECKING:
    from limits.aio.storage import Storage

    from gateway.streams.redis.link import Link


class MemoryStore:
    def __init__(self, settings: StreamSettings) -> None:
        self.shelf: Shelf = MemoryShelf(settings.max_shelved_bytes)
        self.allowance = Allowance(settings.max_retained_bytes, self._evict_one)
        self._max_background_bytes = settings.max_background_bytes
        self._logs: dict[str, Log] = {}
        self._expiries: dict[str, asyncio.TimerHandle] = {}
        self._finished = Holdings()
        self._finished_in_background = Holdings()
        self._ids_by_name: dict[str, str] = {}
        self._names_by_id: dict[str, Sequence[Name]] = {}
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

    async def add(self, log: Log, names: Sequence[Name], max_open: int | None) -> None:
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

    def shared_link(self) -> "Link | None":
        return None

    async def leave(self) -> None:
        pass

    async def aclose(self) -> None:
        for expiry in self._expiries.values():
            expiry.cancel()

    def _admit(self, log: Log, names: Sequence[Name], max_open: int | None) -> None:
        if any(name.once and name.text in self._ids_by_name for name in names):
            raise NameTakenError
        if max_open is not None and self._open_by_caller[log.owner.caller_id] >= max_open:
            raise too_many_open(max_open)

    def _keep(self, log: Log, names: Sequence[Name]) -> None:
        self._logs[log.id] = log
        self._open_by_caller[log.owner.caller_id] += 1
        self._names_by_id[log.id] = names
        self._ids_by_name.update((name.text, log.id) for name in names)
        self.allowance.change(log.size)
        log.on_growth = self._on_growth

    def _on_growth(self, log: Log, growth: int) -> None:
        if log.ended:
            self._retain(log)
        self.allowance.change(growth)

    def _retain(self, log: Log) -> None:
        caller_id = log.owner.caller_id
        self._open_by_caller[caller_id] -= 1
        if not self._open_by_caller[caller_id]:
            del self._open_by_caller[caller_id]
        seconds = max(log.keeping.retention_seconds, 0 if log.ever_read else UNREAD_SECONDS)
        self._expiries[log.id] = asyncio.get_running_loop().call_later(
            seconds, self._forget, log.id
        )
        self._holdings_of(log).add(caller_id, log.id, log.size)
        while self._finished_in_background.size > self._max_background_bytes:
            self._evict_from(self._finished_in_background)

    def _evict_one(self) -> bool:
        """A background stream goes last, since its client may have yet to read it."""
        return self._evict_from(self._finished) or self._evict_from(self._finished_in_background)

    def _evict_from(self, holdings: Holdings) -> bool:
        if victim := holdings.first_to_go():
            self._forget(victim[1])
        return victim is not None

    def _forget(self, stream_id: str) -> None:
        log = self._logs.pop(stream_id)
        self._expiries.pop(stream_id).cancel()
        self._holdings_of(log).remove(log.owner.caller_id, stream_id)
        self.allowance.change(-log.size)
        for name in self._names_by_id.pop(stream_id):
            if self._ids_by_name.get(name.text) == stream_id:
                del self._ids_by_name[name.text]

    def _holdings_of(self, log: Log) -> Holdings:
        return self._finished_in_background if log.keeping.is_background else self._finished
