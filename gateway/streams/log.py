"""A stream's log, which holds its events encoded once, and the log's readers.

A log is a list of records, each one event as SSE. One writer appends to it: the stream's generation
or, in another process, the follower that copies it from the store. A response is only a `Reader`,
which is a position in that list, so a resume, a reload and a second tab are all the same thing.

These things stay true:

- The writer never waits, so a slow client delays nobody.
- A record never changes or moves. The first is `start`, and nothing is appended after the ending.
- A log can withhold its newest records from readers until the store has them.
- `on_readers` hears of every reader that comes or goes. That is how a generation knows that it has
  been abandoned.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from gateway.model.events import Ending, Event
from gateway.model.owner import Owner
from gateway.streams import records

UNREAD_SECONDS = 30
"""How long a stream waits for its first reader, whatever the grace period and retention."""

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
    """One stream's records in this process."""

    def __init__(
        self,
        stream_id: str,
        owner: Owner,
        ending_if_lost: Ending,
        retention: Retention,
        epoch: int = 0,
    ) -> None:
        self.id = stream_id
        self.owner = owner
        self.retention = retention
        self.ending_if_lost = ending_if_lost  # for when its process dies and nobody can go on
        self.epoch = epoch
        self.records: list[bytes] = []
        self.first = 0  # the place of `records[0]`; only a mirror leaves earlier ones out
        self.size = 0
        self.ended = False
        self.withholds: Literal["nothing", "ending", "all"] = "nothing"
        self.withheld = 0  # how many of the last records readers may not have yet
        self.readers: set[Reader] = set()
        self.readers_elsewhere = 0
        self.ever_read = False
        self.is_stopped = False
        self.on_growth: Callable[[Log, int], None] = _ignore
        self.on_readers: Callable[[Log], None] = _ignore
        self.on_stop: Callable[[], None] = _ignore
        self.on_taken: Callable[[], None] = _ignore  # another process has become its owner
        self._id_prefix = records.id_prefix(stream_id, epoch)

    def begin(self, format_record: records.FormatRecord | None = None) -> None:
        (start,) = records.encode(self._id_prefix, 0, [{"type": "start", "id": self.id}])
        self.extend([start[:-1] + records.RETRY + b"\n"])
        if format_record:
            self.extend([format_record.encode()])

    def append(self, events: Sequence[Event]) -> None:
        self.extend(records.encode(self._id_prefix, len(self.records), events))

    def end(self, ending: Ending) -> None:
        self.extend([records.encode_ending(self.id.encode(), ending)], ends=True)

    def extend(self, new_records: list[bytes], *, ends: bool = False) -> None:
        if self.ended:
            return
        self.records += new_records
        self.ended = ends
        growth = size_of(new_records)
        self.size += growth
        if self.withholds == "all" or (ends and self.withholds == "ending"):
            self.withheld += len(new_records)
        else:
            for reader in self.readers:
                reader.on_news()
        self.on_growth(self, growth)
        if ends:
            self.on_readers(self)

    def publish(self, count: int) -> None:
        """Let readers have the first `count` records."""
        if (withheld := len(self.records) - count) < self.withheld:
            self.withheld = withheld
            for reader in self.readers:
                reader.on_news()

    def stop(self) -> None:
        self.is_stopped = True
        self.on_stop()

    def unwatch(self) -> None:
        """Drop the generation's callbacks, which would keep it for as long as the log is kept."""
        self.on_stop = self.on_readers = self.on_taken = _ignore

    @property
    def count(self) -> int:
        """The place that the next record will have."""
        return self.first + len(self.records)

    @property
    def reader_count(self) -> int:
        """How many readers keep the stream alive, in all processes."""
        return sum(not reader.is_passive for reader in self.readers) + self.readers_elsewhere

    @property
    def retention_seconds(self) -> float:
        """How long it is to be kept from its ending."""
        return max(self.retention.retention_seconds, 0 if self.ever_read else UNREAD_SECONDS)

    def set_readers_elsewhere(self, count: int) -> None:
        if count != self.readers_elsewhere:
            self.readers_elsewhere, self.ever_read = count, True
            self.on_readers(self)

    def disconnect_readers(self) -> None:
        """End their responses without an ending, so that they come back to another process."""
        for reader in self.readers:
            reader.disconnect()


class Reader:
    """A position in a log. It counts as one of the stream's readers until `close`."""

    def __init__(self, log: Log, position: int = 0, *, passive: bool = False) -> None:
        """`position` is the `next_number` that `records.position_after` gives for a client.

        A passive reader, such as an operator who is watching, does not keep the stream alive.
        """
        self.log = log
        self.on_news: Callable[[], None] = _ignore  # called while the log iterates over its readers
        self.is_over = False  # it has the ending, or was disconnected
        self.is_passive = passive
        self.position, last_id = records.split_position(log.id, position)
        # Until the record before `position` is known to be the one that the client has.
        self._unchecked_id = last_id if self.position > 1 else None
        log.readers.add(self)
        log.ever_read |= not passive
        log.on_readers(log)

    @property
    def needs_from(self) -> int:
        """The place of the first record that it has yet to look at."""
        return self.position - (self._unchecked_id is not None)

    def take(self) -> list[bytes]:
        """Return the next records, if there are any yet."""
        log = self.log
        if self.is_over:
            return []
        if self._unchecked_id is not None and not self._check():
            return [self._ending_for_lost_records()] if self.is_over else []
        start, readable = self.position - log.first, len(log.records) - log.withheld
        batch = log.records[start : min(start + _MAX_RECORDS_A_READ, readable)]
        self.position += len(batch)
        self.is_over = log.ended and self.position >= log.count
        return batch

    def disconnect(self) -> None:
        self.is_over = True
        self.on_news()

    def close(self) -> None:
        self.on_news = _ignore
        self.log.readers.remove(self)
        self.log.on_readers(self.log)

    def _check(self) -> bool:
        """Check that the log has the client's last record. If it never will, the reader is over."""
        log = self.log
        place = self.position - 1 - log.first
        assert self._unchecked_id
        if place >= len(log.records) - log.withheld:
            self.is_over = log.ended and not log.withheld
        elif log.records[place].startswith((self._unchecked_id, b":")):
            self._unchecked_id = None
        else:
            self.is_over = True
        return self._unchecked_id is None

    def _ending_for_lost_records(self) -> bytes:
        """Return an error for a client that has records which were lost with their process."""
        return records.encode_ending(self.log.id.encode(), self.log.ending_if_lost)
