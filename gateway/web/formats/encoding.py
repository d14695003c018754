"""What the encoders share: reading a record, and writing bare `data:` lines of JSON."""

from collections.abc import Iterable

from gateway.core import jsonio
from gateway.core.events import Event
from gateway.core.jsonio import JsonObject
from gateway.streams import records

DONE = b"data: [DONE]\n\n"


def event_of(record: bytes) -> Event:
    """Tokens take the fast parser. The rest may hold tool input, and take the exact one."""
    if len(record) >= jsonio.LARGE_BYTES:  # too costly to parse twice
        return records.decode(record)
    event: Event = jsonio.loads_frame(records.data_of(record))
    return event if "content" in event or "delta" in event else records.decode(record)


def data_lines(chunks: Iterable[JsonObject]) -> bytes:
    return b"".join([b"data: %b\n\n" % jsonio.dumps(chunk) for chunk in chunks])
