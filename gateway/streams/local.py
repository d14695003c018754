"""The streams that this process runs or has finished, in memory.

A finished one is kept for its retention, unless a limit of bytes evicts it first.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from gateway.config.schema import StreamSettings
from gateway.storage.eviction import EvictionIndex, Scope
from gateway.streams.backends.base import DuplicateRequestError, too_many_open
from gateway.streams.header import Header
from gateway.streams.listing import Listed, StreamQuery
from gateway.streams.log import Log
from gateway.streams.memory_limiter import MemoryLimiter
from gateway.telemetry.activity import StreamActivity
from gateway.util import jsonio
from gateway.util.clock import Clock, Timer


@dataclass(slots=True)
class LocalStream:
    """A stream of this process."""

    header: Header
    log: Log
    activity: StreamActivity
    expiry: Timer | None = None  # once it has finished

    def listed(self) -> Listed:
        return Listed(self.header.cursor, self.log.ended, jsonio.dumps(self.activity.as_json()))


class LocalStreams:
    """Finds this process's streams by id, by lookup key and by query."""

    def __init__(
        self,
        settings: StreamSettings,
        on_removal: Callable[[LocalStream, bool], None],
        clock: Clock,
    ) -> None:
        """`on_removal` hears of each finished stream that goes, and whether it was evicted."""
        self.memory_limiter = MemoryLimiter(settings.max_retained_bytes, self._evict_one)
        self._max_background_bytes = settings.max_background_bytes
        self._on_removal = on_removal
        self._clock = clock
        self._streams: dict[str, LocalStream] = {}
        self._ids_by_key: dict[str, str] = {}
        self._running_by_caller: Counter[str] = Counter()
        self._finished = EvictionIndex[str]()
        self._finished_in_background = EvictionIndex[str]()

    @property
    def has_readers(self) -> bool:
        return any(stream.log.readers for stream in self._streams.values())

    def get(self, stream_id: str) -> LocalStream | None:
        return self._streams.get(stream_id)

    def log(self, stream_id: str) -> Log | None:
        stream = self._streams.get(stream_id)
        return stream.log if stream else None

    def resolve(self, digests: Sequence[str]) -> str | None:
        return next(filter(None, map(self._ids_by_key.get, digests)), None)

    def list_streams(self, query: StreamQuery) -> list[Listed]:
        before, streams = query.before, self._streams.values()
        matching = (s for s in streams if query.matches(s.header, has_ended=s.log.ended))
        newest_first = sorted(
            matching, key=lambda s: (s.header.started_at, s.header.id), reverse=True
        )
        page = islice((s for s in newest_first if s.header.cursor < before), query.limit)
        return [stream.listed() for stream in page]

    def check(self, header: Header) -> None:
        """Refuse a new stream if a unique key of it is taken, or its caller is at the limit."""
        if any(key.is_unique and key.text in self._ids_by_key for key in header.lookup_keys):
            raise DuplicateRequestError
        if header.max_open and self._running_by_caller[header.owner.caller_id] >= header.max_open:
            raise too_many_open(header.max_open)

    def add(self, stream: LocalStream) -> None:
        header = stream.header
        self._streams[header.id] = stream
        self._running_by_caller[header.owner.caller_id] += 1
        for key in header.lookup_keys:
            holder = self._streams.get(self._ids_by_key.get(key.text, ""))
            if holder is None or holder.header.started_at <= header.started_at:
                self._ids_by_key[key.text] = header.id
        self.memory_limiter.change(stream.log.size)

    def retain(self, stream: LocalStream) -> None:
        """Keep a stream that has just finished for its retention."""
        log = stream.log
        self._stop_counting(log)
        expire = partial(self._drop, log.id, is_evicted=False)
        stream.expiry = self._clock.call_later(log.retention_seconds, expire)
        self._index_of(log).add(_scope_of(log), log.id, log.size)
        while self._finished_in_background.size > self._max_background_bytes:
            self._evict_from(self._finished_in_background)
        self.memory_limiter.make_room()

    def remove(self, stream: LocalStream) -> None:
        log = self._streams.pop(stream.header.id).log
        if stream.expiry:
            stream.expiry.cancel()
            self._index_of(log).remove(_scope_of(log), log.id)
        else:
            self._stop_counting(log)
        self.memory_limiter.change(-log.size)
        for key in stream.header.lookup_keys:
            if self._ids_by_key.get(key.text) == log.id:
                del self._ids_by_key[key.text]

    def close(self) -> None:
        for stream in self._streams.values():
            if stream.expiry:
                stream.expiry.cancel()

    def _stop_counting(self, log: Log) -> None:
        self._running_by_caller[log.owner.caller_id] -= 1
        if not self._running_by_caller[log.owner.caller_id]:
            del self._running_by_caller[log.owner.caller_id]

    def _evict_one(self) -> bool:
        """Evict a stream, if any can be. A background one goes last, as it may be still unread."""
        return self._evict_from(self._finished) or self._evict_from(self._finished_in_background)

    def _evict_from(self, index: EvictionIndex[str]) -> bool:
        if has_any := index.size > 0:
            self._drop(index.next_to_evict(), is_evicted=True)
        return has_any

    def _drop(self, stream_id: str, *, is_evicted: bool) -> None:
        self.remove(stream := self._streams[stream_id])
        self._on_removal(stream, is_evicted)

    def _index_of(self, log: Log) -> EvictionIndex[str]:
        return self._finished_in_background if log.retention.is_background else self._finished


def _scope_of(log: Log) -> Scope:
    return Scope(log.owner.caller_id, log.owner.key_name)
