"""The Responses stream: output items, each announced, streamed and then repeated whole.

Items are keyed by `output_index`, since some servers change an item's id with every event. Servers
also skip deltas, `done` events or the final output, so each whole form fills in for what was
missed.
"""

from contextlib import suppress

from gateway.providers.openai_responses.artifacts import TOOL_NAMES, ResponsesArtifacts
from gateway.providers.openai_responses.replayable_items import replayable
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.artifacts import objects
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import is_error, stream_error
from gateway.providers.parsing.framing import SseFramer
from gateway.providers.parsing.parser import Parser
from gateway.providers.parsing.parts import OpaquePart, Part, ReasoningPart, TextPart
from gateway.providers.parsing.usage import ExtraUsage, count_usage, with_cost
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_Key = float | str
_IMAGE_TOOL = "image_generation"
_KINDS: dict[str, type[Part]] = {
    "reasoning": ReasoningPart,
    "message": TextPart,
    "function_call": Call,
}
# Items that wait for the client, in a form that a tool message cannot answer.
_OTHER_CLIENT_CALLS = (
    *("custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call"),
    "mcp_approval_request",
)


class ResponsesParser(Parser[bytes]):
    """Reads the stream of OpenAI's Responses API."""

    framer = SseFramer
    finish_reasons = {
        "completed": "stop",
        "max_output_tokens": "length",
        "max_tokens": "length",
        "content_filter": "content_filter",
    }

    def __init__(self, accumulator: Accumulator, max_frame_bytes: int) -> None:
        super().__init__(accumulator, max_frame_bytes)
        # Of each reasoning part: the event type and the summary index that are being streamed.
        self._sections: dict[Part, tuple[str, int]] = {}
        self._reader = ResponsesArtifacts(self.artifacts, accumulator)

    def read(self, frame: bytes) -> None:
        if frame == b"[DONE]":  # borrowed from Chat Completions; it proves nothing here
            return
        event = jsonio.loads_frame(frame)
        match event.get("type"):
            case "response.output_text.delta":
                self.accumulator.add_text(event["delta"], _key(event))
            case "response.refusal.delta":
                self.refused |= bool(event["delta"])
                self.accumulator.add_text(event["delta"], _key(event))
            case "response.function_call_arguments.delta":
                self.accumulator.add_arguments(self._call(_key(event)), event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                part = self.parts.find_or_open(ReasoningPart, _key(event))
                section = event["type"], event.get("summary_index", 0)
                self._add_reasoning(part, section, event["delta"])
            case "response.created":
                self._on_response(event.get("response") or {})
            case "response.output_item.added":
                self._on_added(_key(event), event["item"])
            case "response.function_call_arguments.done":
                self._complete_arguments(self._call(_key(event)), event.get("arguments"))
            case "response.output_item.done":
                whole = event["item"]
                if whole.get("type") != "image_generation_call":  # large, with no number to round
                    whole = jsonio.loads(frame)["item"]
                self._on_whole_item(self._part(_key(event), whole), whole)
            case "response.output_text.annotation.added":
                self._reader.on_annotation(self.parts.find(TextPart, _key(event)), event)
            case "response.reasoning.search_results" | "response.reasoning.fetch_url_results":
                self.artifacts.add_results(event.get("results") or event.get("contents"))
            case "response.completed" | "response.incomplete" | "response.failed":
                self._on_end(event["type"].removeprefix("response."), event["response"])
            case "error":
                raise stream_error(event)
            case None if event.get("status") in ("completed", "incomplete"):
                self._on_end(event["status"], event)  # whole, from a proxy that ignores `stream`
            case None if "error" in event or is_error(event):
                raise stream_error(event)

    def flush(self) -> None:
        for part in self.parts:
            if isinstance(part, Call) and not part.size:
                self._complete_arguments(part, part.fields.get("arguments"))
        self._report_other_client_calls()

    def add_citations(self) -> None:
        self._reader.cite_streamed()

    def blocks(self) -> list[JsonObject] | None:
        return replayable(self._in_output_order())

    def _in_output_order(self) -> list[Part]:
        return sorted(self.parts, key=lambda p: p.id if isinstance(p.key, str) else p.key)

    def _report_other_client_calls(self) -> None:
        """Report calls for the client that are not function calls.

        Such a call is invalid, unless its output or an answer follows: the server ran that.
        """
        answered = set()
        for part in reversed(self._in_output_order()):
            if isinstance(part, TextPart):
                break
            whole = part.fields if part.closed else {}
            kind, call_id = whole.get("type", ""), whole.get("call_id")
            is_for_client = kind in _OTHER_CLIENT_CALLS or whole.get("execution") == "client"
            if call_id and kind.endswith("_output"):
                answered.add(call_id)
            elif is_for_client and call_id not in answered and not isinstance(part, Call):
                part.closed = False  # sent back without its answer, it would be refused
                call = self.accumulator.open_call(call_id, whole.get("name"), part.key)
                call.why_invalid = f"a {kind} is not a function call"

    def _part(self, key: _Key, item: JsonObject) -> Part:
        kind = _KINDS.get(item.get("type", ""), OpaquePart)
        return self._call(key) if kind is Call else self.parts.find_or_open(kind, key)

    def _call(self, key: _Key) -> Call:
        return self.parts.find(Call, key) or self.accumulator.open_call(None, None, key)

    def _on_added(self, key: _Key, item: JsonObject) -> None:
        if any(part.closed for part in self.parts.named(key)):
            self.parts.release(key)  # some servers use one index for every item
        part = self._part(key, item)
        _describe(part, item)
        if isinstance(part, OpaquePart):
            self._reader.on_announced(part)
        elif isinstance(part, TextPart) and isinstance(phase := item.get("phase"), str):
            self.accumulator.release_text()
            self.accumulator.send({"type": "phase", "phase": phase})

    def _add_reasoning(self, part: Part, section: tuple[str, int], text: str) -> None:
        streaming = self._sections.get(part)
        if not text or (streaming and streaming[0] != section[0]):
            return  # some servers send the same reasoning as both a summary and raw text
        if self._sections and streaming != section:
            text = "\n\n" + text
        self._sections[part] = section
        self.accumulator.add_reasoning(text, part.key)

    def _complete_arguments(self, call: Call, whole: str | None) -> None:
        streamed = str(call.arguments)
        if whole and whole.startswith(streamed):
            self.accumulator.add_arguments(call, whole.removeprefix(streamed))
        elif whole and not _same_json(whole, streamed):
            call.why_invalid = "the provider's whole arguments differ from those that it streamed"

    def _on_whole_item(self, part: Part, whole: JsonObject) -> None:
        _describe(part, whole)
        part.closed = True
        match part:
            case Call():
                self._complete_arguments(part, whole.get("arguments"))
                if whole.get("status") == "incomplete" and not part.is_whole():
                    part.why_invalid = "cut short: the provider marked the call incomplete"
            case TextPart():
                content = whole.get("content") or ()
                self.refused |= any(c.get("refusal") for c in content)
                text = "".join(c.get("text") or c.get("refusal") or "" for c in content)
                if text.startswith(streamed := str(part.text)):
                    self.accumulator.add_text(text.removeprefix(streamed), part.key)
                self._reader.on_message(part, whole)
            case OpaquePart():
                self._reader.on_item(part)
            case ReasoningPart() if part not in self._sections:
                for index, section in enumerate(whole.get("summary") or whole.get("content") or ()):
                    self._add_reasoning(part, ("whole", index), section.get("text") or "")

    def _on_response(self, response: JsonObject) -> None:
        self.accumulator.set_response_model(response.get("model"))
        self.accumulator.set_tier(response.get("service_tier"))
        match response:
            case {"tool_usage": {"image_gen": {"output_tokens": int(output)} as counts}} if output:
                tools = objects(response.get("tools"))
                model = next((t.get("model") for t in tools if t.get("type") == _IMAGE_TOOL), None)
                usage = count_usage(counts.get("input_tokens"), output)
                self.accumulator.billing.extras = [ExtraUsage(usage, model, is_image_tool=True)]

    def _on_end(self, status: str, response: JsonObject) -> None:
        self._on_response(response)
        if counts := response.get("usage"):
            inputs = counts.get("input_tokens_details") or {}
            usage = count_usage(
                counts.get("input_tokens"),
                counts.get("output_tokens"),
                cached=inputs.get("cached_tokens"),
                cache_write=inputs.get("cache_write_tokens"),
                reasoning=(counts.get("output_tokens_details") or {}).get("reasoning_tokens"),
            )
            self.accumulator.set_usage(with_cost(usage, counts))
        if "failed" in (status, response.get("status")):
            raise stream_error(response.get("error"))
        self._on_final_output(response.get("output") or [])
        self._reader.on_counts(response)
        if response.get("status") == "incomplete":
            status = "incomplete"
        self.raw_finish_reason = (response.get("incomplete_details") or {}).get("reason") or status
        self.complete = True

    def _on_final_output(self, output: list[JsonObject]) -> None:
        """Fill in what the stream missed from the final output.

        Neither ids nor positions here need match the stream's, so kinds are matched in order.
        """
        for item_type, kind in (dict.fromkeys(TOOL_NAMES, OpaquePart) | _KINDS).items():
            streamed = [part for part in self.parts if _is_item(part, kind, item_type)]
            final = [(at, whole) for at, whole in enumerate(output) if whole["type"] == item_type]
            if len(final) < len(streamed):
                continue
            for part, (_, whole) in zip(streamed, final, strict=False):
                if _adds_to(part, whole):
                    self._on_whole_item(part, whole)
                elif isinstance(part, TextPart):  # some servers give annotations only here
                    self._reader.on_message(part, whole)
            # Text that was streamed as one item may be several here, so more items need not mean
            # more text. More calls do mean calls that were never streamed.
            if kind is Call or not streamed:
                for position, whole in final[len(streamed) :]:
                    key = position - 0.5  # before whichever streamed item took this position
                    self._on_whole_item(self._part(key, whole), whole)


def _key(event: JsonObject) -> _Key:
    index: int | None = event.get("output_index")
    if index is None:
        return event.get("item_id") or event.get("item", {}).get("id") or ""
    return index


def _is_item(part: Part, kind: type[Part], item_type: str) -> bool:
    return part.fields.get("type") == item_type if kind is OpaquePart else isinstance(part, kind)


def _describe(part: Part, item: JsonObject) -> None:
    if isinstance(part, Call):
        part.provider_id = part.provider_id or item.get("call_id")
        part.name = part.name or item.get("name") or ""
        if not item.get("arguments") and part.fields.get("arguments"):
            item = item | {"arguments": part.fields["arguments"]}  # only the announcement had them
    part.fields = item


def _adds_to(part: Part, final: JsonObject) -> bool:
    return not part.closed or bool(
        final.get("encrypted_content") and not part.fields.get("encrypted_content")
    )


def _same_json(first: str, second: str) -> bool:
    with suppress(ValueError):
        return bool(jsonio.loads(first) == jsonio.loads(second))
    return False
