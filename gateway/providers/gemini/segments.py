"""Where the segments that Gemini grounds stand in the answer. Their offsets count UTF-8 bytes."""

from gateway.core.jsonio import JsonObject
from gateway.providers.parsing.answer import Answer, Span

_SLACK_BYTES = 4  # Gemini's offsets can be a little off, which the segment's own text shows


def spans_of(segments: list[JsonObject], answer: Answer) -> list[Span | None]:
    """None for a segment that does not fit."""
    written = answer.written.encode()
    ranges = [_byte_range(segment, written) for segment in segments]
    characters, previous = {0: 0}, 0
    for offset in sorted({offset for each in ranges for offset in each or ()}):
        characters[offset] = characters[previous] + len(written[previous:offset].decode())
        previous = offset
    return [r and answer.locate_written(characters[r[0]], characters[r[1]]) for r in ranges]


def _byte_range(segment: JsonObject, written: bytes) -> tuple[int, int] | None:
    start, end = segment.get("startIndex") or 0, segment.get("endIndex") or 0
    if not 0 <= start < end:
        return None
    if text := (segment.get("text") or "").encode(errors="replace"):
        if not written.startswith(text, start):
            latest_end = start + len(text) + _SLACK_BYTES
            start = written.find(text, max(0, start - _SLACK_BYTES), latest_end)
        return (start, start + len(text)) if start >= 0 else None
    is_whole = end <= len(written) and _is_boundary(written, start) and _is_boundary(written, end)
    return (start, end) if is_whole else None


def _is_boundary(utf8: bytes, offset: int) -> bool:
    return offset == len(utf8) or not 0x80 <= utf8[offset] < 0xC0
