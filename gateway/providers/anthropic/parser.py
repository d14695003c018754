"""Anthropic's stream: numbered content blocks, each with a start, deltas and a stop."""

from collections import defaultdict
from dataclasses import dataclass, field

from gateway.core import jsonio
from gateway.core.errors import Code, GatewayError
from gateway.core.jsonio import JsonObject
from gateway.providers.anthropic.blocks import CONTAINER, answered_ids, sendable
from gateway.providers.parsing.accumulator import Accumulator, count_usage
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import stream_error
from gateway.providers.parsing.parser import Parser
from gateway.providers.parsing.sse import SseFramer

_PLAIN_KEYS = {"type", "text", "id", "name", "input"}


@dataclass(slots=True)
class _Block:
    start: JsonObject
    call: Call | None = None  # only for a tool that the client runs
    pieces: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    closed: bool = False

    def finished(self) -> JsonObject | None:
        """The block as a request carries it, or None if it cannot go back."""
        if self.call:
            delivered = self.call.input is not None
            return (
                self.start | {"id": self.call.id, "input": self.call.input} if delivered else None
            )
        block = dict(self.start)
        for key, pieces in self.pieces.items():
            begun = "" if key == "signature" else block.get(key) or ""
            block[key] = begun + "".join(pieces)
        if block["type"] == "text":
            return block if block.get("text", "").strip() else None
        if arguments := block.pop("partial_json", ""):
            try:
                block["input"] = jsonio.loads(arguments)
            except ValueError:
                return None
        # The token limit can close a thinking block before it has been signed.
        return block if self.closed and block.get("signature") != "" else None


class AnthropicParser(Parser[bytes]):
    framer = SseFramer
    finish_reasons = {
        "end_turn": "stop",
        "stop_sequence": "stop",
        "tool_use": "tool_calls",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "refusal": "content_filter",
        "pause_turn": "pause",
    }
    voiding_reasons = frozenset({"schema_enforcement_failed"})

    def __init__(self, accumulator: Accumulator, max_frame_bytes: int) -> None:
        super().__init__(accumulator, max_frame_bytes)
        self._blocks: list[_Block] = []
        self._by_index: dict[int, _Block] = {}
        self._counts: JsonObject = {}
        self._message_id: str | None = None
        self._container_id: str | None = None

    def read(self, frame: bytes) -> None:
        event = jsonio.loads_frame(frame)
        match event.get("type"):
            case "content_block_delta":
                self._on_delta(self._by_index[event["index"]], event["delta"])
            case "content_block_start":  # parsed again, since it may hold a tool's whole input
                self._by_index[event["index"]] = self._open(jsonio.loads(frame)["content_block"])
            case "content_block_stop" if event["index"] in self._by_index:
                self._close(self._by_index[event["index"]])
            case "message_start":
                self._on_message_start(jsonio.loads(frame)["message"])
            case "message_delta":
                self._on_progress(event["delta"], event.get("usage"))
            case "message_stop":
                self.complete = True
            case "error" | None if "error" in event:
                raise stream_error(event)

    def blocks(self) -> list[JsonObject] | None:
        if self.raw_finish_reason in self.voiding_reasons:
            return None
        blocks = [finished for block in self._blocks if (finished := block.finished())]
        goes_on = self.raw_finish_reason in ("pause_turn", "tool_use")
        blocks = sendable(blocks, None if goes_on else answered_ids(blocks))
        if all(b["type"] in ("text", "tool_use") and b.keys() <= _PLAIN_KEYS for b in blocks):
            return None
        if goes_on and self._container_id:  # where server-side code waits for the results
            blocks.append({"type": CONTAINER, "id": self._container_id})
        return blocks

    def _on_message_start(self, message: JsonObject) -> None:
        if self._blocks:
            if message.get("id") == self._message_id:
                return
            raise GatewayError(
                Code.INCOMPLETE, "the provider began a second answer inside the first"
            )
        self._message_id = message.get("id")
        self._on_progress(message, message.get("usage"))
        for start in message.get("content") or ():  # a call made by server-side code comes here
            self._close(self._open(start))

    def _open(self, start: JsonObject) -> _Block:
        # The token limit closes a block too, so only the next block shows that a call was whole.
        if self._blocks and (last := self._blocks[-1]).call:
            last.call.closed = last.closed
        block = _Block(start)
        self._blocks.append(block)
        match start["type"]:
            case "text":
                self.accumulator.add_text(start.get("text") or "")
            case "thinking":
                self.accumulator.add_reasoning(start.get("thinking") or "")
            case "tool_use":
                block.call = self.accumulator.open_call(start.get("id"), start.get("name"))
        return block

    def _on_delta(self, block: _Block, delta: JsonObject) -> None:
        match delta["type"]:
            case "text_delta":
                self.accumulator.add_text(delta["text"])
                block.pieces["text"].append(delta["text"])
            case "input_json_delta" if block.call:
                self.accumulator.add_arguments(block.call, delta["partial_json"])
            case "thinking_delta":
                self.accumulator.add_reasoning(delta["thinking"])
                block.pieces["thinking"].append(delta["thinking"])
            case "citations_delta":
                block.start["citations"] = citations = block.start.get("citations") or []
                citations.append(delta["citation"])
            case _:  # a signature, a server tool's input, a compaction: strings to keep for replay
                for key, piece in delta.items():
                    if key != "type" and isinstance(piece, str):
                        block.pieces[key].append(piece)

    def _close(self, block: _Block) -> None:
        block.closed = True
        if block.call and not block.call.size and (whole_input := block.start.get("input")):
            self.accumulator.add_arguments(block.call, jsonio.dumps(whole_input).decode())

    def _on_progress(self, fields: JsonObject, counts: JsonObject | None) -> None:
        self.raw_finish_reason = fields.get("stop_reason") or self.raw_finish_reason
        self._container_id = (fields.get("container") or {}).get("id") or self._container_id
        if not counts:
            return
        # Counts are running totals, and null where they have not changed.
        self._counts |= {key: count for key, count in counts.items() if count is not None}
        cached = self._counts.get("cache_read_input_tokens", 0)
        cache_write = self._counts.get("cache_creation_input_tokens", 0)
        usage = count_usage(
            self._counts.get("input_tokens", 0) + cached + cache_write,
            self._counts.get("output_tokens"),
            cached=cached,
            cache_write=cache_write,
            reasoning=self._counts.get("output_tokens_details", {}).get("thinking_tokens"),
        )
        self.accumulator.set_usage(usage, live=True)
