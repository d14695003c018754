"""Copying this replica's logs to Redis.

Readers here never wait for it. One script call carries the new records of every stream, and answers
with what Redis holds of each, so after an outage or a loss of data the copy catches up by itself.
"""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from gateway.core.limits import MIB
from gateway.streams.log import Log
from gateway.streams.redis.commands import ENDED, Batch, Claims, Commands
from gateway.streams.redis.link import Link
from gateway.streams.store import UNREAD_SECONDS, Name, too_many_open

_GATHER_SECONDS = 0.1  # only for streams that nobody follows from another replica
_RENEW_SECONDS = 20
_ENDING_LAG_SECONDS = 0.15
_MAX_RECORDS_A_BATCH = 1000
_MAX_BYTES_A_BATCH = 64 * 1024  # a reader that resumes is sent the whole batch that it resumes in
_MAX_BYTES_A_CALL = MIB


@dataclass(slots=True)
class _Copy:
    log: Log
    claims: Claims
    sent: int = 0
    sent_at: float = 0
    expires_at: float | None = None  # once the log has ended


class Publisher:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._for_loops = Commands(link.for_loops, link.replica)
        self._for_requests = Commands(link.redis, link.replica)
        self._copies: dict[str, _Copy] = {}
        self._behind: dict[str, _Copy] = {}
        self._to_delete: set[str] = set()
        self._has_work = asyncio.Event()
        self._is_urgent = asyncio.Event()
        self._flushing = asyncio.Lock()

    async def add(self, log: Log, names: Sequence[Name], max_open: int | None) -> None:
        """Write a new log's start, so that its id is known everywhere before a client has it."""
        copy = _Copy(log, Claims(log, names, max_open, time.time()))
        start = self._batch(copy)._replace(records=log.records)
        with self._link.watching_for_outage():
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
        is_stranded = copy.sent < len(copy.log.records) and not self._link.is_up
        if copy.log.keeping.is_background or is_stranded:
            self._behind.pop(stream_id, None)
            self._to_delete.add(stream_id)
            self._has_work.set()

    def notice(self, log: Log) -> None:
        copy = self._copies[log.id]
        if log.ended and copy.expires_at is None:
            seconds = max(log.keeping.retention_seconds, 1 if log.ever_read else UNREAD_SECONDS)
            copy.expires_at = time.monotonic() + seconds
        if self._link.is_up:
            self._behind[log.id] = copy
            self._has_work.set()
            if log.ended or log.read_elsewhere:
                self._is_urgent.set()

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
            await self.flush()

    async def flush(self) -> None:
        waiting, self._behind = list(self._behind.values()), {}
        with self._link.watching_for_outage():
            await self._send(waiting)
            await self._for_loops.delete(evicted := list(self._to_delete))
            self._to_delete.difference_update(evicted)

    async def catch_up(self) -> None:
        """Write every stream that a reader elsewhere may be waiting on, or raise."""
        copies = self._copies.values()
        await self._send([c for c in copies if not c.log.ended or c.sent < len(c.log.records)])

    async def _send(self, waiting: list[_Copy]) -> None:
        async with self._flushing:
            while waiting:
                await self._send_some(waiting)

    async def _send_some(self, waiting: list[_Copy]) -> None:
        """Take a call's worth from `waiting`, and put back those that need another."""
        copies, batches, size = [], [], 0
        while waiting and size < _MAX_BYTES_A_CALL:
            copies.append(waiting.pop())
            batches.append(self._batch(copies[-1]))
            size += sum(map(len, batches[-1].records))
        were_cut = [b.first + len(b.records) < len(b.log.records) for b in batches]
        counts = await self._for_loops.append(batches)
        sent = list(zip(copies, batches, counts, were_cut, strict=True))
        await self._for_loops.restore([copy.claims for copy, _, held, _ in sent if held == 0])
        await self._for_loops.close(
            [(c.claims, b) for c, b, held, _ in sent if b.ends and held == ENDED]
        )
        now = time.monotonic()
        for copy, batch, held, was_cut in sent:
            copy.sent, copy.sent_at = len(copy.log.records) if held == ENDED else held, now
            if held != ENDED and (was_cut or held != batch.first + len(batch.records)):
                waiting.append(copy)

    def _batch(self, copy: _Copy) -> Batch:
        log = copy.log
        records = log.records[copy.sent : copy.sent + _MAX_RECORDS_A_BATCH]
        sizes = list(accumulate(map(len, records)))
        del records[bisect_right(sizes, _MAX_BYTES_A_BATCH) or 1 :]
        ends = log.ended and copy.sent + len(records) == len(log.records)
        ttl_seconds = log.keeping.retention_seconds + 3 * _RENEW_SECONDS
        if ends and copy.expires_at:
            ttl_seconds = max(1, copy.expires_at - time.monotonic())
        return Batch(log, copy.sent, records, ends, ttl_seconds)
