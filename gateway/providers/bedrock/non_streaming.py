"""Converse's answer in one piece, for the models that cannot use tools while they stream."""

from collections.abc import Iterator

from gateway.providers.bedrock.parser import BedrockParser
from gateway.providers.parsing.aws_eventstream import EventStreamFramer, Frame
from gateway.providers.parsing.framing import frame_too_large
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


class _WholeFramer(EventStreamFramer):
    """Gives the frames that a stream of the same answer would have had."""

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        self._buffer += chunk
        if len(self._buffer) > self._max_bytes:
            raise frame_too_large(self._max_bytes)
        return iter(())

    def finish(self) -> Iterator[Frame]:
        answer = jsonio.loads(bytes(self._buffer))
        for index, block in enumerate(answer["output"]["message"]["content"]):
            if use := block.get("toolUse"):
                arguments = jsonio.dumps(use.pop("input", {})).decode()
                yield _frame("contentBlockStart", {"contentBlockIndex": index, "start": block})
                delta: JsonObject = {"toolUse": {"input": arguments}}
            elif thought := block.get("reasoningContent"):
                delta = {"reasoningContent": thought.get("reasoningText", thought)}
            else:
                delta = block
            yield _frame("contentBlockDelta", {"contentBlockIndex": index, "delta": delta})
            yield _frame("contentBlockStop", {"contentBlockIndex": index})
        yield _frame("messageStop", {"stopReason": answer["stopReason"]})
        yield _frame(
            "metadata", {key: answer.get(key) for key in ("usage", "serviceTier", "trace")}
        )


def _frame(kind: str, event: JsonObject) -> Frame:
    return Frame({":event-type": kind}, jsonio.dumps(event))


class WholeAnswerParser(BedrockParser):
    """Reads the response of Converse as if it had been streamed."""

    framer = _WholeFramer
