"""Framers, which cut a provider's bytes into frames: lines for NDJSON, and server-sent events."""

import codecs
import re
from collections.abc import Iterable, Iterator

from gateway.model.errors import Code, GatewayError


def frame_too_large(max_frame_bytes: int) -> GatewayError:
    return GatewayError(
        Code.LIMIT_EXCEEDED,
        f"the provider sent a frame of over {max_frame_bytes} bytes (limits.max_frame_bytes)",
    )


_EMPTY_LINES = re.compile(rb"[\r\n]{4,}")  # at least two line ends, which say all that more would


class LineFramer:
    """Splits at LF, CR and CRLF. It works on bytes, because `str` also splits at U+2028."""

    def __init__(self, max_frame_bytes: int) -> None:
        self._max_bytes = max_frame_bytes
        self._unfinished = bytearray()
        self._after_cr = False  # a CRLF cut in two must not count as two line ends

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        if not chunk:
            return
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if 4 * (chunk.count(b"\n") + chunk.count(b"\r")) > len(chunk):
            chunk = _EMPTY_LINES.sub(b"\n\n", chunk)  # a flood must not cost a step for each
        lines = chunk.splitlines()
        rest = lines.pop() if lines and chunk[-1] not in b"\r\n" else b""
        if self._unfinished and lines:
            self._unfinished += lines[0]
            lines[0] = bytes(self._unfinished)
            self._unfinished.clear()
        for line in lines:
            if len(line) > self._max_bytes:
                raise frame_too_large(self._max_bytes)
            yield line
        if rest:
            self._unfinished += rest
            if len(self._unfinished) > self._max_bytes:
                raise frame_too_large(self._max_bytes)

    def finish(self) -> Iterator[bytes]:
        if self._unfinished:
            line = bytes(self._unfinished)
            self._unfinished.clear()
            yield line


_USUAL_NAME = re.compile(rb"event: (?!error\n).*\n")
_CR, _LF = b"\r\n"  # as numbers, which `in` finds several times faster than bytes


class SseFramer:
    """Gives the data of each server-sent event, and of the bare JSON that some servers send."""

    def __init__(self, max_frame_bytes: int) -> None:
        self._max_bytes = max_frame_bytes
        self._lines = LineFramer(max_frame_bytes)
        self._data: list[bytes] = []
        self._size = 0
        self._between_events = True
        self._in_bare_json = self._is_error = False

    def feed(self, chunk: bytes) -> Iterable[bytes]:
        if self._between_events and len(chunk) <= self._max_bytes and (usual := _usual(chunk)):
            return usual
        self._between_events = chunk.endswith(b"\n\n")
        return self._frames(self._lines.feed(chunk))

    def finish(self) -> Iterator[bytes]:
        """Give a last frame that lacks its blank line. If it was cut, it will not parse."""
        return self._frames([*self._lines.finish(), b""])

    def _frames(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        data = self._data
        for line in lines:
            if line.startswith(b"data: "):
                data.append(line[6:])
            elif not line:
                if frame := b"\n".join(data):
                    yield b'{"error":%b}' % frame if self._is_error else frame
                data.clear()
                self._size, self._in_bare_json, self._is_error = 0, False, False
                continue
            elif line.startswith(b"event:"):
                self._is_error = line[6:].strip() == b"error"
                continue
            elif (value := self._odd_line(line)) is None:
                continue
            else:
                data.append(value)
            self._size += len(line)
            if self._size > self._max_bytes:
                raise frame_too_large(self._max_bytes)

    def _odd_line(self, line: bytes) -> bytes | None:
        line = line.removeprefix(codecs.BOM_UTF8)
        if self._in_bare_json or line.startswith((b"{", b"[{")) or line == b"[":
            self._in_bare_json = True
            return line
        field, _, value = line.partition(b":")
        if field == b"error":
            return b'{"error":%b}' % value
        return value.removeprefix(b" ") if field == b"data" else None


def _usual(chunk: bytes) -> list[bytes] | None:
    """Split a read that is whole events with one line of data each, as nearly all are."""
    if _CR in chunk or not chunk.endswith(b"\n\n"):
        return None
    frames = []
    for event in chunk[:-2].split(b"\n\n"):
        name, _, data = event.partition(b"data: ")
        if not data or _LF in data or (name and not _USUAL_NAME.fullmatch(name)):
            return None
        frames.append(data)
    return frames
