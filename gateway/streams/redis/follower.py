"""Following other replicas' streams for the readers that came here.

Each such stream has one mirror, and one blocked XREAD feeds them all, together with this replica's
inbox. Owners are told which of their streams have readers here, as a whole set each time, so a lost
or repeated report does no harm.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from gateway.streams import records
from gateway.streams.log import Log
from gateway.streams.redis.link import ENDED, Batch, Link, Mirror, key

_BLOCK_MILLISECONDS = 1000
_OUTAGE_PAUSE_SECONDS = 0.25
# After a restart of Redis every lease is missing, and owners need a moment to come back.
_LOST_AFTER_SECONDS = 5


class Follower:
    def __init__(
        self, link: Link, retention_seconds: float, on_message: Callable[[dict[bytes, bytes]], None]
    ) -> None:
        self._link = link
        self._retention_seconds = retention_seconds
        self._on_message = on_message
        self._mirrors: WeakValueDictionary[str, Mirror] = WeakValueDictionary()
        self._followed: dict[str, Mirror] = {}
        self._owners_to_tell: set[str] = set()
        self._has_news = asyncio.Event()

    async def find(self, stream_id: str) -> Mirror | None:
        if mirror := self._followed.get(key("stream", stream_id)):
            return mirror
        entries: Any = await self._link.redis.xrange(key("stream", stream_id), count=1)
        if not entries:
            return None
        mirror = self._mirrors.setdefault(stream_id, Mirror(stream_id, entries[0][1][b"header"]))
        mirror.on_audience = self._on_audience
        _take(mirror, *entries[0])
        return mirror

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
            me = self._link.replica
            reports = [
                (owner, {"from": me, "reading": " ".join(reading[owner])}) for owner in owners
            ]
            with self._link.watching_for_outage():
                # The last message ends our own XREAD, so that the next one has the new streams.
                await self._link.tell([*reports, (me, {"wake": ""})])

    async def read(self) -> None:
        while True:
            with self._link.watching_for_outage():
                await self._read_once()
                continue
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)

    async def end_lost_streams(self) -> None:
        mirrors = list(self._followed.values())
        pipeline = self._link.redis.pipeline(transaction=False)
        for mirror in mirrors:
            pipeline.exists(key("replica", mirror.replica), key("stream", mirror.id))
        now = time.monotonic()
        for mirror, found in zip(mirrors, await pipeline.execute(), strict=True):
            mirror.ownerless_since = None if found == 2 else mirror.ownerless_since or now
            since = max(mirror.ownerless_since or now, self._link.changed_at)
            if now - since >= _LOST_AFTER_SECONDS:
                await self._end_lost(mirror)

    async def _end_lost(self, mirror: Mirror) -> None:
        """In Redis, so that every replica gives the same ending."""
        first = len(mirror.records)
        ending = records.encode_ending(mirror.id.encode(), mirror.ending_if_lost)
        batch = Batch(mirror, first, [ending], True, max(1, self._retention_seconds))
        (held,) = await self._link.append([batch])
        if held != ENDED and held < first:  # Redis has lost the stream too
            mirror.end(mirror.ending_if_lost)

    async def _read_once(self) -> None:
        inbox = key("inbox", self._link.replica)
        cursors: Any = {name: mirror.cursor for name, mirror in self._followed.items()}
        cursors[inbox] = b"0-0"  # a message is deleted once it has been read
        replies: Any = await self._link.redis.xread(cursors, count=100, block=_BLOCK_MILLISECONDS)
        batches = {name.decode(): entries for name, entries in replies}
        messages = dict(batches.pop(inbox, ()))
        for name, entries in batches.items():
            if mirror := self._followed.get(name):
                for entry_id, fields in entries:
                    _take(mirror, entry_id, fields)
        for fields in messages.values():
            self._on_message(fields)
        if messages:
            await self._link.redis.xdel(inbox, *messages)

    def _on_audience(self, mirror: Log) -> None:
        assert isinstance(mirror, Mirror)
        name = key("stream", mirror.id)
        wanted = bool(mirror.readers) and not mirror.ended
        if wanted == (name in self._followed):
            return
        if wanted:
            self._followed[name] = mirror
        else:
            del self._followed[name]
        self._owners_to_tell.add(mirror.replica)
        self._has_news.set()


def _take(mirror: Mirror, entry_id: bytes, fields: dict[bytes, bytes]) -> None:
    """A log that was written anew is batched differently, so records are taken by their number."""
    count, ended = map(int, entry_id.split(b"-"))
    batch = records.split(fields[b"frames"])
    missing = count - len(mirror.records)
    if 0 < missing <= len(batch):
        mirror.cursor = entry_id
        mirror.extend(batch[-missing:], ends=bool(ended))
    elif ended and missing <= 0:  # declared lost by a replica that had seen less of it
        mirror.extend(batch[-1:], ends=True)
