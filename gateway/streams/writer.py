"""Copying this process's streams to the back end.

One write carries the new records of many streams. The answer says what the back end has of each, so
after an outage or a loss of data the copy catches up by itself.

Readers get a stream's ending only once it is stored. If the stream could be taken over, that goes
for every record, so no client has text that a successor lacks. While the back end is down or
stalled, readers here are served from memory. Only a background stream's readers go on waiting,
until it ends: a Responses client resumes by a bare number, which cannot show that it has read
records that a successor lacks.

A round gives each stream that is behind one batch. On a full core that can take many slow writes,
so the streams that someone follows from another process go in every write, out of turn.
"""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, islice

from gateway.model.limits import MIB
from gateway.storage.health import UnreachableError
from gateway.streams.backends.base import (
    LEASE_SECONDS,
    MAX_RECORDS_A_BATCH,
    Backend,
    Batch,
    Outcome,
    Update,
)
from gateway.streams.local import LocalStream
from gateway.util import jsonio
from gateway.util.clock import Clock
from gateway.util.jsonio import JsonObject
from gateway.util.lag_tolerant_timers import lag_tolerant_timeout

RENEW_SECONDS = 20
"""The longest that a running stream goes without a write."""

_GATHER_SECONDS = 0.1  # for records that no reader is waiting for
_SUMMARY_SECONDS = 2
_STALLED_TICKS = 4
_FLUSH_SECONDS = 30
_MAX_BYTES_A_BATCH = 64 * 1024  # a reader that resumes is sent the whole batch that it resumes in
_MAX_BYTES_A_QUEUE = 2 * MIB  # in one write
_MAX_STREAMS_A_QUEUE = 500
_ROW_BYTES = 1000


@dataclass(slots=True, eq=False)
class Copy:
    """How much the back end has of one stream."""

    stream: LocalStream
    can_move: bool
    """Whether the back end has its spec, so that a successor could run its job."""
    checkpoint_count: int = 0
    is_private: bool = False
    keeps_checkpoints: bool = True
    """Even without a spec they are of use: they go into the ending of a stream that is lost."""
    sent: int = 0
    is_created: bool = True
    is_whole: bool = False
    checkpoints: list[tuple[int, int, bytes]] = field(default_factory=list)
    """Those not yet stored: how many records came before each, its number, and its JSON."""
    summary_hash: int = 0
    needs_update: bool = False
    updated_at: float = 0
    checked_at: float = 0
    expires_at: float = 0  # once it has ended
    hands_over: bool = False
    on_settled: Callable[[], None] | None = None
    """Called when its ending or its handover has been stored, or cannot be waited for."""
    flushed: asyncio.Event | None = None

    @property
    def is_stored(self) -> bool:
        """Whether other processes can find the stream by its lookup keys, and read it."""
        return self.is_created and self.stream.header.has_records


