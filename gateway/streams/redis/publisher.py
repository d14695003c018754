"""Copying this replica's logs to Redis.

Readers here never wait for it. One script call carries the new records of many streams, and answers
with what Redis holds of each, so after an outage or a loss of data the copy catches up by itself.

A round gives each stream that is behind one batch. On a full core that can take many slow calls, so
the streams that someone follows from another replica go in every call, out of turn.
"""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from gateway.model.limits import MIB
from gateway.storage.redis.connection import RedisConnection
from gateway.streams.log import Log
from gateway.streams.redis.commands import ENDED, Batch, Claims, Commands
from gateway.streams.store import UNREAD_SECONDS, LookupKey, too_many_open

_GATHER_SECONDS = 0.1  # only for streams that nobody follows from another replica
_RENEW_SECONDS = 20
_ENDING_LAG_SECONDS = 0.15
_MAX_RECORDS_A_BATCH = 1000
_MAX_BYTES_A_BATCH = 64 * 1024  # a reader that resumes is sent the whole batch that it resumes in
_MAX_BYTES_A_QUEUE = 2 * MIB  # in one call


@dataclass(slots=True)
class _Copy:
    log: Log
    claims: Claims
    sent: int = 0
    sent_at: float = 0
    expires_at: float | None = None  # once the log has ended


