"""Anthropic's stream: numbered content blocks, each with a start, deltas and a stop."""

from gateway.model.errors import Code, GatewayError
from gateway.model.events import Usage
from gateway.providers.anthropic.artifacts import AnthropicArtifacts
from gateway.providers.anthropic.blocks import CONTAINER, answered_ids, block_of, sendable
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.artifacts import objects
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import is_error, stream_error
from gateway.providers.parsing.framing import SseFramer
from gateway.providers.parsing.parser import Parser
from gateway.providers.parsing.parts import OpaquePart, ReasoningPart, TextPart
from gateway.providers.parsing.usage import ExtraUsage, count_usage
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_FALLBACK = "fallback_message"
_PLAIN_KEYS = {"type", "text", "id", "name", "input"}


class AnthropicParser(Parser[bytes]):
    """Reads the stream of Anthropic's Messages API."""

    framer = SseFramer
    blocks_hold_files = True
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
        self._counts: JsonObject = {}
        self._message_id: str | None = None
        self._container_id: str | None = None
        self._reader = AnthropicArtifacts(self.artifacts, accumulator)

    def read(self, frame: bytes) -> None:
        event = jsonio.loads_frame(frame)
        match event.get("type"):
            case "content_block_delta":
                self._on_delta(event["index"], event["delta"])
            case "content_block_start":
                # It may hold a tool's whole input, whose numbers `loads_frame` can round.
                self._open(event["index"], jsonio.loads(frame)["content_block"])
            case "content_block_stop":
                self._close(event["index"])
                if event.get("incomplete"):  # such as when a fallback model takes over
                    self._void_call(event["index"])
            case "message_start":
                self._on_message_start(jsonio.loads(frame)["message"])
            case "message_delta":
                self._on_progress(event["delta"], event.get("usage"))
            case "message_stop":
                self.complete = True
            case "message":  # a proxy that ignores `stream` sends the message whole
                self._on_message_start(jsonio.loads(frame))
                self.complete = self.raw_finish_reason is not None
            case "error" | None if "error" in event or is_error(event):
                raise stream_error(event)

    @property
    def tools_go_on(self) -> bool:
        return self.raw_finish_reason in ("pause_turn", "tool_use")

    def blocks(self) -> list[JsonObject] | None:
        if self.raw_finish_reason in self.voiding_reasons:
            return None
        blocks = [block for part in self.parts if (block := block_of(part))]
        goes_on = self.tools_go_on
        blocks = sendable(blocks, None if goes_on else answered_ids(blocks))
        plain = all(b["type"] in ("text", "tool_use") and b.keys() <= _PLAIN_KEYS for b in blocks)
        if plain and not self.needs_tagged_thinking_back:
            return None
        if goes_on and self._container_id:  # where server-side code waits for the results
            blocks.append({"type": CONTAINER, "id": self._container_id})
        return blocks

    def _on_message_start(self, message: JsonObject) -> None:
        if self.parts.last:
            if message.get("id") == self._message_id:
                return
            raise GatewayError(
                Code.INCOMPLETE, "the provider began a second answer inside the first"
            )
        self._message_id = message.get("id")
        self.accumulator.set_response_model(message.get("model"))
        # A call made by server-side code comes whole, in the message itself.
        for index, start in enumerate(message.get("content") or ()):
            self._open(index, start)
            self._close(index)
        self._on_progress(message, message.get("usage"))

    def _open(self, index: int, start: JsonObject) -> None:
        # The token limit closes a block too, so only the next block shows that a call was whole.
        if isinstance(last := self.parts.last, Call):
            last.declared_whole = last.closed
        self.parts.release(index)
        match start["type"]:
            case "text":
                self.parts.open(TextPart(start), index)
                self.accumulator.add_text(start.get("text") or "", index)
            case "thinking":
                self.parts.open(ReasoningPart(start), index)
                self.accumulator.add_reasoning(start.get("thinking") or "", index)
            case "tool_use":
                call = self.accumulator.open_call(start.get("id"), start.get("name"), index)
                call.fields = start
            case _:
                self.parts.open(OpaquePart(start), index)

    def _on_delta(self, index: int, delta: JsonObject) -> None:
        block = self.parts.first(index)
        match delta["type"]:
            case "text_delta":
                self.accumulator.add_text(delta["text"], index)
            case "input_json_delta" if isinstance(block, Call):
                self.accumulator.add_arguments(block, delta["partial_json"])
            case "thinking_delta":
                self.accumulator.add_reasoning(delta["thinking"], index)
            case "citations_delta":
                block.fields["citations"] = citations = block.fields.get("citations") or []
                citations.append(delta["citation"])
            case _:  # a signature, a server tool's input, a compaction: strings to keep for replay
                for field, piece in delta.items():
                    if field != "type" and isinstance(piece, str):
                        block.pieces[field].append(piece)

    def _close(self, index: int) -> None:
        for part in self.parts.named(index):
            was_closed = part.closed
            part.closed = bool(part.fields)  # a part without a start has no form to go back in
            if not was_closed:
                self._reader.on_block(part)
            if isinstance(part, Call) and not part.size and (whole := part.fields.get("input")):
                self.accumulator.add_arguments(part, jsonio.dumps(whole).decode())

    def _void_call(self, index: int) -> None:
        if call := self.parts.find(Call, index):
            call.why_invalid = "the provider marked the call as incomplete"

    def _on_progress(self, fields: JsonObject, counts: JsonObject | None) -> None:
        self.raw_finish_reason = fields.get("stop_reason") or self.raw_finish_reason
        self.stop_sequence = fields.get("stop_sequence") or self.stop_sequence
        self._container_id = (fields.get("container") or {}).get("id") or self._container_id
        if not counts:
            return
        # Counts are running totals, and null where they have not changed.
        self._counts |= {key: count for key, count in counts.items() if count is not None}
        self._reader.on_counts(counts)
        self._report_billing(self._counts)
        self.accumulator.set_usage(_usage(self._counts), live=True)

    def _report_billing(self, counts: JsonObject) -> None:
        accumulator = self.accumulator
        is_fast = counts.get("speed") == "fast"
        accumulator.set_tier("fast" if is_fast else counts.get("service_tier"))
        accumulator.billing.hour_cache_write_tokens = _hour_cache_write_tokens(counts)
        steps = objects(counts.get("iterations"))
        fallback = next((s.get("model") for s in steps if s.get("type") == _FALLBACK), None)
        accumulator.set_response_model(fallback)
        accumulator.billing.extras = tuple(
            ExtraUsage(_usage(step), step.get("model"), _hour_cache_write_tokens(step))
            for step in steps
            if _is_billed_apart(step, fallback)
        )


