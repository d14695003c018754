"""A mirror: the part of another process's log that readers here have yet to take.

A client that resumes near the end of a long answer needs only that end, and a record that every
reader has taken is not needed again. So a mirror is a window: it opens at its first reader's
position, drops what all have passed, and winds back if a reader comes for something earlier.
"""

from gateway.streams import records
from gateway.streams.backends.base import Chunk
from gateway.streams.header import Header
from gateway.streams.log import Log, size_of

_FAR_BEHIND = 2000
"""A backlog, in records, beyond which a mirror waits for its readers."""


class Mirror(Log):
    """A log that is filled from the store."""

    def __init__(self, header: Header) -> None:
        super().__init__(header.id, header.owner, header.ending_if_lost, header.retention)
        self.known = 0  # the store has had this many records, not counting the ending

    @property
    def is_ahead_of_readers(self) -> bool:
        return all(self.count - reader.position > _FAR_BEHIND for reader in self.readers)

    def learn_length(self, length: int, *, has_ended: bool) -> None:
        self.known = max(self.known, length - has_ended)

    def follow_readers(self) -> None:
        """Move the window to where the readers are."""
        if not self.readers:
            self._open_at(0)
            return
        # Not past what the store has: if the owner dies, the next record comes directly after that.
        needed = min(self.known, *(reader.needs_from for reader in self.readers))
        if needed < self.first or (needed > self.count and not self.ended):
            self._open_at(needed)

    def take(self, chunk: Chunk) -> None:
        """Append the records of `chunk` that come next, if it has them."""
        self.learn_length(chunk.end, has_ended=chunk.ends)
        self._drop(min(reader.needs_from for reader in self.readers) - self.first)
        batch = records.split(chunk.records)
        if 0 < (missing := chunk.end - self.count) <= len(batch):
            self.extend(batch[-missing:], ends=chunk.ends)

    def _open_at(self, place: int) -> None:
        self._drop(len(self.records))
        self.first, self.ended = place, False

    def _drop(self, count: int) -> None:
        dropped = self.records[:count]
        del self.records[:count]
        self.first += len(dropped)
        self.size -= (size := size_of(dropped))
        self.on_growth(self, -size)
