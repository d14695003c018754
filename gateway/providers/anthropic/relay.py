"""Anthropic's stream, for a client that reads Anthropic's format.

Such a client needs each signature before the next block begins, and what no other event tells:
where blocks end, server tools' blocks, citations as Claude wrote them, and the matched stop
sequence. So each block is also passed on whole, as the `native` of an empty reasoning event.
"""

from itertools import islice

from gateway.core import jsonio
from gateway.core.jsonio import JsonObject
from gateway.providers.anthropic.blocks import block_of
from gateway.providers.anthropic.parser import AnthropicParser
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.parts import Part, TextPart


class RelayingParser(AnthropicParser):
    _relayed = 0  # how many parts

    def read(self, frame: bytes) -> None:
        super().read(frame)
        last = self.parts.last
        if last and last.id >= self._relayed and _is_ready(last):
            for part in islice(self.parts, self._relayed, None):
                if _is_ready(part) and (block := _block(part)):
                    self._relay(block)
            self._relayed = last.id + 1
        event = jsonio.loads(frame) if b'"message_delta"' in frame else None
        if event and event.get("type") == "message_delta":
            self._relay(event | {"usage": self._counts})  # with those of `message_start`

    def _relay(self, native: JsonObject) -> None:
        self.accumulator.release_text()
        self.accumulator.send({"type": "reasoning", "delta": "", "native": native})


def _is_ready(part: Part) -> bool:
    """A call is passed on as it begins, since its arguments have events of their own."""
    return part.closed or isinstance(part, Call)


def _block(part: Part) -> JsonObject | None:
    if isinstance(part, Call):
        return part.fields | {"type": "tool_use", "input": {}}
    if isinstance(part, TextPart):
        return part.fields | {"type": "text", "text": str(part.text)}
    return block_of(part)
