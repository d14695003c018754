"""The one place where an answer is changed on its way from the provider to the log.

Stop sequences, the join after a recovery and filters are all text stages. A `Rewriter` runs the
accumulator's events through them before anyone else sees those, and keeps everything that refers
to the text in step: citations, passthrough's blocks, the turn's content and its parts. A turn that
needs no stage has no rewriter. With an output filter it also redacts reasoning and arguments.

A filter sees the turn's text as one, even where a call or thinking comes in the middle of it. So it
keeps holding its tail there, and the other content waits behind that tail, to stay in its place.
"""

from collections import deque
from collections.abc import Sequence
from typing import cast

from gateway.model.events import Citation, CitationEvent, LiveEvent
from gateway.model.filters import NO_FILTERS, Redactor
from gateway.providers.parsing.output_filter import ArgumentsRedaction, TextRedaction
from gateway.providers.parsing.text_stages import StopSequences, TextStage, utf16_length
from gateway.util.jsonio import JsonObject


class Rewriter:
    """Turns the events of one turn into those that the client may have."""

    def __init__(
        self,
        stages: Sequence[TextStage] = (),
        *,
        redactor: Redactor = NO_FILTERS.output,
        stop: Sequence[str] = (),
        earlier_text: str = "",
    ) -> None:
        """`stages` run in order, then `stop`, and then the `redactor`.

        `earlier_text` was sent by an attempt that this one continues. It opens the turn's content,
        and citations count it, but it is in no event.
        """
        self.citations: list[Citation] = []
        self.redactor = redactor
        self._stop = StopSequences(stop) if stop else None
        self._before_filter = [*stages, self._stop] if self._stop else stages
        self._filter = TextRedaction(redactor, earlier_text)
        self._stages = [*self._before_filter, *self._filter.stages]
        self._reasoning = TextRedaction(redactor)
        self._is_reasoning = False
        self._arguments: dict[str, ArgumentsRedaction] = {}
        self._text = bytearray(earlier_text.encode("utf-16-le"))
        self._earlier_length = len(self._text) // 2
        self._read = 0  # how much of the provider's text has been fed, in UTF-16 units
        self._is_interrupted = False  # by other content, since the last text
        # Events that describe or follow held text wait for it, each with the position it came at.
        self._waiting: deque[tuple[int, LiveEvent]] = deque()
        self._block_start = self._earlier_length
        self._events: list[LiveEvent] = []

    @property
    def text(self) -> str:
        """The answer as the client has it."""
        return self._text.decode("utf-16-le")

    @property
    def matched_stop(self) -> str | None:
        return self._stop.matched if self._stop else None

    @property
    def has_changed_text(self) -> bool:
        return bool(self._earlier_length) or any(stage.has_edited for stage in self._stages)

    @property
    def has_changed_reasoning(self) -> bool:
        return self._reasoning.has_edited

    def feed(self, event: LiveEvent) -> None:
        if self._is_reasoning and event["type"] not in ("reasoning", "usage", "source"):
            self._flush_reasoning()
        if event["type"] == "delta":
            self._read += utf16_length(event["content"])
            self._is_interrupted = False
            self._write(event["content"])
        elif event["type"] == "source" and self._waiting:  # it must not pass the search it is from
            self._waiting.append((self._waiting[-1][0], event))
        elif event["type"] in ("usage", "source"):
            self._events.append(event)
        elif event["type"] == "citation" or (
            event["type"] == "passthrough" and event["block"]["type"] == "text"
        ):
            self._send_after_text(event)
        else:
            if not self._is_interrupted and (self._read or event["type"] == "tool-args"):
                self._is_interrupted = True
                self._write("", is_last=True)
            if not self.matched_stop:
                self._send_other(event)

    def flush(self) -> None:
        """Release all that is held back, because the turn has ended."""
        self._flush_reasoning()
        self._write("", is_last=True)
        self._send_text(self._filter.feed("", is_last=True))

    def take_events(self) -> list[LiveEvent]:
        events, self._events = self._events, []
        return events

    def text_between(self, start: int, end: int | None) -> str:
        """Return what became of a span of the provider's text. The first has the earlier text."""
        first = self._locate(start) if start else 0
        last = None if end is None else self._locate(end)
        return "" if first is None else self._slice(first, last)

    def _flush_reasoning(self) -> None:
        self._is_reasoning = False
        if tail := self._reasoning.feed("", is_last=True):
            self._send_after_text({"type": "reasoning", "delta": tail})

    def _send_other(self, event: LiveEvent) -> None:
        if not self.redactor:
            self._events.append(event)
        elif event["type"] == "reasoning":
            self._is_reasoning = True
            if delta := self._reasoning.feed(event["delta"]):
                self._send_after_text({"type": "reasoning", "delta": delta})
        elif event["type"] == "tool-args":
            if event["callId"] not in self._arguments:
                self._arguments[event["callId"]] = ArgumentsRedaction(self.redactor)
            if delta := self._arguments[event["callId"]].feed(event["delta"]):
                self._send_after_text({**event, "delta": delta})
        elif event["type"] == "passthrough":
            self._send_after_text({"type": "passthrough", "block": self._redacted(event["block"])})
        else:
            self._send_after_text(event)  # the artifacts' collector has redacted it

    def _redacted(self, block: JsonObject) -> JsonObject:
        """Redact one of Claude's blocks. Edited thinking loses the signature of the original."""
        if block["type"] == "thinking" and self.has_changed_reasoning:
            return block | {"thinking": "", "signature": ""}
        return cast(JsonObject, self.redactor.blocks(block))

    def _write(self, text: str, *, is_last: bool = False) -> None:
        """Run text through the stages. `is_last` makes all but the filter's release their tails."""
        for stage in self._before_filter:
            text = stage.feed(text, is_last=is_last)
        self._send_text(self._filter.feed(text))

    def _send_after_text(self, event: LiveEvent) -> None:
        self._waiting.append((self._read, event))
        self._send_text("")

    def _send_text(self, text: str) -> None:
        """Send `text`, with each event that waited for a part of it in its place."""
        sent = len(self._text) // 2
        self._text += text.encode("utf-16-le")
        end = len(self._text) // 2
        while self._waiting and (position := self._locate(self._waiting[0][0])) is not None:
            if position > sent:
                self._events.append({"type": "delta", "content": self._slice(sent, position)})
                sent, text = position, ""
            self._release(self._waiting.popleft()[1], position)
        if sent < end:
            self._events.append({"type": "delta", "content": text or self._slice(sent, None)})

    def _release(self, event: LiveEvent, position: int) -> None:
        if event["type"] == "passthrough" and event["block"]["type"] == "text":
            text, self._block_start = self._slice(self._block_start, position), position
            block = self._redacted(event["block"] | {"text": ""}) | {"text": text}
            self._events.append({"type": "passthrough", "block": block})
        elif event["type"] == "citation":
            self._send_citation(event)
        else:
            self._events.append(event)

    def _send_citation(self, event: CitationEvent) -> None:
        start, end = self._locate(event["start"], is_start=True), self._locate(event["end"])
        if start is not None and end is not None and start < end:
            citation = cast(Citation, {key: value for key, value in event.items() if key != "type"})
            citation["start"], citation["end"] = start, end
            self.citations.append(citation)
            self._events.append({"type": "citation", **citation})

    def _locate(self, position: int, *, is_start: bool = False) -> int | None:
        for stage in self._stages:
            if (moved := stage.locate(position, is_start=is_start)) is None:
                return None
            position = moved
        return self._earlier_length + position

    def _slice(self, start: int, end: int | None) -> str:
        return self._text[2 * start : None if end is None else 2 * end].decode("utf-16-le")