def _usage(counts: JsonObject) -> Usage:
    cached = counts.get("cache_read_input_tokens") or 0
    cache_write = counts.get("cache_creation_input_tokens") or 0
    return count_usage(
        (counts.get("input_tokens") or 0) + cached + cache_write,
        counts.get("output_tokens"),
        cached=cached,
        cache_write=cache_write,
        reasoning=(counts.get("output_tokens_details") or {}).get("thinking_tokens"),
    )


def _hour_cache_write_tokens(counts: JsonObject) -> int | None:
    """Count the cache writes that last an hour, if the provider gives the split.

    A later count may raise the total and leave the split as it was. If any write was for an hour,
    the rest is taken to be too.
    """
    match counts:
        case {
            "cache_creation": {"ephemeral_5m_input_tokens": int(short)},
            "cache_creation_input_tokens": int(total),
        } if counts["cache_creation"].get("ephemeral_1h_input_tokens"):
            return max(total - short, 0)
        case {"cache_creation": dict(split)} if split:
            return int(split.get("ephemeral_1h_input_tokens") or 0)
    return None


def _is_billed_apart(step: JsonObject, fallback_model: str | None) -> bool:
    """Whether the message's own counts leave this step out, as they do a compaction or advisor.

    They also leave out a model that declined before a fallback, which is free if it wrote nothing.
    """
    if step.get("type") not in ("message", _FALLBACK):
        return True
    has_declined = fallback_model and step.get("model") not in (None, fallback_model)
    return bool(has_declined and step.get("output_tokens"))
