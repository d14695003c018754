"""The store for one process: logs in memory, within a budget of bytes and a time of retention."""

import asyncio
import secrets
from collections import Counter, OrderedDict
from typing import TYPE_CHECKING

from gateway.config.schema import StreamSettings
from gateway.core.errors import Code, GatewayError
from gateway.core.shelf import Shelf
from gateway.streams.log import Log
from gateway.streams.shelf import MemoryShelf
from gateway.streams.store import UNREAD_SECONDS, Name, NameTakenError, too_many_open
from gateway.telemetry.observer import Observer

if TYPE_CHECKING:
    from limits.aio.storage import Storage


class MemoryStore:
    def __init__(self, settings: StreamSettings, observer: Observer) -> None:
        self.shelf: Shelf = MemoryShelf(settings.max_shelved_bytes)
        self._settings = settings
        self._observer = observer
        self._logs: dict[str, Log] = {}
        self._expiries: OrderedDict[str, asyncio.TimerHandle] = OrderedDict()  # oldest first
        self._ids_by_name: dict[str, str] = {}
        self._names_by_id: dict[str, str] = {}
        self._open_by_caller: Counter[str] = Counter()
        self._size = 0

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

    async def add(self, log: Log, name: Name | None, max_open: int | None) -> None:
        self._admit(log, name, max_open)
        self._keep(log, name)

    async def find(self, stream_id: str) -> Log | None:
        return self._logs.get(stream_id)

    async def resolve(self, name: str) -> str | None:
        return self._ids_by_name.get(name)

    async def stop(self, log: Log) -> None:
        log.on_stop()

    def shared_counters(self) -> "Storage | None":
        return None

    async def leave(self) -> None:
        pass

    async def aclose(self) -> None:
        for expiry in self._expiries.values():
            expiry.cancel()

    def _admit(self, log: Log, name: Name | None, max_open: int | None) -> None:
        if name and name.once and name.text in self._ids_by_name:
            raise NameTakenError
        if max_open is not None and self._open_by_caller[log.owner.caller_id] >= max_open:
            raise too_many_open(max_open)
        if self._size > self._settings.max_retained_bytes:  # every finished stream is gone already
            message = "open streams fill the gateway's memory budget; try again shortly"
            raise GatewayError(Code.UNAVAILABLE, message)

    def _keep(self, log: Log, name: Name | None) -> None:
        self._logs[log.id] = log
        self._open_by_caller[log.owner.caller_id] += 1
        if name:
            self._ids_by_name[name.text], self._names_by_id[log.id] = log.id, name.text
        self._size += log.size
        log.on_growth = self._on_growth

    def _on_growth(self, log: Log, growth: int) -> None:
        self._size += growth
        if log.ended:
            self._retain(log)
        while self._size > self._settings.max_retained_bytes and self._expiries:
            self._forget(next(iter(self._expiries)))

    def _retain(self, log: Log) -> None:
        caller_id = log.owner.caller_id
        self._open_by_caller[caller_id] -= 1
        if not self._open_by_caller[caller_id]:
            del self._open_by_caller[caller_id]
        seconds = max(self._settings.retention_seconds, 0 if log.ever_read else UNREAD_SECONDS)
        self._expiries[log.id] = asyncio.get_running_loop().call_later(
            seconds, self._forget, log.id
        )
        self._observer.bytes_retained(self._size)

    def _forget(self, stream_id: str) -> None:
        self._expiries.pop(stream_id).cancel()
        self._size -= self._logs.pop(stream_id).size
        name = self._names_by_id.pop(stream_id, None)
        if name and self._ids_by_name.get(name) == stream_id:
            del self._ids_by_name[name]
        self._observer.bytes_retained(self._size)
