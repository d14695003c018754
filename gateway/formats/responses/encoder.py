"""A response's events as SSE, numbered from 0."""

from collections.abc import Iterator
from typing import cast

from gateway.formats.encoding import event_of
from gateway.formats.errors import of_refusal
from gateway.formats.responses.response import Response, error_event
from gateway.http.sse import Encoder, released
from gateway.model.events import CompletionStreamEvent
from gateway.streams import records
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


def events_in(batch: list[bytes]) -> Iterator[CompletionStreamEvent]:
    events = (event_of(record) for record in batch if not records.format_record_in(record))
    return cast(Iterator[CompletionStreamEvent], events)


class EventEncoder(Encoder):
    """A resume reads the log from its start, and sends what comes after `starting_after`."""

    def __init__(self, response: Response, starting_after: int = -1) -> None:
        self._response = response
        self._starting_after = starting_after
        self._number = -1

    def encode(self, batch: list[bytes]) -> bytes:
        feed = self._response.feed
        return b"".join([self._line(made) for event in events_in(batch) for made in feed(event)])

    def released(self) -> bytes:
        """The response itself has not failed, but the SDK must not take it to have ended."""
        return self._line(error_event(of_refusal(released())))

    def _line(self, event: JsonObject) -> bytes:
        if event["type"] == "error":
            # A client may have read events that a lost replica never shared. It still needs this.
            self._number = max(self._number, self._starting_after)
        event["sequence_number"] = self._number = self._number + 1
        if self._number <= self._starting_after:
            return b""
        return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), jsonio.dumps(event))
