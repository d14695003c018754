"""The parser of Anthropic's stream for a client that reads Anthropic's format.

Such a client needs each signature before the next block begins, and what no other event tells:
where blocks end, server tools' blocks, citations as Claude wrote them, and the matched stop
sequence. So each block is also passed on whole, in a `passthrough` event.
The last of those is a `message_delta`, with the message's own fields.
"""

from itertools import islice

from gateway.providers.anthropic.blocks import block_of
from gateway.providers.anthropic.parser import AnthropicParser
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.parts import Part, TextPart
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_WRITTEN_BY_THE_GATEWAY = ("id", "type", "role", "model", "content", "usage")
_IN_A_DELTA = ("container", "stop_details", "stop_reason", "stop_sequence")


class PassthroughParser(AnthropicParser):
    """Reads Anthropic's stream, and also passes each block on as Claude wrote it."""

    def __init__(self, accumulator: Accumulator, max_frame_bytes: int) -> None:
        super().__init__(accumulator, max_frame_bytes)
        self._sent_parts = 0
        self._message: JsonObject = {}

    def read(self, frame: bytes) -> None:
        super().read(frame)
        # Text is most of a stream, and is not parsed twice.
        if b'"content_block_delta"' in frame[:40]:
            return
        event = jsonio.loads(frame)
        self._send_parts(is_incomplete=bool(event.get("incomplete")))
        match event.get("type"):
            case "message_start":
                self._remember(event["message"])
            case "message_delta":
                self._remember(event | event["delta"])
            case "message":
                self._remember(event)
        if self.complete:
            self._send(self._message_delta())

    def _send_parts(self, *, is_incomplete: bool) -> None:
        last = self.parts.last
        if not (last and last.id >= self._sent_parts and _is_ready(last)):
            return
        for part in islice(self.parts, self._sent_parts, None):
            if is_incomplete and part is last:
                self._send((_block(part) or part.fields) | {"incomplete": True})
            elif _is_ready(part) and (block := _block(part)):
                self._send(block)
        self._sent_parts = last.id + 1

    def _remember(self, fields: JsonObject) -> None:
        """Keep the message's own fields. Some, such as a container, are only in `message_start`."""
        for key, value in fields.items():
            if value is not None and key not in (*_WRITTEN_BY_THE_GATEWAY, "delta"):
                self._message[key] = value

    def _message_delta(self) -> JsonObject:
        fields = dict(self._message)
        delta = {key: fields.pop(key) for key in _IN_A_DELTA if key in fields}
        return fields | {"type": "message_delta", "delta": delta, "usage": self._counts}

    def _send(self, block: JsonObject) -> None:
        self.accumulator.release_text()
        self.accumulator.send({"type": "passthrough", "block": block})


def _is_ready(part: Part) -> bool:
    """Whether to pass it on. A call goes as it begins: its arguments have events of their own."""
    return part.closed or isinstance(part, Call)


def _block(part: Part) -> JsonObject | None:
    if isinstance(part, Call):
        return part.fields | {"type": "tool_use", "input": {}}
    if isinstance(part, TextPart):
        return part.fields | {"type": "text", "text": str(part.text)}
    return block_of(part)
