"""Bedrock's stream: numbered content blocks, of which text and reasoning have no start event."""

import base64
from collections import defaultdict
from dataclasses import dataclass, field

from gateway.core import jsonio
from gateway.core.jsonio import JsonObject
from gateway.providers.parsing.accumulator import Accumulator, count_usage
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import stream_error
from gateway.providers.parsing.eventstream import EventStreamFramer, Frame
from gateway.providers.parsing.parser import Parser


@dataclass(slots=True)
class _Block:
    start: JsonObject = field(default_factory=dict)
    call: Call | None = None  # only for a tool that the client runs
    pieces: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    results: list[JsonObject] = field(default_factory=list)
    closed: bool = False

    def finished(self) -> list[JsonObject]:
        """What of this block can go back in a request."""
        if self.call:
            use = {"toolUseId": self.call.id, "name": self.call.name, "input": self.call.input}
            return [] if self.call.input is None else [{"toolUse": use}]
        text = "".join(self.pieces["text"])
        # Some models put reasoning and text under one index.
        opaque = self._opaque() if self.closed or text else None
        return [block for block in (opaque, {"text": text} if text.strip() else None) if block]

    def _opaque(self) -> JsonObject | None:
        if "toolResult" in self.start:
            return {"toolResult": self.start["toolResult"] | {"content": self.results}}
        if "toolUse" in self.start:
            try:
                arguments = jsonio.loads("".join(self.pieces["input"]) or "{}")
            except ValueError:
                return None
            return {"toolUse": self.start["toolUse"] | {"input": arguments}}
        if redacted := self.pieces["redactedContent"]:
            content = base64.b64encode(b"".join(map(base64.b64decode, redacted))).decode()
            return {"reasoningContent": {"redactedContent": content}}
        if signature := "".join(self.pieces["signature"]):  # unsigned reasoning may be refused
            reasoning = {"text": "".join(self.pieces["reasoning"]), "signature": signature}
            return {"reasoningContent": {"reasoningText": reasoning}}
        return None


class BedrockParser(Parser[Frame]):
    framer = EventStreamFramer
    finish_reasons = {
        "end_turn": "stop",
        "stop_sequence": "stop",
        "tool_use": "tool_calls",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "guardrail_intervened": "content_filter",
        "content_filtered": "content_filter",
    }
    voiding_reasons = frozenset({"malformed_model_output", "malformed_tool_use"})

    def __init__(self, accumulator: Accumulator, max_frame_bytes: int) -> None:
        super().__init__(accumulator, max_frame_bytes)
        self._blocks: defaultdict[int, _Block] = defaultdict(_Block)

    def read(self, frame: Frame) -> None:
        headers = frame.headers
        if headers.get(":message-type") == "error":
            fault = {"code": headers.get(":error-code"), "message": headers.get(":error-message")}
            raise stream_error(fault)
        event = jsonio.loads_frame(frame.payload)
        match headers.get(":event-type"):
            case "contentBlockDelta":
                self._on_delta(self._blocks[event.get("contentBlockIndex", 0)], event["delta"])
            case "contentBlockStart":
                self._on_start(self._blocks[event.get("contentBlockIndex", 0)], event["start"])
            case "contentBlockStop":
                self._blocks[event.get("contentBlockIndex", 0)].closed = True
            case "messageStop":
                self.raw_finish_reason = event["stopReason"]
                self.complete = self.accumulator.usage is not None
            case "metadata":
                self._on_usage(event.get("usage"))
                self.complete = self.may_end_here()
            case None:
                raise stream_error(event | {"code": headers.get(":exception-type")})

    def may_end_here(self) -> bool:
        return self.raw_finish_reason is not None

    def blocks(self) -> list[JsonObject] | None:
        blocks = [finished for block in self._blocks.values() for finished in block.finished()]
        results = {b["toolResult"].get("toolUseId") for b in blocks if "toolResult" in b}
        usable = results | {call["id"] for call in self.accumulator.calls}
        blocks = [b for b in blocks if "toolUse" not in b or b["toolUse"]["toolUseId"] in usable]
        while blocks and "reasoningContent" in blocks[-1]:  # a turn may not end on one
            blocks.pop()
        return None if all(block.keys() <= {"text", "toolUse"} for block in blocks) else blocks

    def _on_start(self, block: _Block, start: JsonObject) -> None:
        block.start = start
        if (use := start.get("toolUse")) and use.get("type") != "server_tool_use":
            block.call = self.accumulator.open_call(use.get("toolUseId"), use.get("name"))

    def _on_delta(self, block: _Block, delta: JsonObject) -> None:
        if "text" in delta:
            self.accumulator.add_text(delta["text"])
            block.pieces["text"].append(delta["text"])
        elif "toolUse" in delta:
            self._on_arguments(block, delta["toolUse"].get("input", ""))
        elif "reasoningContent" in delta:
            for key, piece in delta["reasoningContent"].items():
                if key == "text":
                    self.accumulator.add_reasoning(piece)
                block.pieces["reasoning" if key == "text" else key].append(piece)
        elif "toolResult" in delta:
            block.results += delta["toolResult"]

    def _on_arguments(self, block: _Block, piece: str) -> None:
        if not block.start and not block.call:  # never announced, so reported as nameless
            block.call = self.accumulator.open_call(None, None)
        if block.call:
            self.accumulator.add_arguments(block.call, piece)
        else:
            block.pieces["input"].append(piece)

    def _on_usage(self, counts: JsonObject | None) -> None:
        if not counts:
            return
        cached = counts.get("cacheReadInputTokens") or 0
        cache_write = counts.get("cacheWriteInputTokens") or 0
        prompt = (counts.get("inputTokens") or 0) + cached + cache_write
        output = counts.get("outputTokens")
        self.accumulator.set_usage(
            count_usage(prompt, output, cached=cached, cache_write=cache_write)
        )
