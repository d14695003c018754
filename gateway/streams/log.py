"""A stream's events, encoded once, and its readers.

A log is a list of records, each one event as SSE. One writer appends to it: the stream's generation
or, on another replica, the follower that copies it from Redis. A response is only a `Reader`, which
is a position in that list, so a resume, a reload and a second tab are all the same thing.

These things stay true:

- The writer never waits. It appends and wakes the readers, so a slow client delays nobody.
- A record never changes or moves, and the number in its event id is its place in the log.
- The first record is `start`. Nothing is appended after the ending.
- Whoever watches the audience hears of every reader that comes or goes. That is how a generation
  knows that it has been abandoned.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gateway.model.events import Ending, Event
from gateway.model.owner import Owner
from gateway.streams import records

_RECORD_OVERHEAD_BYTES = 48  # a bytes object and its place in the list
_MAX_RECORDS_A_READ = 512


class Retention(NamedTuple):
    """How a stream is kept once it has ended."""

    retention_seconds: float
    is_background: bool = False


def size_of(batch: Sequence[bytes]) -> int:
    return sum(map(len, batch), _RECORD_OVERHEAD_BYTES * len(batch))


def _ignore(*_: object) -> None:
    pass


class Log:
    def __init__(
        self, stream_id: str, owner: Owner, ending_if_lost: Ending, retention: Retention
    ) -> None:
        self.id = stream_id
        self.owner = owner
        self.retention = retention
        self.ending_if_lost = ending_if_lost  # for another replica to append if this one dies
        self.records: list[bytes] = []
        self.first = 0  # the number of `records[0]`; only a mirror leaves earlier ones out
        self.size = 0
        self.ended = False
        self.readers: set[Reader] = set()
        self.read_elsewhere = False
        self.ever_read = False
        self.on_growth: Callable[[Log, int], None] = _ignore
        self.on_audience: Callable[[Log], None] = _ignore
        self.on_stop: Callable[[], None] = _ignore
        self._id_bytes = stream_id.encode()

    def begin(self, note: records.FormatRecord | None = None) -> None:
        (start,) = records.encode(self._id_bytes, 0, [{"type": "start", "id": self.id}])
        self.extend([start[:-1] + records.RETRY + b"\n", *([note.encode()] if note else [])])

    def append(self, events: Sequence[Event]) -> None:
        self.extend(records.encode(self._id_bytes, len(self.records), events))

    def end(self, ending: Ending) -> None:
        self.extend([records.encode_ending(self._id_bytes, ending)], ends=True)

    def extend(self, new_records: list[bytes], *, ends: bool = False) -> None:
        if self.ended:
            return
        self.records += new_records
        self.ended = ends
        growth = size_of(new_records)
        self.size += growth
        for reader in self.readers:
            reader.on_news()
        self.on_growth(self, growth)
        if ends:
            self.on_audience(self)

    def unwatch(self) -> None:
        """The log is kept for minutes, and these callbacks would keep its generation too."""
        self.on_stop = self.on_audience = _ignore

    @property
    def count(self) -> int:
        """The number that the next record will have."""
        return self.first + len(self.records)

    @property
    def has_audience(self) -> bool:
        return bool(self.readers) or self.read_elsewhere

    def set_read_elsewhere(self, read: bool) -> None:
        if read != self.read_elsewhere:
            self.read_elsewhere, self.ever_read = read, True
            self.on_audience(self)

    def release_readers(self) -> None:
        """End their responses without an ending, so that they reconnect to another replica."""
        for reader in self.readers:
            reader.release()


class Reader:
    """Counts as the log's audience from its creation until `close`."""

    def __init__(self, log: Log, position: int = 0) -> None:
        self.log = log
        self.on_news: Callable[[], None] = _ignore  # called while the log iterates over its readers
        self.is_over = False  # it has the ending, or was released
        self.position = position
        log.readers.add(self)
        log.ever_read = True
        log.on_audience(log)

    def take(self) -> list[bytes]:
        """The next records, if there are any yet."""
        log = self.log
        if self.is_over:
            return []
        start = self.position - log.first
        if log.ended:
            # A client may have read records that its replica never shared before it was killed.
            # Its position is then past the ending, which it must still be sent.
            start = min(start, len(log.records) - 1)
            self.is_over = start + _MAX_RECORDS_A_READ >= len(log.records)
        batch = log.records[start : start + _MAX_RECORDS_A_READ]
        self.position = log.first + start + len(batch)
        return batch

    def release(self) -> None:
        self.is_over = True
        self.on_news()

    def close(self) -> None:
        self.on_news = _ignore
        self.log.readers.remove(self)
        self.log.on_audience(self.log)
