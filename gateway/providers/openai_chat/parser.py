"""The Chat Completions stream, as its many servers send it: any field may be null or absent."""

from typing import Any

from gateway.model.events import Usage
from gateway.providers.openai_chat.artifacts import ChatArtifacts
from gateway.providers.openai_chat.reasoning import (
    read_reasoning,
    read_summary_part,
    read_thinking_part,
    reasoning_blocks,
)
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import is_error, stream_error
from gateway.providers.parsing.framing import SseFramer
from gateway.providers.parsing.parser import Parser
from gateway.providers.parsing.usage import count_usage, with_cost
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_FAILURES = ("error", "insufficient_system_resource", "network_error", "abort")
# Nearly every chunk has only these keys, and need not be searched for failures and sources.
_USUAL_KEYS = {
    *("choices", "usage", "id", "object", "created", "model"),
    *("system_fingerprint", "service_tier", "obfuscation"),
}
_USUAL_CALL_KEYS = {"index", "id", "type", "function"}


class ChatParser(Parser[bytes]):
    """Reads a Chat Completions stream."""

    framer = SseFramer
    finish_reasons = {
        "stop": "stop",
        "eos": "stop",
        "eos_token": "stop",
        "end_turn": "stop",
        "stop_sequence": "stop",
        "tool_calls": "tool_calls",
        "function_call": "tool_calls",
        "length": "length",
        "model_length": "length",
        "content_filter": "content_filter",
    }

    def __init__(self, accumulator: Accumulator, max_frame_bytes: int) -> None:
        super().__init__(accumulator, max_frame_bytes)
        self._has_answered = self._counts_run = False
        self._reader = ChatArtifacts(self.artifacts, accumulator)

    def read(self, frame: bytes) -> None:
        if frame.startswith(b"[DONE]"):
            self.complete = self._has_answered
            return
        chunk = jsonio.loads_frame(frame)
        if self.accumulator.response_model is None:
            self.accumulator.set_response_model(chunk.get("model"))
            self.accumulator.set_tier(chunk.get("service_tier"))
        choices, counts, failure = chunk.get("choices"), chunk.get("usage"), None
        if not (choices and _USUAL_KEYS.issuperset(chunk)) or chunk.get("object") == "error":
            failure = _failure_in(chunk)
            counts = counts or (chunk.get("x_groq") or {}).get("usage")
            if "citations" in chunk or "search_results" in chunk:
                self._reader.on_source_list(chunk)
        for choice in choices or ():
            if not choice.get("index"):
                self._on_choice(choice, frame)
                failure, counts = failure or choice.get("error"), counts or choice.get("usage")
        if counts:
            self.accumulator.set_tier(chunk.get("service_tier") or counts.get("service_tier"))
            self._on_usage(counts, beside_content=bool(choices))
        if failure or self.raw_finish_reason in _FAILURES:
            raise stream_error(failure or {"code": self.raw_finish_reason})

    def may_end_here(self) -> bool:
        return self.raw_finish_reason is not None

    def flush(self) -> None:
        self.accumulator.release_placeholders()

    def add_citations(self) -> None:
        self._reader.finish()

    def blocks(self) -> list[JsonObject] | None:
        if not self.accumulator.calls and not self.accumulator.text.strip():
            return None
        calls = (
            {"type": "call", "id": part.call_id, "extras": part.metadata["extras"]}
            for part in self.parts
            if isinstance(part, Call) and part.metadata and part.input is not None
        )
        finished = self.complete or self.may_end_here()
        reasoning = reasoning_blocks(self.parts, finished=finished)
        if self.needs_tagged_thinking_back:
            thinking = self.accumulator.tagged_thinking
            reasoning.append({"type": "reasoning", "text": thinking, "inTags": True})
        return [*reasoning, *calls]

    def _on_choice(self, choice: JsonObject, frame: bytes) -> None:
        delta = choice.get("delta") if self._has_answered else _delta_of(choice)
        self._has_answered = True
        if delta:
            content = delta.get("content")
            if len(delta) == 1 and type(content) is str:  # nearly every chunk
                self.accumulator.add_text(content)
            else:
                self._on_delta(delta, frame)
        # Some proxies send "stop" again with the usage, which must not replace an earlier "length".
        reason = choice.get("finish_reason")
        if reason and self.raw_finish_reason in (None, "stop"):
            self.raw_finish_reason = reason
            # vLLM's and SGLang's fields. They hold a number if a token ended the answer.
            if isinstance(matched := choice.get("stop_reason") or choice.get("matched_stop"), str):
                self.stop_sequence = matched
        elif reason in _FAILURES:
            raise stream_error(choice.get("error") or {"code": reason})

    def _on_delta(self, delta: JsonObject, frame: bytes) -> None:
        read_reasoning(self.accumulator, delta)
        self.refused |= bool(delta.get("refusal"))
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, list):
            self._on_parts(content)
        elif content:
            self.accumulator.add_text(content)
        if "annotations" in delta or "images" in delta or "executed_tools" in delta:
            self._reader.on_delta(delta)
        if fragments := delta.get("tool_calls"):
            for position, fragment in enumerate(fragments):
                if fragment.get("index") is None and len(fragments) > 1:
                    fragment["index"] = position
                self._on_fragment(fragment, frame, position)
        elif legacy_function := delta.get("function_call"):
            self._on_fragment({"function": legacy_function}, frame, 0)

    def _on_parts(self, parts: list[JsonObject]) -> None:
        for part in parts:
            if part["type"] == "text":
                self.accumulator.add_text(part["text"])
            elif part["type"] == "thinking":
                read_thinking_part(self.accumulator, part)
            elif part["type"] == "reasoning":
                read_summary_part(self.accumulator, part)

    def _on_fragment(self, fragment: JsonObject, frame: bytes, position: int) -> None:
        function = fragment.get("function") or {}
        call_id, name = fragment.get("id"), function.get("name")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else _arguments_as_text(frame, position)
        has_extras = not fragment.keys() <= _USUAL_CALL_KEYS
        if not (call_id or name or arguments or has_extras):
            return
        call = self.accumulator.add_fragment(fragment.get("index"), call_id, name, arguments)
        if has_extras:  # such as Gemini's thought signature
            extras = {k: v for k, v in fragment.items() if v and k not in _USUAL_CALL_KEYS}
            if extras:
                call.metadata.setdefault("extras", {}).update(extras)

    def _on_usage(self, counts: JsonObject, *, beside_content: bool) -> None:
        # Only a server that sends counts before its finish reason has running totals to stream.
        self._counts_run |= beside_content and self.raw_finish_reason is None
        self._reader.on_counts(counts)
        billing, outputs = self.accumulator.billing, counts.get("completion_tokens_details") or {}
        billing.image_output_tokens = outputs.get("image_tokens") or 0
        billing.audio_output_tokens = outputs.get("audio_tokens") or 0
        inputs = counts.get("prompt_tokens_details") or {}
        billing.audio_input_tokens = inputs.get("audio_tokens") or 0
        usage = with_cost(_usage(counts), counts)
        changed = not usage.items() <= (self.accumulator.usage or {}).items()
        self.accumulator.set_usage(usage, live=self._counts_run and changed)


