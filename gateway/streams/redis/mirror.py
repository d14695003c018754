"""The part of another replica's log that readers here have yet to take.

A client that resumes near the end of a long answer needs only that end, and a record that every
reader has taken is not needed again. So a mirror is a window: it opens at its first reader's
position, drops what all have passed, and winds back if a reader comes for something earlier.
"""

from gateway.model.owner import DEFAULT_KEY, Owner
from gateway.streams import records
from gateway.streams.log import Log, Retention, size_of
from gateway.streams.redis.entries import read_entry_id
from gateway.util import jsonio

FAR_BEHIND = 2000
"""A backlog, in records, beyond which a mirror waits for its readers."""


class Mirror(Log):
    def __init__(self, stream_id: str, header: bytes, retention_seconds: float) -> None:
        """`retention_seconds` is for a released replica's stream, whose header has none."""
        fields = jsonio.loads(header)
        owner = Owner(
            fields["caller"], fields["token"], fields["capability"], fields.get("key", DEFAULT_KEY)
        )
        retention = Retention(fields.get("retentionSeconds", retention_seconds))
        super().__init__(stream_id, owner, fields["endingIfLost"], retention)
        self.replica: str = fields["replica"]
        self.known = 0  # Redis has had this many records, not counting the ending

    @property
    def cursor(self) -> bytes:
        """The entry id after which the next record is."""
        return b"%d-0" % self.count

    @property
    def is_ahead_of_readers(self) -> bool:
        return all(self.count - reader.position > FAR_BEHIND for reader in self.readers)

    def learn_of(self, entry_id: bytes) -> None:
        count, ended = read_entry_id(entry_id)
        self.known = max(self.known, count - ended)

    def follow_readers(self) -> bool:
        """Move the window to where they are. Returns whether the cursor has moved."""
        if not self.readers:
            self._open_at(0)
            return False
        # Not past what Redis has: if the owner dies, the ending comes directly after that.
        needed = min(self.known, *(reader.position for reader in self.readers))
        if needed < self.first or (needed > self.count and not self.ended):
            self._open_at(needed)
            return True
        return False

    def take(self, entry_id: bytes, frames: bytes) -> None:
        """A log that was written anew is batched differently, so records are taken by number."""
        count, ended = read_entry_id(entry_id)
        self.learn_of(entry_id)
        self._drop(min(reader.position for reader in self.readers) - self.first)
        batch = records.split(frames)
        missing = count - self.count
        if 0 < missing <= len(batch):
            self.extend(batch[-missing:], ends=ended)
        elif ended and missing <= 0:  # declared lost by a replica that had seen less of it
            self.extend(batch[-1:], ends=True)

    def _open_at(self, number: int) -> None:
        self._drop(len(self.records))
        self.first, self.ended = number, False

    def _drop(self, count: int) -> None:
        dropped = self.records[:count]
        del self.records[:count]
        self.first += len(dropped)
        self.size -= (size := size_of(dropped))
        self.on_growth(self, -size)
