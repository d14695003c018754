"""Gemini's stream: whole response objects, with no terminal marker but a finish reason.

Content can follow a first `STOP`, so the turn ends only with the body.
"""

from dataclasses import dataclass

from gateway.core import jsonio
from gateway.core.jsonio import JsonObject
from gateway.providers.gemini.partial_args import PartialArguments
from gateway.providers.parsing.accumulator import Accumulator, count_usage
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import stream_error
from gateway.providers.parsing.parser import Parser
from gateway.providers.parsing.sse import SseFramer

_FILTERED = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "JAILBREAK"),
    *("MODEL_ARMOR", "ESCALATION", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)


@dataclass(slots=True)
class _Part:
    fields: JsonObject
    text: list[str] | None = None  # a run of unsigned text, kept as one part
    call: Call | None = None

    def finished(self) -> JsonObject | None:
        if self.text is not None:
            return {"text": "".join(self.text)}
        if self.call is None:
            return self.fields
        if self.call.input is None:
            return None
        call = {"id": self.call.provider_id} if self.call.provider_id else {}
        call_part = {"functionCall": call | {"name": self.call.name, "args": self.call.input}}
        return self.fields | call_part


class GeminiParser(Parser[bytes]):
    framer = SseFramer
    finish_reasons = {
        "STOP": "stop",
        "MAX_TOKENS": "length",
        "CONTINUATION": "length",
        "BLOCKED_PROMPT": "content_filter",
        **dict.fromkeys(_FILTERED, "content_filter"),
    }
    voiding_reasons = frozenset(
        {"MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL"}
    )

    def __init__(self, accumulator: Accumulator, max_frame_bytes: int) -> None:
        super().__init__(accumulator, max_frame_bytes)
        self._parts: list[_Part] = []
        self._streaming: tuple[_Part, Call, PartialArguments] | None = None

    def read(self, frame: bytes) -> None:
        chunk = jsonio.loads(frame) if b'"functionCall"' in frame else jsonio.loads_frame(frame)
        if "error" in chunk:
            raise stream_error(chunk)
        for candidate in chunk.get("candidates") or ():
            if not candidate.get("index"):
                for part in (candidate.get("content") or {}).get("parts") or ():
                    self._on_part(part)
                self.raw_finish_reason = candidate.get("finishReason") or self.raw_finish_reason
                if self.raw_finish_reason == "MALFORMED_FUNCTION_CALL":
                    self._on_unreadable_call(candidate.get("finishMessage") or "")
        if (feedback := chunk.get("promptFeedback")) and (reason := feedback.get("blockReason")):
            self.raw_finish_reason = reason if reason in _FILTERED else "BLOCKED_PROMPT"
        if counts := chunk.get("usageMetadata"):
            self._on_usage(counts)

    def may_end_here(self) -> bool:
        return self.raw_finish_reason is not None

    def flush(self) -> None:
        self._end_streamed_call(closed=self.raw_finish_reason == "STOP")

    def blocks(self) -> list[JsonObject] | None:
        parts = [finished for part in self._parts if (finished := part.finished())]
        answers = any(not part.get("thought") and part.get("text") != "" for part in parts)
        return parts if answers and any(part.keys() != {"text"} for part in parts) else None

    def _on_part(self, part: JsonObject) -> None:
        if "functionCall" in part:
            return self._on_call(part, part["functionCall"])
        text = part.get("text")
        if text and part.get("thought"):
            self.accumulator.add_reasoning(text)
        elif text:
            self.accumulator.add_text(text)
        if text is None or "thoughtSignature" in part:  # signed parts must not be merged
            self._parts.append(_Part(part))
        elif text and not part.get("thought"):
            if self._parts and (run := self._parts[-1].text) is not None:
                run.append(text)
            else:
                self._parts.append(_Part({}, text=[text]))
        return None

    def _on_call(self, fields: JsonObject, function: JsonObject) -> None:
        if function.get("name") or (self._streaming is None and function.keys() & {"name", "args"}):
            self._end_streamed_call(closed=True)
            call = self.accumulator.open_call(function.get("id"), function.get("name"))
            self._parts.append(_Part({}, call=call))
            self._streaming = self._parts[-1], call, PartialArguments()
        if self._streaming is None:
            return
        part, call, arguments = self._streaming
        part.fields |= fields
        if signature := fields.get("thoughtSignature"):
            call.metadata["thoughtSignature"] = signature
        if function.get("args"):
            self.accumulator.add_arguments(
                call, jsonio.dumps(function["args"]).decode(), live=False
            )
        for partial in function.get("partialArgs") or ():
            arguments.add(partial)
        if not function.get("willContinue"):
            self._end_streamed_call(closed=True)

    def _on_unreadable_call(self, message: str) -> None:
        """Gemini sends no part for it, and quotes what the model wrote in its message."""
        if not any(part.call for part in self._parts):
            call = self.accumulator.open_call(None, None)
            self.accumulator.add_arguments(call, message, live=False)
            self._parts.append(_Part({}, call=call))

    def _end_streamed_call(self, *, closed: bool) -> None:
        if self._streaming is None:
            return
        (_, call, arguments), self._streaming = self._streaming, None
        call.closed = True
        if not closed or arguments.inside_string:
            call.why_invalid = "cut short: the provider never completed the arguments"
        if value := arguments.value():
            self.accumulator.add_arguments(call, jsonio.dumps(value).decode(), live=False)

    def _on_usage(self, counts: JsonObject) -> None:
        thoughts = counts.get("thoughtsTokenCount", 0)
        prompt = counts.get("promptTokenCount", 0) + counts.get("toolUsePromptTokenCount", 0)
        output = counts.get("candidatesTokenCount", 0) + thoughts
        if prompt or output:  # Vertex sends the object with no counts until the last chunk
            cached = counts.get("cachedContentTokenCount")
            usage = count_usage(prompt, output, cached=cached, reasoning=thoughts)
            self.accumulator.set_usage(usage, live=True)
