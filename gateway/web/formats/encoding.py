"""What the encoders share: both formats are bare `data:` lines of JSON, and then `[DONE]`."""

from collections.abc import Iterable

from gateway import jsonio
from gateway.events import Event
from gateway.jsonio import JsonObject
from gateway.streams import frames

DONE = b"data: [DONE]\n\n"


def event_of(frame: bytes) -> Event:
    """Tokens take the fast parser. The rest may hold tool input, and take the exact one."""
    event: Event = jsonio.loads_frame(frames.data_of(frame))
    return event if "content" in event or "delta" in event else frames.decode(frame)


def data_lines(chunks: Iterable[JsonObject]) -> bytes:
    return b"".join([b"data: %b\n\n" % jsonio.dumps(chunk) for chunk in chunks])
