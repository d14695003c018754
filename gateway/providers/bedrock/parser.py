"""Bedrock's stream: numbered content blocks, of which text and reasoning have no start event."""

from gateway.providers.bedrock.artifacts import BedrockArtifacts
from gateway.providers.bedrock.blocks import sendable
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.artifacts import objects
from gateway.providers.parsing.aws_eventstream import EventStreamFramer, Frame
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import stream_error
from gateway.providers.parsing.parser import Parser
from gateway.providers.parsing.parts import OpaquePart, ReasoningPart, TextPart
from gateway.providers.parsing.usage import count_usage
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


class BedrockParser(Parser[Frame]):
    """Reads the stream of Bedrock's ConverseStream."""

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
        self._reader = BedrockArtifacts(self.artifacts)

    def read(self, frame: Frame) -> None:
        headers = frame.headers
        if headers.get(":message-type") == "error":
            error = {"code": headers.get(":error-code"), "message": headers.get(":error-message")}
            raise stream_error(error)
        event = jsonio.loads_frame(frame.payload)
        index = event.get("contentBlockIndex") or 0
        match headers.get(":event-type"):
            case "contentBlockDelta":
                self._on_delta(index, event["delta"])
            case "contentBlockStart":
                self._on_start(index, event["start"])
            case "contentBlockStop":
                for part in self.parts.named(index):
                    if not part.closed:
                        part.closed = True
                        self._reader.on_block(part)
            case "messageStop":
                self.raw_finish_reason = event["stopReason"]
                self.complete = self.accumulator.usage is not None
            case "metadata":
                self._on_usage(event.get("usage"))
                self.accumulator.set_tier((event.get("serviceTier") or {}).get("type"))
                # Bedrock names the model only where a prompt router chose it.
                router = (event.get("trace") or {}).get("promptRouter") or {}
                self.accumulator.set_response_model(router.get("invokedModelId"))
                self.complete = self.may_end_here()
            case None:
                raise stream_error(event | {"code": headers.get(":exception-type")})

    def may_end_here(self) -> bool:
        return self.raw_finish_reason is not None

    def blocks(self) -> list[JsonObject] | None:
        blocks = sendable(self.parts)
        plain = all(block.keys() <= {"text", "toolUse"} for block in blocks)
        return None if plain and not self.needs_tagged_thinking_back else blocks

    def _on_start(self, index: int, start: JsonObject) -> None:
        if (use := start.get("toolUse")) and use.get("type") != "server_tool_use":
            self.accumulator.open_call(use.get("toolUseId"), use.get("name"), index)
        elif start:
            self.parts.open(OpaquePart(start), index)

    def _on_delta(self, index: int, delta: JsonObject) -> None:
        if "text" in delta:
            self.accumulator.add_text(delta["text"], index)
        elif "toolUse" in delta:
            self._on_arguments(index, delta["toolUse"].get("input", ""))
        elif "reasoningContent" in delta:
            for field, piece in delta["reasoningContent"].items():
                if field == "text":
                    self.accumulator.add_reasoning(piece, index)
                else:
                    self.parts.find_or_open(ReasoningPart, index).pieces[field].append(piece)
        elif "toolResult" in delta:
            fields = self.parts.find_or_open(OpaquePart, index).fields
            fields.setdefault("content", []).extend(delta["toolResult"])
        elif "citation" in delta:
            fields = self.parts.find_or_open(TextPart, index).fields
            fields.setdefault("citations", []).append(delta["citation"])
        elif "image" in delta:
            self._reader.on_image(self.parts.find_or_open(OpaquePart, index), delta["image"])

    def _on_arguments(self, index: int, piece: str) -> None:
        if call := self.parts.find(Call, index):
            self.accumulator.add_arguments(call, piece)
        elif server_tool := self.parts.find(OpaquePart, index):
            server_tool.pieces["input"].append(piece)
        else:  # the call had no start event, so it will be reported as having no name
            self.accumulator.add_arguments(self.accumulator.open_call(None, None, index), piece)

    def _on_usage(self, counts: JsonObject | None) -> None:
        if not counts:
            return
        cached = counts.get("cacheReadInputTokens") or 0
        cache_write = counts.get("cacheWriteInputTokens") or 0
        prompt = (counts.get("inputTokens") or 0) + cached + cache_write
        output = counts.get("outputTokens")
        if writes := objects(counts.get("cacheDetails")):
            for_an_hour = (
                each.get("inputTokens") or 0 for each in writes if each.get("ttl") == "1h"
            )
            self.accumulator.billing.hour_cache_write_tokens = sum(for_an_hour)
        self.accumulator.set_usage(
            count_usage(prompt, output, cached=cached, cache_write=cache_write)
        )
