"""Lines, which are the frames of NDJSON and the raw material of SSE."""

import re
from collections.abc import Iterator

from gateway.providers.parsing.framing import frame_too_large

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
            yield bytes(self._unfinished)
