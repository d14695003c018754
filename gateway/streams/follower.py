"""Following other processes' streams for the readers that came here, and hearing of theirs.

Each such stream has one mirror, and one loop feeds them all. The same loop brings the messages for
this process: Stop, and how many readers its streams have elsewhere. Those counts are sent again at
every tick, so a lost or repeated one does no harm, and a new owner soon has them too.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from gateway.storage.health import UnreachableError
from gateway.streams.backends.base import STOP, Backend, StoredStream
from gateway.streams.log import Log
from gateway.streams.memory_limiter import MemoryLimiter
from gateway.streams.mirror import Mirror

_WAIT_SECONDS = 1
_WAIT_FOR_READERS_SECONDS = 0.02  # while a mirror waits for its readers to catch up
_OUTAGE_PAUSE_SECONDS = 0.25
# Another process's silence is counted in our own ticks, which slow down when we are too busy to
# read its messages.
_SILENT_TICKS = 10


class Follower:
    """This process's mirrors, and its count of readers in other processes."""

    def __init__(
        self, backend: Backend, memory_limiter: MemoryLimiter, own_log: Callable[[str], Log | None]
    ) -> None:
        self._backend = backend
        self._memory_limiter = memory_limiter
        self._own_log = own_log
        self._mirrors: WeakValueDictionary[str, Mirror] = WeakValueDictionary()
        self._followed: dict[str, Mirror] = {}
        self._to_report: dict[str, int] = {}
        self._has_news = asyncio.Event()
        self._ticks = 0
        # For each stream of ours and each other process: its readers, and when we last heard so.
        self._readers_elsewhere: dict[str, dict[str, tuple[int, int]]] = {}

    def followed(self, stream_id: str) -> Mirror | None:
        return self._followed.get(stream_id)

    def mirror_of(self, stored: StoredStream) -> Mirror:
        mirror = self._mirrors.setdefault(stored.header.id, Mirror(stored.header))
        mirror.on_readers = self._on_readers
        mirror.on_growth = lambda _, growth: self._memory_limiter.change(growth)
        mirror.learn_length(stored.length, has_ended=stored.has_ended)
        return mirror

    def disconnect_readers(self) -> None:
        for mirror in list(self._followed.values()):
            mirror.disconnect_readers()

    async def read(self) -> None:
        """Feed the mirrors and take the messages, until cancelled."""
        while True:
            try:
                await self._read_once()
            except UnreachableError:
                await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)

    async def report(self) -> None:
        """Tell owners of their readers here, until cancelled."""
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            counts, self._to_report = self._to_report, {}
            replica = self._backend.replica
            with suppress(UnreachableError):
                await self._backend.send({id_: f"{replica} {n}" for id_, n in counts.items()})

    async def tick(self, *, is_settled: bool) -> None:
        """Renew our reports, and once the store has settled, act on what is missing from it."""
        for mirror in self._followed.values():
            if count := mirror.reader_count:
                self._to_report[mirror.id] = count
                self._has_news.set()
        if self._followed:
            slow = [mirror.id for mirror in self._followed.values() if mirror.is_ahead_of_readers]
            for stream_id in await self._backend.keep(list(self._followed), slow):
                if is_settled and (gone := self._followed.get(stream_id)):
                    gone.end(gone.ending_if_lost)

    def forget_silent_readers(self) -> None:
        self._ticks += 1
        for stream_id in list(self._readers_elsewhere):
            self._count_readers(stream_id)

    async def _read_once(self) -> None:
        starts = {m.id: m.count for m in self._followed.values() if not m.is_ahead_of_readers}
        wait = _WAIT_SECONDS if len(starts) == len(self._followed) else _WAIT_FOR_READERS_SECONDS
        chunks, messages = await self._backend.follow(starts, wait)
        for stream_id, found in chunks.items():
            for chunk in found:
                if mirror := self._followed.get(stream_id):
                    mirror.take(chunk)
        for stream_id, message in messages:
            self._on_message(stream_id, message)

    def _on_message(self, stream_id: str, message: str) -> None:
        if message != STOP:
            replica, count = message.split()
            self._readers_elsewhere.setdefault(stream_id, {})[replica] = int(count), self._ticks
            self._count_readers(stream_id)
        elif log := self._own_log(stream_id):
            log.stop()

    def _count_readers(self, stream_id: str) -> None:
        oldest, reports = self._ticks - _SILENT_TICKS, self._readers_elsewhere.pop(stream_id)
        if reports := {name: (n, at) for name, (n, at) in reports.items() if n and at > oldest}:
            self._readers_elsewhere[stream_id] = reports
        if log := self._own_log(stream_id):
            log.set_readers_elsewhere(sum(count for count, _ in reports.values()))

    def _on_readers(self, mirror: Log) -> None:
        assert isinstance(mirror, Mirror)
        mirror.follow_readers()
        if mirror.readers and not mirror.ended:
            self._followed[mirror.id] = mirror
        else:
            self._followed.pop(mirror.id, None)
        self._to_report[mirror.id] = mirror.reader_count
        self._has_news.set()
