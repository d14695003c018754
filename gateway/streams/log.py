"""A stream's events, encoded once, and its readers.

A generation appends and never waits. A response is only a reader with a position, so a slow one
delays nobody, and resume, reload and a second tab are all the same thing.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from gateway.events import Ending, Event
from gateway.streams import frames

_FRAME_OVERHEAD_BYTES = 48  # a bytes object and its place in the list
_MAX_FRAMES_A_READ = 512


class Owner(NamedTuple):
    """Who started a stream, which decides who may read and stop it."""

    caller_id: str
    token_id: str | None = None
    capability_digest: str | None = None


def _ignore(*_: object) -> None:
    pass


class Log:
    def __init__(self, stream_id: str, owner: Owner, ending_if_lost: Ending) -> None:
        self.id = stream_id
        self.owner = owner
        self.ending_if_lost = ending_if_lost  # for another replica to append if this one dies
        self.frames: list[bytes] = []
        self.size = 0
        self.ended = False
        self.readers: set[Reader] = set()
        self.read_elsewhere = False
        self.ever_read = False
        self.on_growth: Callable[[Log, int], None] = _ignore
        self.on_audience: Callable[[Log], None] = _ignore
        self.on_stop: Callable[[], None] = _ignore
        self._id_bytes = stream_id.encode()

    def begin(self) -> None:
        start = frames.encode(self._id_bytes, 0, {"type": "start", "id": self.id})
        self.extend([start[:-1] + frames.RETRY + b"\n"])

    def append(self, events: list[Event]) -> None:
        numbered = enumerate(events, len(self.frames))
        self.extend([frames.encode(self._id_bytes, number, event) for number, event in numbered])

    def end(self, ending: Ending) -> None:
        self.extend([frames.encode_ending(self._id_bytes, ending)], ends=True)

    def extend(self, new_frames: list[bytes], *, ends: bool = False) -> None:
        if self.ended:
            return
        self.frames += new_frames
        self.ended = ends
        growth = sum(map(len, new_frames), _FRAME_OVERHEAD_BYTES * len(new_frames))
        self.size += growth
        for reader in self.readers:
            reader.wake()
        self.on_growth(self, growth)
        if ends:  # a retained log must not keep its generation alive
            self.on_stop = _ignore
            self.on_audience(self)
            self.on_audience = _ignore

    @property
    def has_audience(self) -> bool:
        return bool(self.readers) or self.read_elsewhere

    def set_read_elsewhere(self, read: bool) -> None:
        if read != self.read_elsewhere:
            self.read_elsewhere, self.ever_read = read, True
            self.on_audience(self)

    def release_readers(self) -> None:
        """End their responses without an ending, so that they reconnect to another replica."""
        for reader in list(self.readers):
            reader.close()


class Reader:
    """Counts as the log's audience from its creation until `close`."""

    def __init__(self, log: Log, position: int = 0) -> None:
        self.log = log
        self._position = position
        self._waiter: asyncio.Future[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._open = True
        log.readers.add(self)
        log.ever_read = True
        log.on_audience(log)

    async def read(self) -> list[bytes]:
        """The next frames, as soon as there are any; none once the stream or the reader is over."""
        log = self.log
        while self._open:
            if log.ended:  # a position past the ending comes from a replica that was lost
                self._position = min(self._position, len(log.frames) - 1)
            if batch := log.frames[self._position : self._position + _MAX_FRAMES_A_READ]:
                self._position += len(batch)
                if log.ended and self._position == len(log.frames):
                    self.close()
                return batch
            self._waiter = self._loop.create_future()
            await self._waiter
        return []

    def wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def close(self) -> None:
        if self._open:
            self._open = False
            self.wake()
            self.log.readers.remove(self)
            self.log.on_audience(self.log)
