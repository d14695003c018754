"""Gemini's stream: whole response objects, with no terminal marker but a finish reason.

Content can follow a first `STOP`, so the turn ends only with the body.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

from gateway.model.errors import Code, GatewayError
from gateway.providers.gemini.artifacts import GeminiArtifacts
from gateway.providers.gemini.partial_args import PartialArguments
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.artifacts import objects
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import stream_error
from gateway.providers.parsing.framing import SseFramer
from gateway.providers.parsing.parser import Parser
from gateway.providers.parsing.parts import OpaquePart, Part, ReasoningPart, TextPart
from gateway.providers.parsing.usage import count_usage
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_FILTERED = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "JAILBREAK"),
    *("MODEL_ARMOR", "ESCALATION", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_FAILURES = {
    "PUP_LIMITED_DISABLED": (Code.PROVIDER_AUTH, "Google has limited the account under its policy"),
    "MISSING_THOUGHT_SIGNATURE": (Code.INVALID_REQUEST, "a turn in the history lacks its `blocks`"),
}
# Keys of our own among Gemini's counts, so that they too are summed over continuations.
_IMAGE_OUTPUT, _AUDIO_OUTPUT, _AUDIO_INPUT = "imageOutput", "audioOutput", "audioInput"
_SIGNED = "signed"  # the key of the latest part that came with a signature


class GeminiParser(Parser[bytes]):
    """Reads the stream of Gemini's streamGenerateContent."""

    framer = SseFramer
    blocks_hold_files = True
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
        self._streaming: tuple[Call, PartialArguments] | None = None
        self._continuation_token: str | None = None
        self._counts: JsonObject = {}  # of the present response
        self._earlier_counts: dict[str, int] = {}  # of those that it continues
        self._reader = GeminiArtifacts(self.artifacts, accumulator)

    def read(self, frame: bytes) -> None:
        chunk = jsonio.loads(frame) if b'"functionCall"' in frame else jsonio.loads_frame(frame)
        # A proxy that drops `alt=sse` gets all the chunks as one array.
        for each in chunk if isinstance(chunk, list) else (chunk,):
            self._on_chunk(each)

    def _on_chunk(self, chunk: JsonObject) -> None:
        if "error" in chunk:
            raise stream_error(chunk)
        if self.accumulator.response_model is None:
            self.accumulator.set_response_model(chunk.get("modelVersion"))
        for candidate in chunk.get("candidates") or ():
            if not candidate.get("index"):
                parts = (candidate.get("content") or {}).get("parts") or ()
                if "groundingMetadata" in candidate or "urlContextMetadata" in candidate:
                    self._on_metadata(candidate, parts)
                for part in parts:
                    self._on_part(part)
                self.raw_finish_reason = candidate.get("finishReason") or self.raw_finish_reason
                if token := candidate.get("continuationToken"):
                    self._continuation_token = token
                if self.raw_finish_reason == "MALFORMED_FUNCTION_CALL":
                    self._on_unreadable_call(candidate.get("finishMessage") or "")
        if (feedback := chunk.get("promptFeedback")) and (reason := feedback.get("blockReason")):
            self.raw_finish_reason = reason if reason in _FILTERED else "BLOCKED_PROMPT"
        if counts := chunk.get("usageMetadata"):
            self._on_usage(counts)
        if self.raw_finish_reason in _FAILURES:
            code, why = _FAILURES[self.raw_finish_reason]
            raise GatewayError(code, f"{self.raw_finish_reason}: {why}")

    def continuation(self) -> JsonObject | None:
        self._read_last_frames()
        token, self._continuation_token = self._continuation_token, None
        if self.raw_finish_reason != "CONTINUATION" or not token:
            return None
        self._framer, self.raw_finish_reason = self.framer(self._max_frame_bytes), None
        self._earlier_counts = {k: n for k, n in self._counts.items() if isinstance(n, int)}
        return {"continuationToken": token}

    def may_end_here(self) -> bool:
        return self.raw_finish_reason is not None

    def flush(self) -> None:
        self._end_streamed_call(closed=self.raw_finish_reason == "STOP")
        self._reader.report_uses()

    def add_citations(self) -> None:
        self._reader.finish()

    def blocks(self) -> list[JsonObject] | None:
        parts = list(_rendered(self.parts))
        answers = any(not part.get("thought") and part.get("text") != "" for part in parts)
        return parts if answers and any(part.keys() != {"text"} for part in parts) else None

    def _on_metadata(self, candidate: JsonObject, parts: Iterable[JsonObject]) -> None:
        """Read grounding metadata. Its tools go before the text or after it, never mid-word."""
        self._reader.on_metadata(candidate)
        if not self.accumulator.answer.has_begun and all("text" in part for part in parts):
            self._reader.report_uses()

    def _on_part(self, part: JsonObject) -> None:
        text = part.get("text")
        if "functionCall" in part:
            self._on_call(part, part["functionCall"])
        elif text is None:
            self.parts.open(OpaquePart(part))
            self._reader.on_part(part)
        elif "thoughtSignature" in part:
            self._on_signed_text(part, text)
        elif part.get("thought"):
            self.accumulator.add_reasoning(text)
        else:
            self.accumulator.add_text(text)

    def _on_signed_text(self, part: JsonObject, text: str) -> None:
        """Give signed text a part of its own, since its signature covers just that text."""
        fields = part | {"text": ""}
        if part.get("thought"):
            self.parts.open(ReasoningPart(fields), _SIGNED)
            self.accumulator.add_reasoning(text, _SIGNED)
        else:
            self.parts.open(TextPart(fields), _SIGNED)
            self.accumulator.add_text(text, _SIGNED)

    def _on_call(self, fields: JsonObject, function: JsonObject) -> None:
        if function.get("name") or (self._streaming is None and function.keys() & {"name", "args"}):
            self._end_streamed_call(closed=True)
            call = self.accumulator.open_call(function.get("id"), function.get("name"))
            self._streaming = call, PartialArguments()
        if self._streaming is None:
            return
        call, arguments = self._streaming
        call.fields |= fields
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
        """Report a call that Gemini could not parse, which only `finishMessage` quotes."""
        if not any(isinstance(part, Call) for part in self.parts):
            call = self.accumulator.open_call(None, None)
            self.accumulator.add_arguments(call, message, live=False)

    def _end_streamed_call(self, *, closed: bool) -> None:
        if self._streaming is None:
            return
        (call, arguments), self._streaming = self._streaming, None
        call.declared_whole = True
        if not closed or arguments.inside_string:
            call.why_invalid = "cut short: the provider never completed the arguments"
        if value := arguments.value():
            self.accumulator.add_arguments(call, jsonio.dumps(value).decode(), live=False)

    def _on_usage(self, counts: JsonObject) -> None:
        counts |= {
            _IMAGE_OUTPUT: _tokens_of("IMAGE", counts.get("candidatesTokensDetails")),
            _AUDIO_OUTPUT: _tokens_of("AUDIO", counts.get("candidatesTokensDetails")),
            _AUDIO_INPUT: _tokens_of("AUDIO", counts.get("promptTokensDetails")),
        }
        self._counts = counts = counts | {
            name: count + counts.get(name, 0) for name, count in self._earlier_counts.items()
        }
        thoughts = counts.get("thoughtsTokenCount", 0)
        prompt = counts.get("promptTokenCount", 0) + counts.get("toolUsePromptTokenCount", 0)
        output = counts.get("candidatesTokenCount", 0) + thoughts
        if prompt or output:  # Vertex sends the object with no counts until the last chunk
            cached = counts.get("cachedContentTokenCount")
            usage = count_usage(prompt, output, cached=cached, reasoning=thoughts)
            self.accumulator.set_usage(usage, live=True)
            billing = self.accumulator.billing
            billing.image_output_tokens = counts[_IMAGE_OUTPUT]
            billing.audio_output_tokens = counts[_AUDIO_OUTPUT]
            billing.audio_input_tokens = counts[_AUDIO_INPUT]
        # Vertex's names are such as ON_DEMAND_FLEX.
        tier = counts.get("serviceTier") or counts.get("trafficType") or ""
        self.accumulator.set_tier(tier.removeprefix("ON_DEMAND_"))


def _tokens_of(modality: str, details: object) -> int:
    if not details:
        return 0
    return sum(d.get("tokenCount") or 0 for d in objects(details) if d.get("modality") == modality)


def _rendered(parts: Iterable[Part]) -> Iterator[JsonObject]:
    """Render the parts that can go back, with each run of unsigned text as one."""
    wholes = (whole for part in parts if (whole := _whole(part)))
    for is_plain, run in groupby(wholes, lambda whole: whole.keys() == {"text"}):
        group = list(run)
        yield from [{"text": "".join(whole["text"] for whole in group)}] if is_plain else group


def _whole(part: Part) -> JsonObject | None:
    match part:
        case Call(input=None):
            return None
        case Call():
            call = {"id": part.provider_id} if part.provider_id else {}
            return part.fields | {"functionCall": call | {"name": part.name, "args": part.input}}
        case ReasoningPart() if part.key != _SIGNED:  # only a summary, which the model never reads
            return None
        case TextPart():
            return part.fields | {"text": part.final_text}
        case ReasoningPart():
            return part.fields | {"text": str(part.text)}
    return part.fields
