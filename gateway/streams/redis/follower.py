"""Following other replicas' streams for the readers that came here.

Each such stream has one mirror, and one blocked XREAD feeds them all, together with this replica's
inbox. Owners are told which of their streams have readers here, as a whole set each time, so a lost
or repeated report does no harm.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from gateway.model.limits import MIB
from gateway.storage.redis.connection import RedisConnection
from gateway.storage.redis.keys import key
from gateway.streams import records
from gateway.streams.log import Log
from gateway.streams.memory_limiter import MemoryLimiter
from gateway.streams.redis.commands import ENDED, Batch, Commands
from gateway.streams.redis.entries import read_entry_id
from gateway.streams.redis.mirror import FAR_BEHIND, Mirror

SETTLING_SECONDS = 5
"""After a restart of Redis every lease and stream is missing, until owners write them again."""

_BLOCK_MILLISECONDS = 1000
_BLOCK_FOR_READERS_MILLISECONDS = 20  # while a mirror waits for its readers to catch up
_OUTAGE_PAUSE_SECONDS = 0.25
_REPLY_BYTES = 2 * MIB
_FEWEST_ENTRIES, _MOST_ENTRIES = 2, 128


class Follower:
    def __init__(
        self,
        connection: RedisConnection,
        memory_limiter: MemoryLimiter,
        retention_seconds: float,
        on_message: Callable[[dict[bytes, bytes]], None],
    ) -> None:
        self._connection = connection
        self._for_loops = Commands(connection.for_loops, connection.replica)
        self._for_requests = Commands(connection.redis, connection.replica)
        self._memory_limiter = memory_limiter
        self._retention_seconds = retention_seconds
        self._on_message = on_message
        self._mirrors: WeakValueDictionary[str, Mirror] = WeakValueDictionary()
        self._followed: dict[str, Mirror] = {}
        self._owners_to_tell: set[str] = set()
        self._has_news = asyncio.Event()
        self._entries_a_stream = _FEWEST_ENTRIES

    async def find(self, stream_id: str) -> Mirror | None:
        if mirror := self._followed.get(key("stream", stream_id)):
            return mirror
        if (found := await self._for_requests.look(stream_id)) is None:
            return None
        header, last_entry_id = found
        new = Mirror(stream_id, header, self._retention_seconds)
        mirror = self._mirrors.setdefault(stream_id, new)
        mirror.on_audience = self._on_audience
        mirror.on_growth = lambda _, growth: self._memory_limiter.change(growth)
        mirror.learn_of(last_entry_id)
        return mirror

    async def ending_of(self, mirror: Mirror) -> bytes | None:
        await self._end_orphans([mirror], self._for_requests)
        entries: Any = await self._connection.redis.xrevrange(key("stream", mirror.id), count=1)
        for entry_id, fields in entries:
            if read_entry_id(entry_id)[1]:
                return records.split(fields[b"frames"])[-1]
        return None

    def release_readers(self) -> None:
        for mirror in list(self._followed.values()):
            mirror.release_readers()

    def report_again(self) -> None:
        """An owner forgets readers that it has not heard of for a while."""
        self._owners_to_tell.update(mirror.replica for mirror in self._followed.values())
        if self._owners_to_tell:
            self._has_news.set()

    async def report(self) -> None:
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            owners, self._owners_to_tell = self._owners_to_tell, set()
            reading = defaultdict(list)
            for mirror in self._followed.values():
                reading[mirror.replica].append(mirror.id)
            me = self._connection.replica
            reports = [
                (owner, {"from": me, "reading": " ".join(reading[owner])}) for owner in owners
            ]
            with self._connection.watching_for_outage():
                # The last message ends our own XREAD, so that the next one has the new streams.
                await self._for_loops.tell([*reports, (me, {"wake": ""})])

    async def read(self) -> None:
        while True:
            with self._connection.watching_for_outage():
                await self._read_once()
                continue
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)

    async def end_lost_streams(self) -> None:
        await self._end_orphans(list(self._followed.values()), self._for_loops)

    async def keep_streams_for_slow_readers(self) -> None:
        waiting = [mirror.id for mirror in self._followed.values() if mirror.is_ahead_of_readers]
        await self._for_loops.keep_for_readers(waiting)

    async def _end_orphans(self, mirrors: Sequence[Mirror], commands: Commands) -> None:
        """In Redis, so that every replica gives the same ending."""
        if not mirrors or self._connection.steady_seconds < SETTLING_SECONDS:
            return
        positions = await commands.orphans([(mirror.replica, mirror.id) for mirror in mirrors])
        orphans = [mirrors[position] for position in positions]
        while orphans:
            batches = list(map(_last_batch, orphans))
            counts = await commands.append(batches)
            behind = []
            for mirror, batch, held in zip(orphans, batches, counts, strict=True):
                if held > batch.first:
                    mirror.known = held
                    behind.append(mirror)
                elif held != ENDED and mirror.readers:  # Redis has lost the stream too
                    mirror.end(mirror.ending_if_lost)
            orphans = behind

    async def _read_once(self) -> None:
        inbox = key("inbox", self._connection.replica)
        wanting = {name: m for name, m in self._followed.items() if not m.is_ahead_of_readers}
        cursors: Any = {name: mirror.cursor for name, mirror in wanting.items()}
        cursors[inbox] = b"0-0"  # a message is deleted once it has been read
        all_want = len(wanting) == len(self._followed)
        block = _BLOCK_MILLISECONDS if all_want else _BLOCK_FOR_READERS_MILLISECONDS
        if any(mirror.known - mirror.count > FAR_BEHIND for mirror in wanting.values()):
            self._entries_a_stream = min(self._entries_a_stream, _MOST_ENTRIES // len(wanting) or 1)
        replies: Any = await self._connection.for_loops.xread(
            cursors, self._entries_a_stream, block
        )
        batches = {name.decode(): entries for name, entries in replies}
        messages = dict(batches.pop(inbox, ()))
        self._take(batches)
        for fields in messages.values():
            self._on_message(fields)
        if messages:
            await self._connection.for_loops.xdel(inbox, *messages)

    def _take(self, batches: dict[str, Any]) -> None:
        size = 0
        for name, entries in batches.items():
            for entry_id, fields in entries:
                size += len(fields[b"frames"])
                if mirror := self._followed.get(name):
                    mirror.take(entry_id, fields[b"frames"])
        # XREAD counts entries, which hold one token or a thousand, so the count follows their size.
        wanted = self._entries_a_stream * 2 if size < _REPLY_BYTES else self._entries_a_stream // 2
        self._entries_a_stream = max(_FEWEST_ENTRIES, min(wanted, _MOST_ENTRIES))

    def _on_audience(self, mirror: Log) -> None:
        assert isinstance(mirror, Mirror)
        name = key("stream", mirror.id)
        has_moved = mirror.follow_readers()
        wanted = bool(mirror.readers) and not mirror.ended
        if wanted == (name in self._followed) and not has_moved:
            return
        if wanted:
            self._followed[name] = mirror
        else:
            del self._followed[name]
        self._owners_to_tell.add(mirror.replica)
        self._has_news.set()


def _last_batch(mirror: Mirror) -> Batch:
    ending = records.encode_ending(mirror.id.encode(), mirror.ending_if_lost)
    return Batch(mirror, mirror.known, [ending], True, max(1, mirror.retention.retention_seconds))