def _delta_of(choice: JsonObject) -> Any:
    """Find a choice's content. A server that ignores `stream` sends one whole `message`."""
    return choice["delta"] if "delta" in choice else choice.get("message")


def _arguments_as_text(frame: bytes, position: int) -> str:
    """Encode arguments that came as an object. The frame is parsed again, to round no number."""
    choice = next(choice for choice in jsonio.loads(frame)["choices"] if not choice.get("index"))
    delta = _delta_of(choice)
    fragments = delta.get("tool_calls")
    function = fragments[position]["function"] if fragments else delta["function_call"]
    return jsonio.dumps(function["arguments"]).decode()


def _usage(counts: JsonObject) -> Usage:
    inputs = counts.get("prompt_tokens_details") or {}
    outputs = counts.get("completion_tokens_details") or {}
    prompt, completion = counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0
    # xAI and Gemini leave reasoning out of `completion_tokens`, but not out of the total.
    output = max(completion, (counts.get("total_tokens") or 0) - prompt)
    cached = counts.get("prompt_cache_hit_tokens") or counts.get("cached_tokens")
    return count_usage(
        prompt,
        output,
        cached=inputs.get("cached_tokens") or cached or counts.get("num_cached_tokens"),
        cache_write=inputs.get("cache_write_tokens"),
        reasoning=outputs.get("reasoning_tokens") or counts.get("reasoning_tokens"),
    )


def _failure_in(chunk: JsonObject) -> Any:
    if error := chunk.get("error"):
        return error
    if "error" in (chunk.get("object"), chunk.get("type")):
        return chunk
    if ("base_resp" in chunk or not chunk.get("choices")) and is_error(chunk):
        return chunk
    return (chunk.get("x_groq") or {}).get("error")