class Publisher:
    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._for_loops = Commands(connection.for_loops, connection.replica)
        self._for_requests = Commands(connection.redis, connection.replica)
        self._copies: dict[str, _Copy] = {}
        self._behind: dict[str, _Copy] = {}
        self._awaited: dict[str, _Copy] = {}  # those behind that are read elsewhere
        self._to_delete: set[str] = set()
        self._has_work = asyncio.Event()
        self._is_urgent = asyncio.Event()
        self._flushing = asyncio.Lock()

    async def add(self, log: Log, names: Sequence[LookupKey], max_open: int | None) -> None:
        """Write a new log's start, so that its id is known everywhere before a client has it."""
        copy = _Copy(log, Claims(log, names, max_open, time.time()))
        start = self._batch(copy)._replace(records=log.records)
        with self._connection.watching_for_outage():
            if not await self._for_requests.open(start, copy.claims):
                # A client has its ending before Redis does, and may ask for its next round at once.
                await asyncio.sleep(_ENDING_LAG_SECONDS)
                if not await self._for_requests.open(start, copy.claims):
                    raise too_many_open(max_open or 0)
        # If Redis was away, the next append finds that it holds nothing, and starts from the top.
        copy.sent, copy.sent_at = len(log.records), time.monotonic()
        self._copies[log.id] = copy

    def forget(self, stream_id: str) -> None:
        """Most copies are left to expire, but two kinds must go now.

        A background stream would stay for a day, outside any replica's budget. And one whose ending
        will now never be written would keep other replicas' readers waiting.
        """
        copy = self._copies.pop(stream_id)
        is_stranded = copy.sent < len(copy.log.records) and not self._connection.is_up
        if copy.log.retention.is_background or is_stranded:
            self._behind.pop(stream_id, None)
            self._awaited.pop(stream_id, None)
            self._to_delete.add(stream_id)
            self._has_work.set()

    def notice(self, log: Log) -> None:
        copy = self._copies[log.id]
        if log.ended and copy.expires_at is None:
            seconds = max(log.retention.retention_seconds, 1 if log.ever_read else UNREAD_SECONDS)
            copy.expires_at = time.monotonic() + seconds
        if self._connection.is_up:
            self._queue(copy, is_urgent=log.ended or log.read_elsewhere)

    def check_all(self) -> None:
        """Redis may have lost anything."""
        self._has_work.set()
        for copy in self._copies.values():
            self.notice(copy.log)

    def renew_quiet_streams(self) -> None:
        stale = time.monotonic() - _RENEW_SECONDS
        for copy in self._copies.values():
            if copy.sent_at < stale and not copy.log.ended:
                self.notice(copy.log)

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_SECONDS):
                    await self._is_urgent.wait()
            self._has_work.clear()
            self._is_urgent.clear()
            await self._send_round()

    async def flush(self) -> None:
        await self._send_round()  # which also waits for a round that is under way
        while self._behind:
            await self._send_round()

    async def catch_up(self) -> None:
        """Write every stream that a reader elsewhere may be waiting on, or raise."""
        copies = self._copies.items()
        waiting = {name: c for name, c in copies if not c.log.ended or c.sent < len(c.log.records)}
        while waiting:
            waiting = await self._send(waiting)

    def _queue(self, copy: _Copy, *, is_urgent: bool) -> None:
        log = copy.log
        self._behind[log.id] = copy
        if log.read_elsewhere:
            self._awaited[log.id] = copy
        self._has_work.set()
        if is_urgent:
            self._is_urgent.set()

    async def _send_round(self) -> None:
        waiting, self._behind = self._behind, {}
        with self._connection.watching_for_outage():
            unfinished = await self._send(waiting)
            for stream_id in unfinished.keys() - self._to_delete:
                self._queue(unfinished[stream_id], is_urgent=True)
            await self._for_loops.delete(evicted := list(self._to_delete))
            self._to_delete.difference_update(evicted)

    async def _send(self, waiting: dict[str, _Copy]) -> dict[str, _Copy]:
        """Empties `waiting`, and returns the copies that need another batch."""
        unfinished = {}
        async with self._flushing:
            while waiting:
                call = self._take(self._awaited) | self._take(waiting)
                for copy in await self._append(list(call.values())):
                    unfinished[copy.log.id] = copy
                    if copy.log.read_elsewhere and copy.log.id not in self._to_delete:
                        self._awaited[copy.log.id] = copy
        return unfinished

    def _take(self, queue: dict[str, _Copy]) -> dict[str, tuple[_Copy, Batch]]:
        taken, size = {}, 0
        for stream_id, copy in queue.items():
            if size >= _MAX_BYTES_A_QUEUE:
                break
            taken[stream_id] = copy, (batch := self._batch(copy))
            size += sum(map(len, batch.records))
        for stream_id in taken:
            del queue[stream_id]
        return taken

    async def _append(self, call: Sequence[tuple[_Copy, Batch]]) -> list[_Copy]:
        """Returns the copies that need another batch."""
        copies, batches = zip(*call, strict=True)
        were_cut = [b.first + len(b.records) < len(b.log.records) for b in batches]
        counts = await self._for_loops.append(batches)
        sent = list(zip(copies, batches, counts, were_cut, strict=True))
        await self._for_loops.restore([copy.claims for copy, _, held, _ in sent if held == 0])
        await self._for_loops.close(
            [(c.claims, b) for c, b, held, _ in sent if b.ends and held == ENDED]
        )
        now, unfinished = time.monotonic(), []
        for copy, batch, held, was_cut in sent:
            copy.sent, copy.sent_at = len(copy.log.records) if held == ENDED else held, now
            if held != ENDED and (was_cut or held != batch.first + len(batch.records)):
                unfinished.append(copy)
        return unfinished

    def _batch(self, copy: _Copy) -> Batch:
        log = copy.log
        records = log.records[copy.sent : copy.sent + _MAX_RECORDS_A_BATCH]
        sizes = list(accumulate(map(len, records)))
        del records[bisect_right(sizes, _MAX_BYTES_A_BATCH) or 1 :]
        ends = log.ended and copy.sent + len(records) == len(log.records)
        ttl_seconds = log.retention.retention_seconds + 3 * _RENEW_SECONDS
        if ends and copy.expires_at:
            ttl_seconds = max(1, copy.expires_at - time.monotonic())
        return Batch(log, copy.sent, records, ends, ttl_seconds)