class Writer:
    """Keeps the back end up to date with the streams that this process owns."""

    def __init__(self, backend: Backend, on_fenced: Callable[[Copy], None], clock: Clock) -> None:
        self._backend = backend
        self._on_fenced = on_fenced
        self._clock = clock
        self._copies: dict[str, Copy] = {}
        self._running: dict[str, Copy] = {}  # those whose ending is not stored
        self._behind: dict[str, Copy] = {}
        self._awaited: dict[str, Copy] = {}  # those behind that are read elsewhere
        self._to_delete: set[str] = set()
        self._starting: set[str] = set()
        self._has_work = asyncio.Event()
        self._is_urgent = asyncio.Event()
        self._writing = asyncio.Lock()
        self._ticks_in_write = 0
        self._is_withholding = True

    @property
    def owned_ids(self) -> Collection[str]:
        return self._running.keys() | self._starting | self._to_delete

    def get(self, stream_id: str) -> Copy | None:
        return self._copies.get(stream_id)

    async def create(self, stream: LocalStream, spec: bytes | None, *, is_private: bool) -> None:
        """Store a new stream's start, so that its id is known everywhere before a client has it."""
        stream_id, is_up = stream.header.id, self._backend.health.is_up
        # If this write fails we cannot know whether it was made, so the spec counts as stored.
        copy = Copy(stream, can_move=is_up and spec is not None, is_private=is_private)
        copy.is_created, copy.updated_at = False, self._clock.monotonic()
        self._starting.add(stream_id)
        try:
            with suppress(UnreachableError):
                if is_up:
                    start = self._batch(copy)
                    if stream.header.has_records:
                        start = start._replace(records=stream.log.records[:])
                    await self._backend.create(start, spec)
                    copy.sent, copy.is_created = start.end, True
        except asyncio.CancelledError:
            self._delete(stream_id)
            raise
        finally:
            self._starting.remove(stream_id)
        self.add(copy)

    def add(self, copy: Copy) -> None:
        self._copies[copy.stream.header.id] = self._running[copy.stream.header.id] = copy
        copy.checked_at = copy.updated_at = self._clock.monotonic()
        self._set_withholding(copy)
        if copy.needs_update or not copy.is_created:
            self._queue(copy, is_urgent=False)

    def forget(self, copy: Copy, *, delete: bool = False) -> None:
        stream_id = copy.stream.header.id
        for queue in self._copies, self._running, self._behind, self._awaited:
            queue.pop(stream_id, None)
        if delete:
            self._delete(stream_id)

    def notice(self, stream_id: str) -> None:
        """Say that a stream has new records."""
        copy = self._copies[stream_id]
        if copy.stream.header.has_records:
            log = copy.stream.log
            self._queue(copy, is_urgent=bool(log.withheld or log.readers_elsewhere))

    def checkpoint(self, copy: Copy, entry: JsonObject) -> None:
        if copy.keeps_checkpoints and copy.stream.header.has_records:
            place = copy.stream.log.count, copy.checkpoint_count
            copy.checkpoints.append((*place, jsonio.dumps(entry)))
            copy.checkpoint_count += 1
            self._queue(copy, is_urgent=True)

    async def flush(self, copy: Copy) -> None:
        """Wait until no successor can miss a checkpoint of this stream that has been made."""
        log, count = copy.stream.log, copy.checkpoint_count
        try:
            async with lag_tolerant_timeout(_FLUSH_SECONDS):
                while copy.can_move and copy.checkpoints and copy.checkpoints[0][1] < count:
                    copy.flushed = flushed = copy.flushed or asyncio.Event()
                    is_up = self._backend.health.is_up
                    if not is_up and await self._backend.forbid_takeover(log.id, log.epoch):
                        self._mark_unmovable(copy)
                    await flushed.wait()
        except TimeoutError:
            raise UnreachableError from None
        if copy.can_move:
            with suppress(UnreachableError):
                await self._backend.sync()

    def settle(self, copy: Copy, on_settled: Callable[[], None], *, hand_over: bool) -> None:
        """Store a stream's ending or its handover, and then call `on_settled`."""
        copy.on_settled, copy.hands_over = on_settled, hand_over
        copy.expires_at = self._clock.monotonic() + copy.stream.log.retention_seconds
        self._queue(copy, is_urgent=True)
        if not copy.stream.log.withheld and not (hand_over and self._backend.health.is_up):
            self._stop_waiting(copy)

    def tick(self) -> None:
        """Queue the summaries that have changed, and notice a write that has stalled."""
        now = self._clock.monotonic()
        for copy in self._running.values():
            if now >= copy.checked_at + _SUMMARY_SECONDS:
                copy.checked_at = now
                is_due = now >= copy.updated_at + RENEW_SECONDS
                if is_due or hash(self._summary(copy)) != copy.summary_hash:
                    copy.needs_update = True
                    self._queue(copy, is_urgent=False)
        self._ticks_in_write = self._ticks_in_write + 1 if self._writing.locked() else 0
        if not self._backend.health.is_up or self._ticks_in_write >= _STALLED_TICKS:
            self._withhold(False)
        elif not self._is_withholding:
            self._withhold(True)

    async def run(self) -> None:
        """Write whatever is behind, until cancelled."""
        while True:
            await self._has_work.wait()
            if not self._is_urgent.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GATHER_SECONDS):
                        await self._is_urgent.wait()
            next_write_at = time.monotonic() + self._backend.write_interval_seconds
            await self._write_round()
            await asyncio.sleep(next_write_at - time.monotonic())

    async def write_all(self) -> None:
        await self._write_round()  # which also waits for a round that is under way
        while self._behind and self._backend.health.is_up:
            await self._write_round()

    async def catch_up(self) -> None:
        """Write every stream that a reader elsewhere may be waiting on, or raise."""
        await self._write_deletions()
        waiting = dict(self._running)
        for copy in waiting.values():
            copy.needs_update = True
        ends = {copy: copy.stream.log.count for copy in waiting.values()}
        while waiting:  # but not for ever, for streams that grow meanwhile
            behind = await self._write(waiting)
            waiting = {id_: copy for id_, copy in behind.items() if copy.sent < ends.get(copy, 0)}

    def check_all(self) -> None:
        """Ask the back end about every stream, since it may have lost any of them."""
        self._withhold(True)
        for copy in self._copies.values():
            self._queue(copy, is_urgent=True)

    def _queue(self, copy: Copy, *, is_urgent: bool) -> None:
        log = copy.stream.log
        self._behind[log.id] = copy
        if log.readers_elsewhere:
            self._awaited[log.id] = copy
        self._has_work.set()
        if is_urgent:
            self._is_urgent.set()

    def _delete(self, stream_id: str) -> None:
        self._to_delete.add(stream_id)
        self._has_work.set()

    async def _write_round(self) -> None:
        self._has_work.clear()
        self._is_urgent.clear()
        waiting, self._behind = self._behind, {}
        try:
            if self._backend.health.is_up:  # or else `catch_up` will write them
                for stream_id, copy in (await self._write(waiting)).items():
                    if stream_id in self._copies:
                        self._queue(copy, is_urgent=True)
                await self._write_deletions()
        except UnreachableError:
            pass
        if self._is_withholding and not self._backend.health.is_up:
            self._withhold(False)

    async def _write_deletions(self) -> None:
        if stream_ids := list(self._to_delete):
            await self._backend.delete(stream_ids)
            self._to_delete.difference_update(stream_ids)

    async def _write(self, waiting: dict[str, Copy]) -> dict[str, Copy]:
        """Empty `waiting`, and return the copies that need another batch."""
        unfinished = {}
        async with self._writing:
            while waiting:
                taken = self._take(self._awaited)
                for copy in taken:
                    waiting.pop(copy.stream.log.id, None)
                taken |= self._take(waiting)
                if not taken:
                    continue
                copies, batches = list(taken), list(taken.values())
                for copy in self._record(copies, batches, await self._backend.append(batches)):
                    unfinished[copy.stream.log.id] = copy
                    if copy.stream.log.readers_elsewhere:
                        self._awaited[copy.stream.log.id] = copy
                self._ticks_in_write = 0
        return unfinished

    def _take(self, queue: dict[str, Copy]) -> dict[Copy, Batch]:
        taken, size = {}, 0
        for stream_id in list(islice(queue, _MAX_STREAMS_A_QUEUE)):
            if (copy := queue.pop(stream_id)) is self._copies.get(stream_id):
                taken[copy] = batch = self._batch(copy)
                if (size := size + sum(map(len, batch.records))) >= _MAX_BYTES_A_QUEUE:
                    break
        return taken

    def _batch(self, copy: Copy) -> Batch:
        header, log = copy.stream.header, copy.stream.log
        first = copy.sent if header.has_records else len(log.records)
        records = log.records[first : first + MAX_RECORDS_A_BATCH]
        if len(records) > 1:
            sizes = list(accumulate(map(len, records)))
            del records[bisect_right(sizes, _MAX_BYTES_A_BATCH) or 1 :]
        if copy.is_created and not (copy.needs_update or copy.checkpoints or copy.expires_at):
            return Batch(header, log.epoch, first, records)
        return Batch(header, log.epoch, first, records, self._update(copy, first + len(records)))

    def _update(self, copy: Copy, end: int) -> Update:
        """Describe what goes with a batch that brings the stream to `end` records."""
        log, summary = copy.stream.log, self._summary(copy)
        copy.summary_hash, copy.needs_update = hash(summary), False
        is_last = end == len(log.records)
        ttl_seconds = _ttl_while_running(copy)
        if is_last and log.ended:
            ttl_seconds = max(1, copy.expires_at - self._clock.monotonic())
        return Update(
            summary,
            ttl_seconds,
            [(number, entry) for after, number, entry in copy.checkpoints if after <= end],
            creates=not copy.is_created,
            ends=is_last and log.ended,
            hands_over=is_last and copy.hands_over,
            size=_ROW_BYTES + len(summary) + (log.size if copy.stream.header.has_records else 0),
        )

    def _summary(self, copy: Copy) -> bytes:
        summary = copy.stream.activity.as_json()
        if copy.is_private:
            summary.pop("metadata", None)
        return jsonio.dumps(summary)

    def _record(
        self, copies: Sequence[Copy], batches: Sequence[Batch], outcomes: Sequence[Outcome]
    ) -> list[Copy]:
        """Take in what became of each batch, and return the copies that need another."""
        unfinished = []
        for copy, batch, outcome in zip(copies, batches, outcomes, strict=True):
            if copy is not self._copies.get(batch.header.id):
                continue
            if outcome == batch.end:
                self._on_stored(copy, batch)
                if batch.end < len(copy.stream.log.records) and batch.header.has_records:
                    unfinished.append(copy)
            elif outcome == "ended":
                copy.sent, copy.is_whole, copy.is_created = copy.stream.log.count, True, True
                self._running.pop(batch.header.id, None)
                self._stop_waiting(copy)
            elif outcome == "fenced" or (outcome == "missing" and self._may_be_over(copy)):
                self.forget(copy)
                self._on_fenced(copy)
                self._mark_unmovable(copy)
            else:
                self._on_mismatch(copy, batch, outcome)
                unfinished.append(copy)
        return unfinished

    def _on_stored(self, copy: Copy, batch: Batch) -> None:
        copy.sent = batch.end
        copy.stream.log.publish(copy.sent)
        if update := batch.update:
            copy.is_created, copy.updated_at = True, self._clock.monotonic()
            if update.creates:
                self._mark_unmovable(copy)
            del copy.checkpoints[: len(update.checkpoints)]
            _wake_flushes(copy)
            if update.hands_over:
                self._stop_waiting(copy)

    def _on_mismatch(self, copy: Copy, batch: Batch, outcome: Outcome) -> None:
        """Go on from what the back end has, which is not where the batch began."""
        copy.sent = outcome if isinstance(outcome, int) else 0
        copy.is_created, copy.is_whole, copy.needs_update = outcome != "missing", False, True
        self._running[batch.header.id] = copy
        if copy.is_created and copy.sent < batch.first:
            self._mark_unmovable(copy)

    def _may_be_over(self, copy: Copy) -> bool:
        """Whether we were away long enough for a successor to finish it, and for it to expire."""
        away_seconds = self._clock.monotonic() - copy.updated_at
        longest = RENEW_SECONDS + LEASE_SECONDS + copy.stream.header.retention.retention_seconds
        return copy.can_move and not copy.stream.log.ended and away_seconds > longest

    def _mark_unmovable(self, copy: Copy) -> None:
        """Note that no successor can run this stream's job any more."""
        copy.can_move = copy.keeps_checkpoints = False
        copy.checkpoints.clear()
        _wake_flushes(copy)

    def _withhold(self, is_wanted: bool) -> None:
        self._is_withholding = is_wanted
        for copy in list(self._running.values()):
            self._set_withholding(copy)

    def _set_withholding(self, copy: Copy) -> None:
        log = copy.stream.log
        if self._is_withholding:
            log.withholds = "all" if copy.can_move else "ending"
            return
        _wake_flushes(copy)
        if copy.can_move and log.retention.is_background and not (log.ended or copy.hands_over):
            log.withholds = "all"
        else:
            log.withholds = "nothing"
            self._stop_waiting(copy)

    def _stop_waiting(self, copy: Copy) -> None:
        on_settled, copy.on_settled = copy.on_settled, None
        copy.stream.log.publish(copy.stream.log.count)
        if on_settled:
            on_settled()


def _ttl_while_running(copy: Copy) -> float:
    """Return how long a stream outlasts its last write, and so waits for a successor."""
    return copy.stream.header.retention.retention_seconds + 3 * RENEW_SECONDS


def _wake_flushes(copy: Copy) -> None:
    flushed, copy.flushed = copy.flushed, None
    if flushed:
        flushed.set()
