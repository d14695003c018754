"""Server-sent events, as providers really send them.

A frame is the data of one event, and a failure is always `{"error": ...}`. That covers an event
named `error`, and two forms that the standard would have us ignore: the `error:` field of
llama.cpp, and the bare, indented JSON object that Gemini can end a stream with. Bare JSON is
also how a relay that ignores streaming sends its whole answer.
"""

import codecs
import re
from collections.abc import Iterable, Iterator

from gateway.providers.parsing.framing import frame_too_large
from gateway.providers.parsing.lines import LineFramer

_USUAL_NAME = re.compile(rb"event: (?!error\n).*\n")
_CR, _LF = b"\r\n"  # as numbers, which `in` finds several times faster than bytes


class SseFramer:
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
        """Some servers leave out the last blank line. If the frame was cut, it will not parse."""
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
    """The frames of a read that is whole events with one line of data each, as nearly all are."""
    if _CR in chunk or not chunk.endswith(b"\n\n"):
        return None
    frames = []
    for event in chunk[:-2].split(b"\n\n"):
        name, _, data = event.partition(b"data: ")
        if not data or _LF in data or (name and not _USUAL_NAME.fullmatch(name)):
            return None
        frames.append(data)
    return frames
