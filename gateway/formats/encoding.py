"""What the encoders of the vendors' formats share: reading records, and judging an ending."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from gateway.http.sse import Encoder, cannot_follow, wait_for_event
from gateway.model.errors import GatewayError
from gateway.model.events import Done, Event
from gateway.streams import records
from gateway.streams.log import Log
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

DONE = b"data: [DONE]\n\n"
HOLD_SECONDS = 25.0
"""How long a stream's status waits for content. Proxies give up on silence from about 30 s."""

_NO_CONTENT = ("start", "usage", "phase", "recovered")
_BEFORE_TEXT, _AFTER_TEXT = b'\ndata: {"type":"delta","content":', b"}\n\n"


class FormatEncoder(Encoder, ABC):
    """Translates a log for a vendor's SDK. A subclass appends what it sends to `frames`.

    Those SDKs take any clean end of a response for success, so a subclass must say how it fails.
    """

    def __init__(self) -> None:
        self.frames: list[bytes] = []

    def encode(self, batch: list[bytes]) -> bytes:
        for record in batch:
            # Nearly every record is a piece of text, which needs no event to be built for it.
            _, is_text, text = record.partition(_BEFORE_TEXT)
            if is_text:
                self.on_text(jsonio.loads_frame(text.removesuffix(_AFTER_TEXT)))
            elif format_record := records.format_record_in(record):
                self.on_format_record(format_record)
            else:
                self.on_event(event_of(record))
        chunk = b"".join(self.frames)
        self.frames.clear()
        return chunk

    def interrupted(self) -> bytes:
        self.on_interruption(cannot_follow())
        return self.encode([])

    @abstractmethod
    def on_text(self, text: str) -> None:
        """Handle the content of a `delta` event."""

    @abstractmethod
    def on_event(self, event: Event) -> None: ...

    @abstractmethod
    def on_interruption(self, error: GatewayError) -> None:
        """End the response with an error, although the stream itself may go on elsewhere."""

    def on_format_record(self, record: records.FormatRecord) -> None:
        """Handle what the route stored for a replay. Most formats need nothing of it here."""


def event_of(record: bytes) -> Event:
    """Decode a record: a token with the fast parser, and what may hold tool input exactly."""
    if len(record) < jsonio.LARGE_BYTES:  # a larger one is too costly to parse twice
        token: Event = jsonio.loads_frame(records.data_of(record))
        if ("content" in token or "delta" in token) and "native" not in token:
            return token
    event = records.decode(record)
    if isinstance(block := event.get("native"), dict):  # so stored streams hold Claude's blocks
        return {"type": "passthrough", "block": block}
    return event


def data_frame(data: object) -> bytes:
    return b"data: %b\n\n" % jsonio.dumps(data)


def event_frame(event: JsonObject) -> bytes:
    """Encode an SSE frame that is named after the event's type."""
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), jsonio.dumps(event))


def around_text(frame: bytes) -> tuple[bytes, bytes]:
    """Split a frame at its last empty string, so that each token need only be put in between."""
    before, _, after = frame.rpartition(b'""')
    return before, after


class Unusable(NamedTuple):
    """Why a `done` must be reported as an error."""

    status: int
    code: str
    message: str


def why_unusable(done: Done, begun_call_id: str | None = None) -> Unusable | None:
    """Say why this ending must not pass for an answer, if it must not.

    A finish reason can account for an invalid call, but not for one that the client has begun to
    receive: frameworks repair cut JSON, and would run it.
    """
    if done["finishReason"] == "cancelled":
        return Unusable(409, "cancelled", "the stream was stopped before the answer was whole")
    accounted_for = done["finishReason"] in ("length", "content_filter")
    for call in done.get("invalidToolCalls", ()):
        if not accounted_for or call["id"] == begun_call_id:
            message = f"the model's call of {call['name'][:80]!r} is unusable: {call['reason']}"
            return Unusable(502, "invalid_tool_call", message)
    if begun_call_id not in (None, *(call["id"] for call in done["message"].get("toolCalls", ()))):
        return Unusable(502, "incomplete", "the answer was interrupted inside a tool call")
    return None


async def early_failure(
    http: HttpRequest, log: Log, response_to: Callable[[Event], Response | None]
) -> Response | None:
    """Hold a stream's status until there is content, since the SDKs retry only on a status."""
    with suppress(TimeoutError):
        async with asyncio.timeout(HOLD_SECONDS):
            first = await wait_for_event(http, log, lambda e: e["type"] not in _NO_CONTENT)
        return Response(status_code=204) if first is None else response_to(first)
    return None
