"""The encoder that sends a response's events to a client."""

from collections.abc import Iterator
from typing import cast

from gateway.formats.encoding import FormatEncoder, event_frame, event_of
from gateway.formats.errors import of_refusal
from gateway.formats.responses.response import Response, error_event
from gateway.model.errors import GatewayError
from gateway.model.events import CompletionStreamEvent, Event
from gateway.streams import records


def events_in(batch: list[bytes]) -> Iterator[CompletionStreamEvent]:
    events = (event_of(record) for record in batch if not records.format_record_in(record))
    return cast(Iterator[CompletionStreamEvent], events)


class EventEncoder(FormatEncoder):
    """Reads the log from its start, and sends the events that come after `starting_after`."""

    def __init__(self, response: Response, starting_after: int = -1) -> None:
        super().__init__()
        self._response = response
        self._starting_after = starting_after
        self._number_at_heartbeat: int | None = None
        response.events.send_to(self.frames.append, starting_after)

    def on_text(self, text: str) -> None:
        self._response.output.add_text(text)

    def on_event(self, event: Event) -> None:
        self._response.take(cast(CompletionStreamEvent, event))

    def on_interruption(self, error: GatewayError) -> None:
        self._response.events.write_error(error_event(of_refusal(error)))

    def next_heartbeat(self) -> bytes:
        """Send OpenAI's own `keepalive` event, since Codex counts only events.

        Some older SDKs fail on it, so a comment does instead if there has been an event since the
        last heartbeat. It repeats the last event's number, which keeps a resume exact.
        """
        number = max(self._response.events.number, self._starting_after)
        if number != self._number_at_heartbeat:
            self._number_at_heartbeat = number
            return self.heartbeat
        return event_frame({"type": "keepalive", "sequence_number": number})
